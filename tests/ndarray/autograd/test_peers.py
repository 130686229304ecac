"""Programs that use autograd give the same under MXNet."""

import inspect
import textwrap

import numpy as np
import pytest

import plait as mx
from support.peers import run_in_peer

pytestmark = pytest.mark.peers

PRELUDE = """
from {package} import autograd, nd
rng = np.random.RandomState(0)
x, w, c = (nd.array(rng.uniform(-1, 1, (4, 4))) for _ in range(3))
x.attach_grad()
w.attach_grad("add")
results = []
"""

# Each is judged by the gradients of `x` and `w`, and by what it puts in `results`.
PROGRAMS = {
    "training": """
        for _ in range(5):
            with autograd.record():
                hidden = nd.FullyConnected(c, x, num_hidden=4, no_bias=True).tanh()
                loss = (nd.log_softmax(nd.dot(hidden, w)) * c).mean()
            loss.backward()
            x -= x.grad * 0.5
        results = [x, loss]
    """,
    "heads": """
        with autograd.record():
            y = x * w
            z = y.exp()
        autograd.backward([y, z], [c, None], retain_graph=True)
        z.backward(c)
    """,
    "views and copies": """
        with autograd.record():
            moved = x[1:3].reshape((4, 2)).as_in_context(mx.cpu(1)).astype("float64")
            c[:] = w * x[0]
            y = moved.square().sum().copyto(mx.cpu()).astype("float32") + c[2].sum()
        y.backward()
    """,
    "out": """
        with autograd.record():
            nd.elemwise_mul(x, w, out=c)
            y = c * c.detach()
        y.backward()
    """,
    "a state that is carried over": """
        for _ in range(3):
            with autograd.record():
                c = nd.dot(c, w) + x
            c.backward()
    """,
    "a new leaf in the middle": """
        with autograd.record():
            y = x * 2
            y.attach_grad()
            z = y * w
        z.backward()
        results = [y.grad]
    """,
    "second order": """
        with autograd.record():
            y = nd.sigmoid(x)
            results = autograd.grad(y, [x], c, create_graph=True)
        results[0].backward()
    """,
    "batch norm": """
        for training in (True, False):
            with autograd.record(training):
                y = nd.BatchNorm(x, w[0], w[1], nd.zeros(4), nd.ones(4), fix_gamma=False) * c
            y.backward(train_mode=training)
            results.append(x.grad.copy())
    """,
    "function": """
        class Rounded(autograd.Function):
            def forward(self, a, b):
                self.save_for_backward(b)
                return nd.sign(a), b * 2

            def backward(self, da, db):
                return da * self.saved_tensors[0], db + 1

        with autograd.record():
            y = Rounded()(x * 3, w * 2)[0] * c
        y.backward()
    """,
}


def run_all(package):
    """The code that fills `out`, under either package."""
    ending = (
        "out.update({{f'{name} {{i}}': a for i, a in enumerate([x.grad, w.grad, *results])}})\n"
    )
    return "".join(
        PRELUDE.format(package=package) + textwrap.dedent(code) + ending.format(name=name)
        for name, code in PROGRAMS.items()
    )


def test_programs_give_the_same_gradients():
    expected, actual = run_in_peer("mxnet", run_all("mxnet")), {}
    exec(run_all("plait"), {"mx": mx, "np": np, "out": actual})
    assert actual.keys() == expected.keys()
    for name, array in actual.items():
        np.testing.assert_allclose(array.asnumpy(), expected[name], 1e-4, 1e-5, err_msg=name)


def parameters(mx):
    """Those of every public function and method that belongs to autograd."""
    import inspect

    functions = {
        name: value
        for name, value in vars(mx.autograd).items()
        if name[0] != "_" and getattr(value, "__module__", "") == mx.autograd.__name__
    }
    for name in ("save_for_backward", "forward", "backward", "__call__"):
        functions["Function." + name] = getattr(mx.autograd.Function, name)
    for name in ("attach_grad", "backward", "detach"):
        functions["NDArray." + name] = getattr(mx.nd.NDArray, name)
    return {
        name: repr([(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()])
        for name, f in functions.items()
    }


def test_names_and_signatures():
    theirs = run_in_peer("mxnet", inspect.getsource(parameters) + "out.update(parameters(mx))")
    assert parameters(mx) == {name: str(text) for name, text in theirs.items()}
