"""The training toolkit beside MXNet 1.9.1: each program here runs under both."""

import textwrap

import numpy as np
import pytest

import plait as mx
from support.peers import run_in_peer

pytestmark = pytest.mark.peers


def run_in_plait(snippet, **inputs):
    scope = {"mx": mx, "np": np, "out": {}, **inputs}
    exec(textwrap.dedent(snippet), scope)
    return scope["out"]


def assert_both_agree(snippet, tolerance):
    ours, theirs = run_in_plait(snippet), run_in_peer("mxnet", snippet)
    assert ours.keys() == theirs.keys()
    for case, expected in theirs.items():
        np.testing.assert_allclose(ours[case], expected, tolerance, tolerance, err_msg=case)


def test_public_names_arguments_and_defaults_are_mxnets():
    modules = ["callback", "init", "io", "lr_scheduler", "metric", "mod", "model", "optimizer"]
    paths = []
    for module in modules:
        for name in getattr(mx, module).__all__:
            public = getattr(getattr(mx, module), name)
            members = vars(public) if not isinstance(public, type) else dir(public)
            paths.append(f"{module}.{name}")
            paths += [f"{module}.{name}.{member}" for member in members if member[0] != "_"]
    snippet = """
        import inspect, operator

        def show(default):
            return default.dumps() if isinstance(default, mx.init.Initializer) else repr(default)

        for path in map(str, paths):
            public = operator.attrgetter(path)(mx)
            arguments = []
            if inspect.isfunction(public) or inspect.isclass(public):
                arguments = inspect.signature(public).parameters.values()
            out[path] = str([
                (a.name, int(a.kind), show(getattr(a.default, "__name__", a.default)))
                for a in arguments
            ])
    """
    theirs = run_in_peer("mxnet", snippet, paths=paths)
    assert run_in_plait(snippet, paths=paths) == {path: str(text) for path, text in theirs.items()}


def test_optimizers_and_schedules_agree_step_for_step():
    snippet = """
        schedules = {
            "none": lambda: None,
            "factor": lambda: mx.lr_scheduler.FactorScheduler(3, 0.5, 0.02, 0.1, 2, 0.01),
            "multi": lambda: mx.lr_scheduler.MultiFactorScheduler([2, 7], 0.3, 0.1),
            "poly": lambda: mx.lr_scheduler.PolyScheduler(9, 0.1, 3, 0.01, 2),
            "cosine": lambda: mx.lr_scheduler.CosineScheduler(9, 0.1, 0.01, 2, 0.05, "constant"),
        }
        settings = [{}, dict(wd=0.2, rescale_grad=0.5, clip_gradient=0.4, begin_num_update=1)]
        names = {0: "fc_weight", 1: "fc_bias"}
        for kind, own in [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {"beta1": 0.8})]:
            for name, schedule in schedules.items():
                for shared in settings:
                    rng = np.random.RandomState(0)
                    optimizer = mx.optimizer.create(
                        kind, learning_rate=0.1, lr_scheduler=schedule(), param_idx2name=names,
                        **own, **shared
                    )
                    optimizer.set_lr_mult({"fc_bias": 2})
                    updater = mx.optimizer.get_updater(optimizer)
                    weights = [mx.nd.array(rng.randn(5)) for _ in names]
                    steps = out[f"{kind} {own} {name} {shared}"] = []
                    for _ in range(12):
                        for index, weight in enumerate(weights):
                            updater(index, mx.nd.array(rng.randn(5)), weight)
                            steps.append(weight.asnumpy())
    """
    assert_both_agree(snippet, tolerance=1e-5)


def test_metrics_agree_batch_for_batch():
    snippet = """
        rng = np.random.RandomState(0)
        metrics = mx.metric.create([
            "acc", "ce", "nll_loss", "mae", "mse", "rmse", "loss",
            mx.metric.TopKAccuracy(3), mx.metric.Perplexity(ignore_label=2),
            lambda label, pred: (pred.max(), len(label)),
        ])
        for size in (7, 3, 16, 5):
            label, pred = rng.randint(6, size=size), rng.dirichlet(np.ones(6), size)
            metrics.update([mx.nd.array(label)], [mx.nd.array(pred)])
            for scope, values in [("local", metrics.get()), ("global", metrics.get_global())]:
                for name, value in zip(*values):
                    out[f"{scope} {name} after the batch of {size}"] = value
            if size == 3:
                metrics.reset_local()
    """
    assert_both_agree(snippet, tolerance=1e-6)


def test_a_seed_gives_the_same_batches():
    snippet = """
        for handle in ("pad", "discard", "roll_over"):
            np.random.seed(0)
            batches = mx.io.NDArrayIter(np.arange(11), None, 4, True, handle)
            out[handle] = []
            for _ in range(5):
                out[handle] += [[*batch.data[0].asnumpy(), batch.pad] for batch in batches]
                batches.reset()
    """
    assert_both_agree(snippet, tolerance=0)


def test_fit_ends_at_the_same_parameters():
    snippet = """
        rng = np.random.RandomState(0)
        x = mx.sym.Convolution(mx.sym.Variable("data"), kernel=(3, 3), num_filter=4, name="conv")
        x = mx.sym.Activation(mx.sym.BatchNorm(x, fix_gamma=False, name="norm"), act_type="tanh")
        weight = mx.sym.Variable("fc_weight", lr_mult=0.5)
        x = mx.sym.FullyConnected(x, weight, num_hidden=3, name="fc")
        module = mx.mod.Module(mx.sym.SoftmaxOutput(x, name="softmax"))
        batches = mx.io.NDArrayIter(rng.randn(22, 2, 6, 6), rng.randint(3, size=22), 8)
        first = {"conv_weight": rng.randn(4, 2, 3, 3), "fc_weight": rng.randn(3, 64) / 8}
        module.fit(
            batches,
            arg_params={name: mx.nd.array(value) for name, value in first.items()},
            allow_missing=True,
            optimizer_params={"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01},
            num_epoch=3,
        )
        for params in module.get_params():
            out.update({name: value.asnumpy() for name, value in params.items()})
        out["score"] = module.score(batches, "ce")[0][1]
    """
    assert_both_agree(snippet, tolerance=1e-4)
