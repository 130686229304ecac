"""Exit, fork and Ctrl-C."""

import os
import signal
import subprocess
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.child import child_command, run_child
from support.programs import CONVNET, LONG_QUEUE, SQUARE

ENGINES = ["ThreadedEngine", "NaiveEngine"]

LEFT_PENDING = [
    "long_queue()",
    "x = mx.nd.ones(1)\nfor _ in range(1000): x = square(x)",
    "mx.engine.push(lambda: [time.sleep(0.001) for _ in range(10**6)]); time.sleep(0.005)",
    "threading.Thread(target=long_queue().asnumpy, daemon=True).start(); time.sleep(0.005)",
    """
    def churn():
        while True:
            try:
                square(mx.nd.ones(1)).asnumpy()
            except mx.MXNetError as error:
                assert "exiting" in str(error)
    threading.Thread(target=churn, daemon=True).start()
    time.sleep(0.02)
    """,
]


@pytest.mark.alone
def test_exit_with_work_pending_is_prompt_and_clean_200_times():
    def leave(attempt):
        run_child(LONG_QUEUE, SQUARE, LEFT_PENDING[attempt % len(LEFT_PENDING)], timeout=15)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(leave, range(200)))


def test_plait_works_in_an_atexit_function_that_was_registered_before_it():
    code = """
        import atexit
        atexit.register(lambda: print(square(mx.nd.full(1, 3)).asscalar()))
    """
    command = child_command(SQUARE)
    command[-1] = textwrap.dedent(code) + command[-1]
    assert subprocess.check_output(command, text=True, timeout=60) == "9.0\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_forked_child_computes_and_the_parent_carries_on(engine):
    code = """
        model = convnet()
        expected = model.forward()[0].asnumpy()
        for attempt in range(25):
            model.forward()
            pending = square(mx.nd.full(1, attempt))
            child = os.fork()
            assert (model.outputs[0].asnumpy() == expected).all()
            assert (model.forward()[0].asnumpy() == expected).all()
            assert square(pending).asscalar() == attempt**4
            if child == 0:
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    """
    run_child(CONVNET, SQUARE, code, MXNET_ENGINE_TYPE=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_threads_that_compute_and_start_processes_never_hang(engine):
    code = """
        import subprocess
        from concurrent.futures import ThreadPoolExecutor

        def work(thread):
            x = mx.nd.ones((200, 200))
            for _ in range(15):
                y, nine = mx.nd.dot(x, x), square(mx.nd.full(1, 3))
                subprocess.run(["true"], check=True)
                subprocess.run(["true"], check=True, preexec_fn=lambda: None)  # This one forks.
                child = os.fork()
                right = (y + mx.nd.dot(x, x)).max().asscalar() == 400 and nine.asscalar() == 9
                if child == 0:
                    os._exit(0 if right else 1)
                assert right and os.waitpid(child, 0)[1] == 0

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    """
    run_child(SQUARE, code, MXNET_ENGINE_TYPE=engine)


def test_a_fork_waits_for_tasks_before_a_later_module_takes_its_lock():
    code = """
        import threading, time
        lock = threading.Lock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        sys.modules["locks_at_fork"] = sys  # As if a module that did so had just been imported.
        done = []

        def task(_):
            time.sleep(0.2)
            done.append(lock.acquire(timeout=5))
            lock.release()

        mx.engine.push(task, writes=[mx.nd.zeros(1)])
        if (child := os.fork()) == 0:
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0 and done == [True]
    """
    run_child(code)


@pytest.mark.parametrize("handler", ["mx.nd.waitall()", "w.__iadd__(0).asnumpy()"])
def test_a_signal_handler_may_wait_while_the_program_waits(handler):
    code = f"""
        import signal
        w = mx.nd.zeros(3)
        mx.engine.push(lambda w: (time.sleep(0.5), w.__iadd__(1)), writes=[w])
        signal.signal(signal.SIGALRM, lambda *_: ({handler}, print("handled")))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        print(w.asnumpy())
    """
    assert run_child(code, timeout=20) == "handled\n[1. 1. 1.]"


@pytest.mark.alone
@pytest.mark.parametrize(
    "wait", ["result.asnumpy()", "mx.nd.waitall()", "[result[0, 0] + 1 for _ in range(10**6)]"]
)
def test_ctrl_c_ends_a_wait_within_a_second_and_the_engine_goes_on(wait, monkeypatch):
    monkeypatch.setenv("PLAIT_NUM_THREADS", "2")  # A single thread would finish the queue first.
    code = f"""
        import multiprocessing, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.
        forking = multiprocessing.get_context("fork")
        loader = forking.Process(target=time.sleep, args=(60,), daemon=True)
        loader.start()
        result = long_queue()
        try:
            print(loader.pid, flush=True)
            {wait}
        except KeyboardInterrupt:
            print(time.monotonic(), flush=True)
        print((mx.nd.ones(10**5) * 2).sum().asscalar())
    """
    with subprocess.Popen(
        child_command(LONG_QUEUE, code), stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            loader = int(child.stdout.readline())
            time.sleep(0.3)
            sent = time.monotonic()
            child.send_signal(signal.SIGINT)
            caught, total = child.communicate(timeout=15)[0].split()
        finally:
            child.kill()
    assert float(caught) - sent < 1
    assert (total, child.returncode) == ("200000.0", 0)
    assert not os.path.exists(f"/proc/{loader}")
