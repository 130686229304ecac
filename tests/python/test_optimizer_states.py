"""Files of optimizer states: Plait's own, and MXNet's pickles."""

import contextlib
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import plait as mx
from support import trainees
from support.states import assert_same
from support.trainees import CASES, STEPS, trainee

with np.load(Path(trainees.__file__).with_name("mxnet_states.npz")) as file:
    MXNET = dict(file)


def recorded_by_mxnet(name):
    pairs = [MXNET[key] for key in MXNET if key.startswith(f"{name}:")]
    return MXNET[name].tobytes(), [x[0] for x in pairs], [x[1] for x in pairs]


def carry_on(name, data, weights, path, **extra):
    """A dumped optimizer must bring its own settings, so it is loaded over others."""
    holder, optimizer, options, special = CASES[name]
    if name.startswith("dumped"):
        options = {}
        if kind := special.get("schedule"):
            special = {"schedule": (kind[0], kind[1] | {"base_lr": 7})}
        extra = {}
    job = trainee(mx, holder, optimizer, options | extra, special, weights)
    path.write_bytes(data)
    job.load(path)
    for t in range(STEPS, 2 * STEPS):
        job.step(t)
    return job.weights()


@pytest.mark.parametrize("name", CASES)
def test_training_goes_on_exactly_from_our_files(name, tmp_path):
    data, before, after = trainees.record(mx, name, tmp_path / "saved")
    assert_same(carry_on(name, data, before, tmp_path / "file"), after)


@pytest.mark.parametrize("name", CASES)
def test_training_goes_on_from_the_files_of_mxnet_as_it_does_there(name, tmp_path):
    data, before, after = recorded_by_mxnet(name)
    ours = carry_on(name, data, before, tmp_path / "file", begin_num_update=STEPS)
    for actual, expected in zip(ours, after, strict=True):
        assert_allclose(actual, expected, atol=5e-4 if "float16" in name else 2e-6)


def test_the_recording_has_each_way_in_which_mxnet_numbers_states():
    def keys(name):
        updater = updater_of("sgd")
        updater.set_states(MXNET[name].tobytes())
        return set(updater.states)

    assert keys("module") == {0, 1}
    assert keys("module by name") == {"fc_weight", "fc_bias"}
    assert keys("module by context") == {0, 1, 2, 3}


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_of_pickle_is_read(protocol, tmp_path):
    _, before, after = recorded_by_mxnet("dumped sgd")
    data = MXNET[f"protocol {protocol}"].tobytes()
    assert_allclose(carry_on("dumped sgd", data, before, tmp_path / "file"), after, atol=2e-6)


def updater_of(name, **options):
    return mx.optimizer.get_updater(mx.optimizer.create(name, **options))


@pytest.mark.parametrize("name", sorted(mx.optimizer.Optimizer.opt_registry))
def test_every_optimizer_goes_on_exactly_on_another_device(name):
    def train(updater, weight, steps):
        for t in steps:
            mx.random.seed(t)
            updater("w", mx.nd.array(trainees.values(t, 3, 2), weight.context), weight)

    options = {"lbsgd": {"batch_scale": 2}, "lars": {"momentum": 0.9}}.get(name, {})
    options["learning_rate"] = 0.01
    first, second = (
        updater_of(name, lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.9), **options)
        for _ in range(2)
    )
    weight = mx.nd.ones((3, 2))
    train(first, weight, range(3))
    second.set_states(first.get_states())
    copy = weight.copyto(mx.cpu(1))
    train(first, weight, range(3, 6))
    train(second, copy, range(3, 6))
    assert_same(copy, weight)


def test_a_new_schedule_is_kept_and_sees_the_old_count():
    old = updater_of("sgd", lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=8))
    for _ in range(3):
        old(0, mx.nd.ones(1), mx.nd.ones(1))
    new = updater_of("sgd", lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=1))
    new.set_states(old.get_states())
    assert new.optimizer.learning_rate == 0.25


