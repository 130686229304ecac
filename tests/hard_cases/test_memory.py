"""Memory stays bounded, comes back, and running out of it is an ordinary error."""

import pytest

from support.child import run_child
from support.programs import CONVNET, RESIDENT


@pytest.mark.alone
def test_a_loop_that_never_reads_a_result_is_held_back():
    code = """
        net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=64)
        executor = mx.sym.SoftmaxOutput(net, name="softmax").simple_bind(mx.cpu(), data=(64, 4096))
        batch = np.ones((64, 4096), "float32")  # 1 MiB, and quicker to copy than to train on.
        for step in range(1, 10_001):
            train_step(executor, data=mx.nd.array(batch))
            if step in (100, 10_000):
                print(resident_mb("VmHWM"))
    """
    early, late = map(float, run_child(CONVNET, RESIDENT, code).split())
    assert late < 1.25 * early


def test_tiny_tasks_are_held_back_by_their_number():
    code = """
        x = mx.nd.zeros(1)
        mx.engine.push(lambda x: time.sleep(1), writes=[x])
        before = resident_mb()
        for _ in range(300_000):
            x += x
        print(resident_mb("VmHWM") - before)
    """
    assert float(run_child(RESIDENT, code)) < 10


@pytest.mark.parametrize(
    "step",
    [
        "x = mx.nd.ones(int(2 ** rng.uniform(4, 14 + i / 1250))); x = x + x; live = 2 * x.size * 4",
        "e = first.reshape(allow_up_sizing=True, x=(rng.integers(1, 2000), 256)); e.forward();"
        "live = 2 * e.outputs[0].size * 4 + e.plan().planned_bytes",
    ],
    ids=["arrays", "reshaped executor"],
)
def test_changing_shapes_strand_no_memory(step):
    code = f"""
        rng = np.random.default_rng(0)
        first = mx.sym.relu(mx.sym.var("x") * 2).simple_bind(mx.cpu(), "null", x=(1, 256))
        largest = held = 0
        for i in range(10_000):
            {step}
            stats = mx.storage.memory_stats()
            largest, held = max(largest, live), max(held, stats.live + stats.cached)
        print(largest, stats.peak, held)
    """
    largest, peak, held = map(int, run_child(code, PLAIT_MAX_PENDING_BYTES=2**22).split())
    assert peak < 3 * largest + 2**22
    assert held < 3 * peak


def test_what_fits_one_operation_at_a_time_fits_asynchronously():
    code = """
        x = mx.nd.zeros(10 * 2**20)  # 40 MiB, with room for two of them.
        for _ in range(50):
            x = x + 1
        print(x[-1].asscalar())
    """
    assert (
        run_child(code, PLAIT_HOST_MEMORY_LIMIT=90 * 2**20, PLAIT_MAX_PENDING_BYTES=2**40) == "50.0"
    )


def test_empty_cache_gives_everything_back_to_the_system():
    code = """
        before = resident_mb()
        arrays = [mx.nd.ones(size) + 1 for size in [2**24] * 4 + [1000] * 10_000]
        mx.nd.waitall()
        assert resident_mb() > before + 250
        arrays = [a + 1 for a in arrays]
        del arrays  # With work on them pending.
        mx.cpu().empty_cache()
        live, cached, peak = mx.storage.memory_stats()
        assert (live, cached) == (0, 0) and peak > 2**28
        assert resident_mb() < before + 30
    """
    run_child(RESIDENT, code)


def test_a_large_executor_takes_the_place_of_what_numpy_has_freed():
    code = """
        net = mx.sym.sum(mx.sym.tile(mx.sym.var("x"), reps=(1024, 1)))
        executor = net.simple_bind(mx.cpu(), "null", x=(1, 2**16))
        assert executor.plan().planned_bytes == 2**28
        before = resident_mb()
        arrays = [np.ones(2**13) for _ in range(2048)]
        del arrays[:-1]  # 128 MiB, which the last keeps in malloc's heap.
        executor.forward()[0].wait_to_read()
        print(resident_mb() - before)
    """
    assert 256 <= float(run_child(RESIDENT, code)) < 256 + 64


@pytest.mark.parametrize("limit", ["the machine", "the address space", "the setting"])
def test_after_running_out_of_memory_a_smaller_batch_works(limit):
    code = f"""
        other = convnet()
        expected = other.forward()[0].asnumpy()
        if {limit == "the address space"}:
            import resource
            room = int(resident_mb("VmSize") + 400) * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (room, room))
        for batch in (2**36 if {limit == "the machine"} else 40_000, 16):
            try:
                executor = convnet(batch)
                train_step(executor)
                print(executor.outputs[0].asnumpy().shape)
            except mx.MXNetError as error:
                print(str(error).split(":")[0])
        assert (other.forward()[0].asnumpy() == expected).all()
    """
    setting = {"PLAIT_HOST_MEMORY_LIMIT": 400 * 2**20} if limit == "the setting" else {}
    assert run_child(CONVNET, RESIDENT, code, **setting) == "out of memory\n(16, 5)"


def test_a_kernel_that_runs_out_of_scratch_spoils_only_its_result():
    code = """
        x = mx.nd.ones(2**24, dtype="float16")  # Computed in float32, in scratch of twice its size.
        try:
            mx.nd.softmax(x).wait_to_read()
        except mx.MXNetError as error:
            print(error)
        assert mx.nd.exp(x[:1000] * 0).sum().asscalar() == 1000
    """
    assert run_child(code, PLAIT_HOST_MEMORY_LIMIT=100 * 2**20).startswith(
        "[softmax] input (16777216,): out of memory"
    )
