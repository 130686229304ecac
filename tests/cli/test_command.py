"""What all subcommands share, with `info`, `bench` and `demo`."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import plait as mx
from plait._cli.sequence_inputs import sequence_inputs
from plait._network import Network

PLAIT = [sys.executable, "-m", "plait"]


@pytest.mark.parametrize("command", ["", "inspect", "predict", "bench", "info", "run"])
def test_help_has_examples(command, plait):
    assert f"examples:\n  plait {command}" in plait.text(f"{command} --help")


def test_demo_takes_the_demos_options(plait):
    assert "--epochs" in plait.text("demo --help")
    assert "nowhere" in str(plait("demo --data nowhere"))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "inspect",
        "run",
        "predict net",
        "inspect net --shape 1,0",
        "inspect net --shape a=b",
        "bench net --runs 0",
        "predict net x --std 0",
        "predict net x --scale 1/0",
        "predict net x --mean 1,2",
    ],
)
def test_bad_usage_has_status_2(line, plait):
    status, out, err = plait(line)
    assert (status, out) == (2, "")
    assert "error:" in err


def test_the_installed_command_works_through_a_link(tmp_path):
    command = Path(sys.executable).with_name("plait")
    if not command.exists():
        pytest.skip(f"there is no {command}")
    (tmp_path / "a link").symlink_to(command)
    (tmp_path / "numpy.py").write_text("raise SystemExit('the current folder is searched')")
    out = subprocess.check_output([tmp_path / "a link", "--version"], text=True, cwd=tmp_path)
    assert out == f"plait {mx.__version__}\n"


def test_a_closed_pipe_is_quiet(net):
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run([*PLAIT, "inspect", "net"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (128 + signal.SIGPIPE, b"")


def test_a_full_disk_is_one_message(net):
    with open("/dev/full", "w") as full:
        process = subprocess.run([*PLAIT, "inspect", "net"], stdout=full, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr) == (1, b"plait: No space left on device\n")


def test_an_interrupt_is_quiet(net):
    os.mkfifo("slow.npy")
    process = subprocess.Popen(
        [*PLAIT, "predict", "net", "slow.npy"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open("slow.npy", "w"):  # This returns once the command has opened it too.
        process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == b""
    assert process.returncode == 128 + signal.SIGINT


@pytest.mark.parametrize(
    "name, epoch",
    [
        ("net", 10000),
        ("net-", 10000),
        (".", 10000),
        ("net-symbol.json", 10000),
        ("net --epoch 9", 9),
        ("net-symbol.json --epoch 0", 0),
        ("net-0009", 9),
        ("net-0009.params", 9),
        ("net-symbol.json net-0009.params", 9),
        ("net-0009.params net-symbol.json", 9),
    ],
)
def test_ways_to_name_a_model(name, epoch, plait, net):
    for other in ["net-0009.params", "net-10000.params", "net-50-20000.params"]:
        shutil.copy("net-0000.params", other)
    report = plait.json(f"inspect {name}")
    assert Path(report["graph"]) == Path("net-symbol.json")
    assert Path(report["weights"]) == Path(f"net-{epoch:04}.params")


def test_files_of_any_name(plait, net):
    os.mkdir("mes modèles [1]")
    graph = shutil.copy("net-symbol.json", "mes modèles [1]/été.json")
    weights = shutil.copy("net-0000.params", "mes modèles [1]/été.params")
    assert plait.json("inspect", "mes modèles [1]/été")["weights"] == weights
    assert plait.json("inspect", weights)["graph"] == graph
    best = shutil.copy(weights, "params.best")
    assert plait.json("inspect", best, graph)["weights"] == best


@pytest.mark.parametrize(
    "line, message",
    [
        ("inspect other", "no other-symbol.json"),
        ("inspect other.json", "there is no file other.json"),
        ("inspect net-symbol.json other.params", "other.params: No such file"),
        ("inspect net --epoch 7", "there is no file net-0007.params; the epochs are 0"),
        ("inspect net-0000.params --epoch 7", "not both"),
        ("inspect net-symbol.json net-symbol.json", "not one graph and one .params"),
        ("inspect a b c", "one name or two files"),
        ("inspect net-symbol.json cut.params", "cut.params"),
        ("inspect cut.json", "cut.json"),
        ("inspect net --shape image=1,3,8,8", "no input 'image'; it has data"),
        ("inspect net --shape 1,3,9,9", "does not take data=1,3,9,9"),
        ("bench net", "--shape data=1,3,224,224"),
        ("bench --gpu 99 net", "gpu(99)"),
    ],
)
def test_mistakes_get_one_line(line, message, plait, net):
    Path("cut.params").write_bytes(Path("net-0000.params").read_bytes()[:200])
    Path("cut.json").write_bytes(Path("net-symbol.json").read_bytes()[:200])
    assert message in plait.error(line)


def test_a_bare_gpu_flag_leaves_the_model_alone(plait, net):
    status, _, err = plait("inspect --gpu net")
    assert status == 0 if mx.context.num_gpus() else "gpu(0)" in err


def test_info(plait):
    environment = os.environ | {"PLAIT_NUM_THREADS": "3", "PLAIT_SIMD": "baseline"}
    words = subprocess.check_output([*PLAIT, "info"], env=environment, text=True).split()
    assert (words[words.index("Threads") + 1], words[words.index("target") + 1]) == (
        "3",
        "baseline",
    )
    report = plait.json("info")
    assert report["version"] == mx.__version__
    assert Path(report["library"]).is_file()
    assert Path(report["include"]).is_dir()
    assert len(report["gpus"]) == mx.context.num_gpus()
    assert bool(report["gpus"]) != bool(report["why_no_gpu"])


@pytest.mark.parametrize("has_weights", [True, False])
@pytest.mark.parametrize("device", ["", pytest.param("--gpu", marks=pytest.mark.gpu)])
def test_bench(device, has_weights, plait, net):
    if not has_weights:
        os.remove("net-0000.params")
    report = plait.json(f"bench net --shape 2,3,8,8 --runs 7 {device}")
    assert (report["runs"], report["inputs"]) == (7, {"data": [2, 3, 8, 8]})
    assert len(report["random_weights"]) == (0 if has_weights else 8)
    assert list(report["latency_ms"].values()) == sorted(report["latency_ms"].values())

    layers = {layer["name"]: layer for layer in report["layers"]}
    assert (layers["conv"]["operator"], layers["fc"]["operator"]) == (
        "Convolution",
        "FullyConnected",
    )
    assert "norm" in layers["conv"]["fused"]
    shares = [layer["share"] for layer in report["layers"]]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1)


def test_bench_makes_up_offsets_and_lengths(plait):
    x, outer, inner, padded, lengths = map(mx.sym.var, ["x", "outer", "inner", "padded", "lengths"])
    nested = mx.sym.recurrent_group(lambda x: (mx.sym.sequence_softmax(*x), []), (x, outer, inner))
    last = mx.sym.SequenceLast(padded, lengths, use_sequence_length=True, axis=1)
    net = mx.sym.Group([mx.sym.sequence_pool(nested, outer), last])
    shapes = {"x": (10, 2), "outer": (3,), "inner": (4,), "padded": (2, 7, 1)}
    made = {name: x.tolist() for name, x in sequence_inputs(Network(net, shapes, {})).items()}
    assert made == {"inner": [0, 3, 6, 10], "outer": [0, 3, 10], "lengths": [7, 7]}

    net.save("g.json")
    flags = "--shape x=10,2 --shape outer=3 --shape inner=4 --shape padded=2,7,1"
    assert plait.json(f"bench g.json {flags} --runs 2")["runs"] == 2


def test_bench_prints_the_slowest_layers(plait, net):
    summary, layers = plait.text("bench net --shape 1,3,8,8 --top 2").split("Slowest layers\n")
    assert "Median" in summary
    assert len(layers.splitlines()) == 3