def test_a_module_checkpoint_has_a_file_of_states(tmp_path):
    job = trainee(mx, *CASES["module"])
    job.step(0)
    mx.callback.module_checkpoint(job.module, tmp_path / "net", save_optimizer_states=True)(2)
    loaded = mx.mod.Module.load(tmp_path / "net", 3, load_optimizer_states=True)
    loaded.bind(job.module.data_shapes, job.module.label_shapes)
    with pytest.raises(ValueError, match=r"net-0003.states': the optimizer is Adam .* SGD here"):
        loaded.init_optimizer()
    loaded.init_optimizer(optimizer="adam")
    assert_same(loaded._updater.states, job.module._updater.states)


def test_states_that_do_not_fit_are_refused_and_change_nothing(tmp_path):
    path = tmp_path / "file"
    job = trainee(mx, "module", "sgd", trainees.MOMENTUM, {})
    job.step(0)
    before = job.module._updater.get_states()
    for name, cause in [
        ("module", r"'fc_weight' is \[float32 \(2, 3\), float32 .* SGD needs float32 \(2, 3\)"),
        ("sgd", r"states for \[3\], which the network lacks"),
    ]:
        path.write_bytes(MXNET[name].tobytes())
        with pytest.raises(ValueError, match=cause):
            job.load(path)
    assert job.module._updater.get_states() == before

    updater = updater_of("sgd", momentum=0.9)
    with pytest.raises(ValueError, match="schedule is FactorScheduler in the saved states"):
        updater.set_states(MXNET["dumped sgd"].tobytes())
    updater.set_states(MXNET["sgd"].tobytes())
    with pytest.raises(ValueError, match=r"is float32 \(3, 2\), but this SGD needs float32 \(5,\)"):
        updater(3, mx.nd.ones(5), mx.nd.ones(5))
    with pytest.raises(mx.MXNetError, match="call set_optimizer first"):
        mx.kv.create().save_optimizer_states(path)


def test_a_pickle_runs_nothing(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in MakesFolder(), {0: MakesFolder()}, ({}, MakesFolder()):
        with pytest.raises(mx.MXNetError, match=r"a use of 'posix.mkdir'|not a dict of states"):
            updater_of("sgd").set_states(pickle.dumps(content))
    assert not os.listdir(tmp_path)


def doubled(times):
    value = ()
    for _ in range(times):
        value = (value, value)
    return value


GREEDY = {
    "a huge string": b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"),
    "a huge memo": b"\x80\x02}r\xff\xff\xff\x7fK\x00K\x00\x85\x85b.",
    "a huge byte array": MXNET["sgd"].tobytes()[:2]
    + b"}K\x00cmxnet.ndarray\nNDArray\n)R}X\x06\0\0\0handle"
    + b"cbuiltins\nbytearray\nJ\xff\xff\xff\x7f\x85Rsbs.",
    "doubling": pickle.dumps({0: doubled(30)}),
    "a deep key": b"\x80\x02})" + b"\x85" * 20_000 + b"Ns.",
    "a deep value": b"\x80\x02}K\x00)" + b"\x85" * 20_000 + b"s.",
    "a cycle": b"\x80\x02}q\x00K\x00h\x00s.",
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_pickle_cannot_take_much_memory(name):
    tracemalloc.start()
    try:
        with pytest.raises(mx.MXNetError, match="as MXNet's optimizer states"):
            updater_of("sgd").set_states(GREEDY[name])
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:invalid.*escape")
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["adam sparse", "protocol 0", "protocol 2", "protocol 5"]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), max_size=3),
)
def test_a_damaged_pickle_loads_or_is_refused(name, edits):
    data = bytearray(MXNET[name].tobytes())
    for place, length, replacement in edits:
        start = int(place * len(data))
        data[start : start + length] = replacement
    updater = updater_of("sgd", lr_scheduler=mx.lr_scheduler.FactorScheduler(1))
    with contextlib.suppress(mx.MXNetError, ValueError):
        updater.set_states(data)
