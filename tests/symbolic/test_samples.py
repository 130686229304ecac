"""The real checkpoints and graphs of the shared data folder."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait as mx
from plait import sym
from support.peers import run_in_peer
from support.samples import CHECKPOINTS, relative_error

pytestmark = pytest.mark.filterwarnings("error")

IMAGE = {"data": (1, 3, 224, 224)}
FACE_MAPS = [(119, 159), (59, 79), (29, 39), (14, 19), (6, 9)]
GRAPHS = {  # Input shapes and output shapes, from the folder's SOURCES.md.
    "inception-bn": (IMAGE, [(1, 1000)]),
    "caffenet": ({"data": (1, 3, 227, 227)}, [(1, 1000)]),
    "vgg19": (IMAGE, [(1, 1000)]),
    "squeezenet-v1.1": (IMAGE, [(1, 1000)]),
    "squeezenet-v1.2": (IMAGE, [(1, 1000)]),
    "resnet-101": (IMAGE, [(1, 15527)]),
    "resnet-50": (IMAGE, [(1, 11586)]),
    "resnet-50-finetuned": (IMAGE, [(1, 12)]),
    "lightened-cnn": ({"data": (1, 1, 128, 128)}, [(1, 10575)]),
    "se-resnext-50": (IMAGE, [(1, 1000)]),
    "mobileface-yolo3": ({"data": (1, 256, 256, 3)}, [(1, 100, 1), (1, 100, 1), (1, 100, 4)]),
    "mobileface-id-v2": ({"data": (1, 3, 112, 112)}, [(1, 256)]),
    "lffd-face-v2": (
        {"data": (1, 3, 480, 640)},
        [(1, channels, *size) for size in FACE_MAPS for channels in (1, 4)],
    ),
    "lstm-ptb": ({"data": (60, 1), "softmax_label": (60, 1)}, [(60, 10000)]),
    "mkldnn-model1": ({"data": (1, 3, 300, 300)}, [(1, 1000)]),
}


@pytest.mark.parametrize("model", CHECKPOINTS, ids=lambda model: model.name)
def test_a_checkpoint_gives_mxnets_outputs(model, shared_data):
    net, weights, states = mx.model.load_checkpoint(model.prefix, 0)
    executor = net.simple_bind(mx.cpu(), "null", **model.shapes)
    executor.copy_params_from(weights, states, allow_extra_params=True)
    outputs = executor.forward(**model.inputs())
    for ours, theirs in zip(outputs, model.recorded_outputs(), strict=True):
        assert relative_error(ours.asnumpy(), theirs) < 1e-4


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_binds_and_runs(name, shared_data):
    inputs, expected = GRAPHS[name]
    net = sym.load(shared_data / "symbols" / f"{name}-symbol.json")
    outputs = net.simple_bind(mx.cpu(), "null", **inputs).forward()
    assert [output.asnumpy().shape for output in outputs] == expected


def test_the_graph_from_version_0_8_runs(shared_data):
    net = sym.load(shared_data / "legacy" / "save_000800.json")
    output = net.simple_bind(mx.cpu(), "null", data=(1, 200)).forward()[0].asnumpy()
    assert_allclose(output, np.full((1, 10), 0.1), rtol=1e-4)  # All weights are 0.


def test_the_graph_from_2015_runs_with_a_warning_and_its_copy_without(shared_data):
    with pytest.warns(UserWarning, match=r"2015-symbol\.json' .* old pooling rounding"):
        net = sym.load(shared_data / "symbols" / "inception-bn-2015-symbol.json")
    copy = sym.load_json(net.tojson())
    assert net.infer_shape(**IMAGE) == copy.infer_shape(**IMAGE)
    assert copy.simple_bind(mx.cpu(), "null", **IMAGE).forward()[0].asnumpy().shape == (1, 1000)


@pytest.mark.parametrize(
    "name, missing",
    [
        ("lightened-moon", "MoonOutput"),
        ("sockeye-transformer", "auto_regressive_bias.*positional_encodings.*variable_length_bias"),
    ],
)
def test_an_authors_own_operators_are_refused_by_name(name, missing, shared_data):
    with pytest.raises(mx.MXNetError, match=missing):
        sym.load(shared_data / "symbols" / f"{name}-symbol.json")


@pytest.mark.peers
def test_mxnet_finds_the_same_variables_and_shapes_in_a_saved_copy(shared_data):
    cases = [(model.graph, model.shapes) for model in CHECKPOINTS]
    cases += [(shared_data / "symbols" / f"{k}-symbol.json", v[0]) for k, v in GRAPHS.items()]
    nets = [sym.load(path) for path, _ in cases]
    code = """
        for index, ((path, shapes), text) in enumerate(zip(eval(str(cases)), texts.tolist())):
            with mx.util.np_shape("is_np_shape" in text):
                out[str(index)] = [
                    repr((net.list_inputs(), net.list_outputs(), net.infer_shape(**shapes)))
                    for net in (mx.sym.load(path), mx.sym.load_json(text))
                ]
    """
    spelled = repr([(str(path), shapes) for path, shapes in cases])
    theirs = run_in_peer("mxnet", code, cases=spelled, texts=[net.tojson() for net in nets])
    for index, (net, (path, shapes)) in enumerate(zip(nets, cases, strict=True)):
        ours = repr((net.list_inputs(), net.list_outputs(), net.infer_shape(**shapes)))
        assert theirs[str(index)].tolist() == [ours, ours], path
