"""A seed fixes every bit, whatever runs the tasks."""

import time

from numpy.testing import assert_array_equal

import plait as mx
from plait import nd
from support.child import run_child
from support.programs import CONVNET


def test_training_with_dropout_is_bit_identical_across_workers_and_engines():
    code = """
        import hashlib
        mx.random.seed(int(os.environ["SEED"]))
        model = convnet(16, 20)
        for _ in range(20):
            train_step(model, data=mx.nd.random.normal(shape=(16, 3, 20, 20)))
        state = [array.asnumpy() for array in model.arg_arrays + model.aux_arrays + model.outputs]
        assert all(np.isfinite(array).all() for array in state)
        print(hashlib.sha256(b"".join(array.tobytes() for array in state)).hexdigest())
    """
    serial = run_child(CONVNET, code, SEED=7, MXNET_ENGINE_TYPE="NaiveEngine", PLAIT_NUM_THREADS=1)
    for threads in (1, 2, 8, 32):
        assert run_child(CONVNET, code, SEED=7, PLAIT_NUM_THREADS=threads) == serial
    assert run_child(CONVNET, code, SEED=8) != serial


def test_dropout_inside_a_recurrent_layer_follows_the_seed_and_draws_nothing_in_inference():
    code = """
        import hashlib
        net = mx.sym.RNN(mx.sym.var("x"), mode="lstm", state_size=64, num_layers=3, p=0.3)
        executor = net.simple_bind(mx.cpu(), x=(8, 24, 16))
        for array in executor.arg_arrays:
            array[:] = np.random.default_rng(0).uniform(-0.2, 0.2, array.shape)

        def digest(seed, inference_passes):
            mx.random.seed(seed)
            for _ in range(inference_passes):
                executor.forward(is_train=False)
            executor.backward(executor.forward(is_train=True))
            arrays = executor.outputs + executor.grad_arrays
            return hashlib.sha256(b"".join(x.asnumpy().tobytes() for x in arrays)).hexdigest()

        assert digest(7, 0) == digest(7, 2) != digest(8, 0)
        print(digest(7, 0))
    """
    assert len({run_child(code, PLAIT_NUM_THREADS=threads) for threads in (1, 2, 8)}) == 1


def test_seeding_again_replays_and_dropout_in_inference_draws_nothing():
    executor = mx.sym.Dropout(mx.sym.var("x")).bind(mx.cpu(), [nd.ones(1000)])

    def draws(inference_passes):
        mx.random.seed(3)
        for _ in range(inference_passes):
            executor.forward(is_train=False)
        return [executor.forward(is_train=True)[0].asnumpy() for _ in range(2)]

    first = draws(0)
    assert (first[0] != first[1]).any()
    assert_array_equal(draws(5), first)


def test_draws_inside_python_tasks_do_not_depend_on_when_they_run():
    def draws(delay):
        def fill(array):
            time.sleep(delay)
            nd.random.uniform(out=array)

        mx.random.seed(2)
        inside = nd.zeros(4), nd.zeros(4)
        mx.engine.push(fill, writes=inside[:1])
        mx.engine.push(fill, writes=inside[1:])
        time.sleep(0.05 - delay)
        outside = nd.random.uniform(shape=4)
        return [array.asnumpy() for array in (*inside, outside)]

    early = draws(0)
    assert len({array.tobytes() for array in early}) == 3
    assert_array_equal(draws(0.05), early)


def test_forked_workers_draw_streams_of_their_own_that_follow_from_the_seed():
    code = """
        mx.random.seed(5)
        for worker_of_an_epoch in range(6):
            if os.fork() == 0:
                print(mx.nd.random.randint(0, 2**31 - 1).asscalar(), flush=True)
                os._exit(0)
            os.wait()
        print(mx.nd.random.randint(0, 2**31 - 1).asscalar())
    """
    draws = run_child(code).split()
    assert len(set(draws)) == 7
    assert run_child(code).split() == draws
