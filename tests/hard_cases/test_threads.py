"""Many callers, Python operators, views, and the one budget of threads."""

import os
import threading
import time

import pytest
from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.programs import CONVNET, SQUARE


@pytest.mark.parametrize("engine", ["ThreadedEngine", "NaiveEngine"])
def test_eight_threads_with_an_executor_each_share_one_set_of_weights(engine):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        together = threading.Barrier(8)
        shared = {}

        def predict(thread, wait=together.wait):
            wait()  # So that their very first calls into Plait race.
            own = convnet(grad_req="null")
            weights = shared.setdefault("weights", own.arg_dict)
            own = own._symbol.bind(mx.cpu(), weights | {"data": own.arg_dict["data"].copy()},
                                   aux_states=own.aux_dict)
            images = np.random.default_rng(thread).normal(size=(40, 8, 3, 12, 12))
            return [own.forward(data=batch)[0].asnumpy() for batch in images]

        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(predict, range(8)))
        assert np.array_equal(results, [predict(thread, lambda: None) for thread in range(8)])
    """
    run_child(CONVNET, code, MXNET_ENGINE_TYPE=engine)


def test_threads_that_update_two_arrays_in_opposite_orders_both_finish():
    code = """
        a, b = mx.nd.ones(5000, dtype="int64"), mx.nd.ones(5000, dtype="int64")
        def add(to, other):
            for _ in range(20_000):
                to += other
        threads = [threading.Thread(target=add, args=pair) for pair in ((a, b), (b, a))]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert len(set(a.asnumpy())) == len(set(b.asnumpy())) == 1  # None saw half of another.
    """
    run_child(code)


@pytest.mark.parametrize(
    "settings",
    [{"PLAIT_NUM_THREADS": 1, "PLAIT_MAX_PENDING_TASKS": 2}, {"MXNET_ENGINE_TYPE": "NaiveEngine"}],
    ids=str,
)
def test_python_operators_wait_inside_with_one_worker_and_report_their_traceback(settings):
    code = """
        results = [square(square(mx.nd.full(1, side))) for side in (2, 3)]
        assert [y.asscalar() for y in results] == [16, 81]
        try:
            (square(mx.nd.full(1, -1)) + 1).asnumpy()
        except mx.MXNetError as error:
            print(error)
    """
    message = run_child(SQUARE, code, **settings)
    assert message.startswith("[Custom] input (1,): Traceback")
    assert "in forward" in message
    assert message.endswith("ArithmeticError: a negative side")


COMPUTING_THREADS = """
def cpu_ticks():
    ticks = {}
    for thread in os.listdir("/proc/self/task"):
        with open(f"/proc/self/task/{thread}/stat") as stat:
            ticks[thread] = sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))
    return ticks

def computing_threads():
    '''How many threads do a real share of independent products, loops and convolutions.'''
    x, model = mx.nd.ones((700, 700)), convnet(32, 32)
    before, deadline = cpu_ticks(), time.process_time() + 1.5
    while time.process_time() < deadline:
        [mx.nd.dot(x, x).tanh() for _ in range(4)], train_step(model), mx.nd.waitall()
    return sum(ticks - before.get(thread, 0) >= 15 for thread, ticks in cpu_ticks().items())
"""


@pytest.mark.alone
@pytest.mark.parametrize("cores", [1, 2])
def test_an_affinity_mask_bounds_the_threads_at_work_here_and_in_a_child(cores):
    mask = sorted(os.sched_getaffinity(0))[:cores]
    if len(mask) < cores:
        pytest.skip(f"needs {cores} cores")
    code = f"""
        os.sched_setaffinity(0, {mask})
        print(mx._core.thread_budget(), computing_threads(), flush=True)
        if os.fork() == 0:
            print(computing_threads())
        else:
            os.wait()
    """
    budget, in_parent, in_child = map(int, run_child(CONVNET, COMPUTING_THREADS, code).split())
    assert budget == cores
    assert cores <= in_parent <= 2  # With one core, a worker and the caller take turns.
    assert cores <= in_child <= 2


def test_import_starts_no_work_and_an_idle_engine_uses_no_cpu():
    code = """
        assert mx.storage.memory_stats().peak == 0
        train_step(convnet()), square(mx.nd.ones(1)), mx.nd.waitall()
        time.sleep(0.5)
        before = time.process_time()
        time.sleep(1)
        print(time.process_time() - before)
    """
    assert float(run_child(CONVNET, SQUARE, code)) < 0.005


@pytest.mark.parametrize(
    "setting", ["PLAIT_NUM_THREADS", "MXNET_ENGINE_TYPE", "PLAIT_MAX_PENDING_BYTES"]
)
def test_a_bad_setting_is_named(setting):
    code = """
        try:
            mx.nd.ones(1)
        except mx.MXNetError as error:
            print(error)
    """
    assert run_child(code, **{setting: "lots"}).startswith(f"{setting} must be")


def test_tiny_operations_run_on_the_caller_and_leave_nothing_pending():
    a, b = nd.zeros((2, 2)), nd.ones((2, 2))
    mx.cpu().empty_cache()
    mx.storage.reset_peak()
    before = mx.storage.memory_stats().live
    for _ in range(100_000):
        a = a + b
    assert mx.storage.memory_stats().peak == before + 64  # Never more than one new array.
    assert_array_equal(a.asnumpy(), [[100_000] * 2] * 2)


def test_a_third_view_sees_slow_writes_to_both_halves():
    def slowly_fill(value):
        def fill(half):
            time.sleep(0.05)
            half[:] = value

        return fill

    whole = nd.zeros(6)
    middle = whole[2:4]
    mx.engine.push(slowly_fill(1), writes=[whole[:3]])
    mx.engine.push(slowly_fill(2), writes=[whole[3:]])
    del whole
    assert_array_equal(middle.asnumpy(), [1, 2])


def test_slow_work_on_separate_arrays_overlaps():
    both_running = threading.Barrier(2, timeout=20)
    arrays = nd.zeros(1), nd.zeros(1)
    for array in arrays:
        mx.engine.push(lambda x: x.__setitem__(0, both_running.wait()), writes=[array])
    assert sorted(array.asscalar() for array in arrays) == [0, 1]


def test_a_new_image_size_causes_no_pause():
    code = """
        model, longest = convnet(1), 0
        for side in range(8, 108):
            start = time.process_time()
            sized = model.reshape(allow_up_sizing=True, data=(1, 3, side, side + 3))
            assert abs(sized.forward()[0].asnumpy().sum() - 1) < 1e-5
            longest = max(longest, time.process_time() - start)
        print(longest)
    """
    assert float(run_child(CONVNET, code)) < 1
