"""Each misuse of the C API gives -1 and a message, and spoils nothing."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_uint32, c_void_p

import numpy as np
import pytest

import plait as mx
from benchmark.runners.c_api import ApiError, elements, inputs, strings
from support.c_models import IMAGE, Net, create, draw, file_bytes, library

NET = Net()
GRAPH, PARAMS = NET.symbol.tojson().encode(), file_bytes(NET.arrays)
SHAPES = {"data": IMAGE}


def without(*names):
    return file_bytes({name: x for name, x in NET.arrays.items() if name not in names})


BAD_MODELS = {  # What the message says: the graph, the parameters and the shapes.
    "no value for 'conv_weight', 'bn_moving_var'": (
        GRAPH,
        without("arg:conv_weight", "aux:bn_moving_var"),
        SHAPES,
    ),
    "have no names": (GRAPH, file_bytes([draw(3)]), SHAPES),
    "cannot load the parameters .*cut off": (GRAPH, PARAMS[:999], SHAPES),
    "cannot load the parameters .*empty": (GRAPH, b"", SHAPES),
    "cannot load the parameters": (GRAPH, GRAPH, SHAPES),
    "cannot load the graph": (GRAPH[:-9], PARAMS, SHAPES),
    "Moon": (GRAPH.replace(b"SoftmaxOutput", b"Moon"), PARAMS, SHAPES),
    "json is null": (None, PARAMS, SHAPES),
    "known shape for 'data'": (GRAPH, PARAMS, {"image": IMAGE}),
    r"node 'conv'.*\(16, 3, 3, 3\)": (GRAPH, PARAMS, {"data": (1, 3, 12, 12)}),
    r"'fc_bias' is stored with shape \(5,\)": (GRAPH, PARAMS, SHAPES | {"fc_bias": (6,)}),
    "too many elements": (GRAPH, PARAMS, {"data": (2**31, 16, 2**31, 2**31)}),
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_a_bad_model_is_refused(message):
    with pytest.raises(ApiError, match=f"^MXPredCreate: .*{message}"):
        library().create(*BAD_MODELS[message])


def model(size=None, device=(1, 0)):
    return GRAPH, PARAMS, size or len(PARAMS), *device


OUT = byref(c_void_p())
BAD_CREATIONS = {
    "dev_type must be 1": ("", *model(device=(4, 0)), *inputs(SHAPES), OUT),
    r"gpu\(99\)": ("", *model(device=(2, 99)), *inputs(SHAPES), OUT),
    "less than 2 GiB": ("", *model(size=-5), *inputs(SHAPES), OUT),
    "out is null": ("", *model(), *inputs(SHAPES), None),
    "names is null": ("", *model(), 1, None, None, None, OUT),
    "indptr goes from 4 to 0": ("", *model(), *strings(["data"]), *[(c_uint32 * 2)(4, 0)] * 2, OUT),
    "'data', 42,": ("Ex", *model(), *inputs(SHAPES), *strings(["data"]), byref(c_int(42)), OUT),
    "no node 'fc7'": ("PartialOut", *model(), *inputs(SHAPES), *strings(["fc7"]), OUT),
    "at least 1, got 0": ("MultiThread", *model(), *inputs(SHAPES), 0, OUT),
}


@pytest.mark.parametrize("message", BAD_CREATIONS)
def test_bad_arguments_to_create(message):
    variant, *arguments = BAD_CREATIONS[message]
    with pytest.raises(ApiError, match=message):
        getattr(library(), f"MXPredCreate{variant}")(*arguments)


BAD_CALLS = {  # The function, and its arguments after the handle.
    "no argument 'image'; its inputs are: data": ("SetInput", b"image", *elements(draw())),
    "no argument 'bn_moving_mean'": ("SetInput", b"bn_moving_mean", *elements(draw(16))),
    "4608 elements, got 7": ("SetInput", b"data", *elements(draw(7))),
    "key is null": ("SetInput", None, *elements(draw())),
    "10 elements, got room for 9": ("GetOutput", 0, *elements(draw(9))),
    "data is null": ("GetOutput", 0, None, 10),
    "numbered from 0, got 1": ("GetOutput", 1, *elements(draw(10))),
    "numbered from 0, got 2": ("GetOutputType", 2, byref(c_int())),
    "shape is null": ("GetOutputShape", 0, None, None),
    "must not be negative": ("PartialForward", -1, byref(c_int())),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_leaves_the_handle_whole(message):
    name, *arguments = BAD_CALLS[message]
    function = getattr(library(), f"MXPred{name}")
    with NET.create() as p:
        p.set(data=draw())
        with pytest.raises(ApiError, match=message):
            function(p.handle, *arguments)
        with pytest.raises(ApiError, match="the handle is null"):
            function(None, *arguments)
        NET.check(p.forward(), draw())


def test_a_bad_reshape_leaves_the_handle_whole():
    with NET.create() as p:
        with pytest.raises(ApiError, match="node 'conv'"):
            p.reshape({"data": (1, 16, 2, 2)})
        NET.check(p.forward(data=draw()), draw())


def test_a_failure_in_a_pass_shows_at_the_output_and_passes_with_the_input():
    taken = mx.sym.take(mx.sym.Variable("table"), mx.sym.Variable("ids"), mode="raise", name="pick")
    with create(taken, {"table": np.float32([5, 6])}, {"ids": (1,)}) as p:
        p.forward(ids=np.float32([2]))
        with pytest.raises(ApiError, match=r"MXPredGetOutput: .*'pick'"):
            p.output()
        assert p.forward(ids=np.float32([1])).output() == [6]


def test_each_thread_has_its_own_message_which_success_leaves():
    c = library()
    assert c.unchecked.MXPredForward(None) == -1
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(c.last_error).result() == ""
        assert pool.submit(c.unchecked.MXNDArrayWaitToRead, None).result() == -1
    assert (c.unchecked.MXPredFree(None), c.unchecked.MXNDListFree(None)) == (0, 0)
    assert c.last_error() == "MXPredForward: the handle is null"
