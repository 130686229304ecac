"""What the `MXPred` functions do when they are used rightly."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

import numpy as np
import pytest

import plait as mx
from benchmark.runners.c_api import ApiError, Predictor, inputs, strings
from support.c_models import IMAGE, Net, assert_close, create, draw, file_bytes, library
from support.child import run_child
from support.samples import CHECKPOINTS, relative_error

DEVICES = pytest.mark.parametrize("gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
Callback = ctypes.CFUNCTYPE(None, c_char_p, c_void_p, c_void_p)


@pytest.fixture
def net():
    return Net()


def live_bytes():
    mx.nd.waitall()
    return mx.storage.memory_stats().live


def create_many(net, count, shape=IMAGE, gpu=False):
    graph, params = net.symbol.tojson().encode(), file_bytes(net.arrays)
    handles = (c_void_p * count)()
    model = (graph, params, len(params), 2 if gpu else 1, 0)
    library().MXPredCreateMultiThread(*model, *inputs({"data": shape}), count, handles)
    return [Predictor(library(), c_void_p(handle)) for handle in handles]


@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize("model", CHECKPOINTS, ids=lambda model: model.name)
def test_real_checkpoints_give_mxnets_outputs(model):
    with library().create(model.graph.read_bytes(), model.params.read_bytes(), model.shapes) as p:
        p.forward(**model.inputs())
        for i, expected in enumerate(model.recorded_outputs()):
            assert relative_error(p.output(i), expected) < 1e-4


@DEVICES
def test_shapes_are_known_at_once_and_inputs_last(net, gpu):
    with net.create(gpu=gpu) as p:
        assert (p.shape(), p.dtype()) == ((2, 5), "float32")
        data = draw()
        p.set(data=data)
        data[:] = 0  # The input has been copied.
        for _ in range(2):
            net.check(p.forward(), draw())
        net.check(p.forward(data=draw(seed=1)), draw(seed=1))


@DEVICES
def test_a_weight_that_is_set_is_seen_though_it_was_packed(net, gpu):
    with net.create(gpu=gpu) as p:
        p.forward(data=draw())
        net.arrays["arg:conv_weight"] *= -1
        net.check(p.forward(conv_weight=net.arrays["arg:conv_weight"]), draw())


@pytest.mark.parametrize("rename", [lambda name: name[4:], lambda name: f"arg:{name[4:]}"])
def test_names_need_not_have_their_prefix(net, rename):
    arrays = {rename(name): x for name, x in net.arrays.items()} | {"unused": np.ones(3)}
    with create(net.symbol, arrays, {"data": IMAGE, "no_such_input": (1,)}) as p:
        net.check(p.forward(data=draw()), draw())


def test_a_name_with_its_prefix_wins(net):
    with create(net.symbol, {**net.arrays, "fc_bias": np.ones(9)}, {"data": IMAGE}) as p:
        net.check(p.forward(data=draw()), draw())


def test_a_weight_that_is_not_stored_may_be_listed_as_an_input(net):
    stored = {name: x for name, x in net.arrays.items() if name != "arg:fc_bias"}
    with create(net.symbol, stored, {"data": IMAGE, "fc_bias": (5,)}) as p:
        net.check(p.forward(data=draw(), fc_bias=net.arrays["arg:fc_bias"]), draw())


def test_an_unlisted_input_must_be_set_before_a_pass():
    total = mx.sym.Variable("data") + mx.sym.Variable("state")
    with create(total, {}, {"data": (3,)}) as p:
        with pytest.raises(ApiError, match="no value for 'state'"):
            p.forward(data=draw(3))
        assert_close(p.forward(state=draw(3)).output(), 2 * draw(3))


def test_what_feeds_only_a_label_needs_no_value():
    data, truth = mx.sym.Variable("data"), mx.sym.Variable("truth")
    loss = mx.sym.LogisticRegressionOutput(data, mx.sym.BlockGrad(truth * 2))
    with create(loss, {}, {"data": (2, 3)}) as p:
        assert_close(p.forward(data=draw((2, 3))).output(), 1 / (1 + np.exp(-draw((2, 3)))))
    with (
        create(mx.sym.Group([loss, truth + data]), {}, {"data": (2, 3)}) as p,
        pytest.raises(ApiError, match="no value for 'truth'"),
    ):
        p.forward(data=draw((2, 3)))


@pytest.mark.parametrize("name", ["label1", "label_det", "gt_labels"])
def test_the_label_of_a_loss_that_is_written_out_needs_no_value(name):
    scores = mx.sym.Variable("data") * 2
    loss = mx.sym.MakeLoss(mx.sym.square(scores - mx.sym.Variable(name)))
    with create(mx.sym.Group([scores, loss]), {}, {"data": (3,)}) as p:
        assert_close(p.forward(data=draw(3)).output(), 2 * draw(3))


def test_inner_nodes_become_the_outputs_in_the_order_given(net):
    del net.arrays["arg:fc_weight"]  # It is not needed, so it is not missed.
    with net.create(*strings(["mean", "bn"]), variant="PartialOut") as p:
        p.forward(data=draw())
        assert_close(p.output(0), Net().values(draw())["mean"])
        assert_close(p.output(1), Net().values(draw())["bn"])


def test_dtypes_are_the_stored_and_the_given_ones():
    rows = mx.sym.take(mx.sym.Variable("table"), mx.sym.Variable("ids"))
    graph = mx.sym.Group([rows, mx.sym.Variable("ids") * 2])
    table, ids = draw((4, 3)).astype(np.float16), np.int64([3, 0])
    dtypes = (*strings(["ids"]), (c_int * 1)(6))
    with create(graph, {"arg:table": table}, {"ids": (2,)}, *dtypes, variant="Ex") as p:
        p.forward(ids=ids)
        np.testing.assert_array_equal(p.output(0, p.dtype(0)), table[ids], strict=True)
        np.testing.assert_array_equal(p.output(1, p.dtype(1)), 2 * ids, strict=True)
        codes = (c_int * 2)(-7, -7)
        library().MXPredGetOutputType(p.handle, 1, codes)
        assert list(codes) == [6, -7]


def test_an_output_whose_shape_depends_on_values_has_it_after_a_pass():
    data = mx.sym.Variable("data")
    with create(mx.sym.contrib.boolean_mask(data, data > 0), {}, {"data": (4,)}) as p:
        assert p.dtype() == "float32"
        with pytest.raises(ApiError, match="needs a pass first"):
            p.shape()
        for values in ([1, -2, 3, -4], [-1, -1, 5, -1]):
            kept = p.forward(data=np.float32(values)).output()
            assert kept.tolist() == [x for x in values if x > 0]


def step(predictor, number):
    left = c_int()
    library().MXPredPartialForward(predictor.handle, number, byref(left))
    return left.value


@DEVICES
def test_a_pass_runs_step_by_step(net, gpu):
    with net.create(gpu=gpu) as p:
        for seed in range(2):
            p.set(data=draw(seed=seed))
            count = step(p, 0)
            assert count > 1
            assert [step(p, i) for i in range(1, count + 1)] == list(reversed(range(count)))
            net.check(p, draw(seed=seed))
        p.set(data=draw())
        assert step(p, 2**31 - 1) == 0
        net.check(p, draw())


def test_a_partial_pass_survives_another_in_the_same_memory(net):
    with net.create() as p, p.reshape({"data": IMAGE}) as other:
        p.set(data=draw())
        last = step(p, 0)
        step(p, last - 1)
        other.forward(data=draw(seed=1))
        step(p, last)
        net.check(p, draw())


def test_light_and_heavy_passes_take_turns_in_the_same_memory(net):
    shape = (8, 16, 64, 64)
    with net.create() as light, light.reshape({"data": shape}) as heavy:
        for seed in range(3):
            heavy.forward(data=draw(shape, seed))
            light.forward(data=draw(seed=seed))
            heavy.forward()
            net.check(light, draw(seed=seed))
            net.check(heavy, draw(shape, seed))


def test_each_pass_of_a_small_model_draws_new_numbers():
    symbol = mx.sym.Dropout(mx.sym.Variable("data"), p=0.5, mode="always")
    with create(symbol, {}, {"data": (256,)}) as p:
        p.set(data=np.ones(256, "float32"))
        assert (p.forward().output() != p.forward().output()).any()


def test_a_trace_shows_each_kernel_of_a_small_model(net, tmp_path):
    mx.profiler.set_config(filename=str(tmp_path / "profile.json"))
    with net.create() as p:
        mx.profiler.set_state("run")
        p.forward(data=draw())
        mx.profiler.set_state("stop")
    mx.profiler.dump()
    assert "SoftmaxOutput" in mx.profiler.dumps(reset=True)


@DEVICES
@pytest.mark.parametrize("with_inputs", [False, True])
def test_a_monitor_gets_arrays_of_its_own(net, with_inputs, gpu):
    c, seen = library(), []
    callback = Callback(
        lambda name, value, user: seen.append((name.decode(), c_void_p(value), user))
    )
    with net.create(gpu=gpu) as p:
        c.MXPredSetMonitorCallback(p.handle, callback, c_void_p(7), with_inputs)
        net.check(p.forward(data=draw()), draw())
        c.MXPredSetMonitorCallback(p.handle, None, None, False)
        net.check(p.forward(data=draw(seed=1)), draw(seed=1))

    expected = {f"{node}_output": y for node, y in net.values(draw()).items()}
    assert [name for name, _, _ in seen if name.endswith("_output")] == list(expected)
    assert ("conv_data" in [name for name, _, _ in seen]) == with_inputs
    for name, value, user in seen:
        rank, extents, dtype, address = c_uint32(), POINTER(c_uint32)(), c_int(-1), c_void_p()
        c.MXNDArrayGetShape(value, byref(rank), byref(extents))
        array = np.empty(extents[: rank.value], np.float32)
        c.MXNDArrayGetShapeEx(value, byref(rank), byref(extents))
        c.MXNDArrayGetDType(value, byref(dtype))
        assert (tuple(extents[: rank.value]), dtype.value, user) == (array.shape, 0, 7)
        c.MXNDArrayWaitToRead(value)
        c.MXNDArraySyncCopyToCPU(value, array.ctypes, c_size_t(array.size))
        c.MXNDArrayGetData(value, byref(address))
        assert ctypes.string_at(address, array.nbytes) == array.tobytes()
        c.MXNDArrayFree(value)
        if name in expected or name == "conv_data":
            assert_close(array, expected.get(name, draw()))


@DEVICES
def test_a_reshaped_handle_outlives_the_first_and_has_inputs_of_its_own(net, gpu):
    larger = (3, 16, 20, 9)
    with net.create(gpu=gpu) as first:
        first.set(data=draw())
        second, twin = first.reshape({"data": larger}), first.reshape({"data": IMAGE})
        first.set(data=draw(seed=1))
        net.check(first.forward(), draw(seed=1))
    with second, twin:
        net.check(second.forward(data=draw(larger)), draw(larger))
        net.check(twin.forward(), draw())


def test_reshaping_keeps_the_shapes_and_values_of_inputs_that_are_not_listed():
    scaled = mx.sym.broadcast_mul(mx.sym.Variable("data"), mx.sym.Variable("scale"))
    with create(scaled, {}, {"data": (2,), "scale": (1,)}) as first:
        first.set(scale=np.float32([3]))
        with first.reshape({"data": (5,)}) as second:
            assert_close(second.forward(data=draw(5)).output(), 3 * draw(5))


def test_handles_share_weights_and_packed_weights():
    layer = mx.sym.Convolution(mx.sym.Variable("data"), kernel=(1, 1), num_filter=512, name="c")
    net = Net()
    net.symbol = layer
    net.arrays = {"arg:c_weight": draw((512, 512, 1, 1)), "arg:c_bias": draw(512)}
    weight_bytes, before = 512 * 512 * 4, live_bytes()
    handles = create_many(net, 8, shape=(1, 512, 2, 2))
    handles += [handles[0].reshape({"data": (1, 512, 1, side)}) for side in (1, 2, 3)]
    for handle in handles:
        handle.forward()
    assert 2 * weight_bytes < live_bytes() - before < 3 * weight_bytes
    for handle in handles:
        library().MXPredFree(handle.handle)
    assert live_bytes() == before


@DEVICES
def test_handles_for_threads_work_at_once_from_their_first_call(net, gpu):
    def work(seed, predictor):
        with predictor:
            assert predictor.shape() == (2, 5)
            for turn in range(3):
                data = draw(seed=3 * seed + turn)
                net.check(predictor.forward(data=data), data)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), create_many(net, 8, gpu=gpu)))


def test_a_thousand_cycles_of_create_reshape_and_free_leave_memory_flat(request):
    cycles = """
        from benchmark.runners.base import status_bytes
        from support.c_models import *
        net, sizes = Net(), []
        model = net.symbol.tojson().encode(), file_bytes(net.arrays), {"data": IMAGE}
        with library().create(*model) as lasting:
            for cycle in range(1200):
                shape = (1, 16, 5 + cycle % 20, 5 + cycle % 7)
                with library().create(*model) as first, first.reshape({"data": shape}) as second:
                    second.forward(data=draw(shape)).output()
                with lasting.reshape({"data": shape}) as other:
                    other.forward().output()
                if cycle % 200 == 199:
                    mx.nd.waitall()
                    sizes.append((status_bytes("RssAnon"), mx.storage.memory_stats().live))
        resident, live = np.diff(sizes, axis=0).T
        # A thread takes 2 MB of scratch when it first gets work, which may be at any cycle.
        print(int(np.median(resident)), live.sum())
    """
    paths = ":".join(map(str, request.config.getini("pythonpath")))
    resident, live = map(int, run_child(cycles, PYTHONPATH=paths, OMP_NUM_THREADS="2").split())
    assert resident < 100_000
    assert live == 0
