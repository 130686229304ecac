"""The kinds of module beside MXNet 1.9.1: each program here runs under both, step for step."""

import textwrap

import numpy as np
import pytest

from support.peers import run_in_peer, run_in_plait

pytestmark = pytest.mark.peers

PRELUDE = """
    rng = np.random.RandomState(0)
    x, y = rng.normal(size=(24, 4)), rng.randint(3, size=24)
    data, cpus = mx.sym.var("data"), [mx.cpu(0), mx.cpu(1)]
    settings = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.05}

    def dense(x, size, name):
        return mx.sym.FullyConnected(x, num_hidden=size, name=name)

    def start(module, batches, **options):
        module.bind(batches.provide_data, batches.provide_label, **options)
        module.init_params(mx.init.One())
        weights, states = module.get_params()
        weights = {n: mx.nd.array(rng.normal(0, 0.5, weights[n].shape)) for n in sorted(weights)}
        module.set_params(weights, states)

    def follow(case, module, batches, metric="acc", **options):
        def record(param):
            step = f"{case} {param.epoch} {param.nbatch}"
            out[f"{step} metric"] = param.eval_metric.get()[1]
            for i, output in enumerate(module.get_outputs()):
                out[f"{step} output {i}"] = output.asnumpy()
            if module.inputs_need_grad:
                out[f"{step} gradient"] = module.get_input_grads()[0].asnumpy()

        options.setdefault("optimizer_params", settings)
        module.fit(batches, None, metric, batch_end_callback=record, num_epoch=2, **options)
        for group in module.get_params():
            out.update({f"{case} {name}": array.asnumpy() for name, array in group.items()})

    class Buckets(mx.io.DataIter):
        def __init__(self, layout):
            self.batches = []
            for length in 3, 5, 2, 3:
                shape = (4, length) if layout == "NT" else (length, 4)
                words, labels = (mx.nd.array(rng.randint(6, size=shape)) for _ in "ab")
                descs = [[mx.io.DataDesc(n, shape, layout=layout)] for n in ("data", "label")]
                self.batches.append(mx.io.DataBatch([words], [labels], 0, None, length, *descs))
                if length == 5:
                    self.provide_data, self.provide_label = descs
            self.reset()

        def reset(self):
            self.rest = iter(self.batches)

        def next(self):
            return next(self.rest)

    def language_model(layout):
        cell = mx.rnn.GRUCell(4)

        def sym_gen(length):
            words = mx.sym.Embedding(data, input_dim=6, output_dim=3, name="table")
            states, _ = cell.unroll(length, words, layout=layout + "C", merge_outputs=True)
            scores = dense(states.reshape((-1, 4)), 6, "fc")
            net = mx.sym.SoftmaxOutput(scores, mx.sym.var("label").reshape((-1,)))
            return net, ["data"], ["label"]

        return sym_gen
"""


def program(snippet):
    return textwrap.dedent(PRELUDE) + textwrap.dedent(snippet)


def assert_agree(ours, theirs):
    assert ours.keys() == theirs.keys()
    for case, expected in theirs.items():
        np.testing.assert_allclose(ours[case], expected, 1e-4, 1e-4, err_msg=case)


PROGRAMS = {
    "contexts": """
        hidden = mx.sym.tanh(mx.sym.BatchNorm(dense(data, 5, "a"), fix_gamma=False, name="bn"))
        net = mx.sym.SoftmaxOutput(dense(hidden, 3, "b"), name="softmax")
        for optimizer, own in ("sgd", settings), ("adam", {"learning_rate": 0.05}):
            module = mx.mod.Module(
                net, context=cpus, work_load_list=[1, 2], fixed_param_names=["a_bias"]
            )
            batches = mx.io.NDArrayIter(x, y, 12)
            start(module, batches, inputs_need_grad=True)
            follow(optimizer, module, batches, optimizer=optimizer, optimizer_params=own)
            out[f"{optimizer} predicted"] = module.predict(mx.io.NDArrayIter(x, y, 9)).asnumpy()
    """,
    "states": """
        hidden = mx.sym.tanh(dense(data, 5, "a") + mx.sym.var("h"))
        loss = mx.sym.SoftmaxOutput(dense(hidden, 3, "b"), name="softmax")
        net = mx.sym.Group([loss, mx.sym.BlockGrad(hidden)])
        module = mx.mod.Module(net, state_names=["h"], context=cpus)
        start(module, batches := mx.io.NDArrayIter(x, y, 6))
        module.init_optimizer(optimizer_params=settings)
        module.set_states(value=1)
        for i, batch in enumerate(batches):
            module.forward_backward(batch)
            module.update()
            module.set_states(module.get_outputs(merge_multi_context=False)[1:])
            out[str(i)] = [part.asnumpy() for part in module.get_states(False)[0]]
    """,
    "buckets": """
        for layout in "NT", "TN":
            module = mx.mod.BucketingModule(language_model(layout), 5, context=cpus)
            start(module, batches := Buckets(layout))
            follow(layout, module, batches, mx.metric.Perplexity(None))
    """,
    "chains": """
        def gradient(scores, labels):
            return scores.softmax() - labels.one_hot(3)

        for case, last in [
            ("graph", mx.mod.Module(mx.sym.SoftmaxOutput(data, name="softmax"))),
            ("python", mx.mod.PythonLossModule(grad_func=gradient)),
        ]:
            module = mx.mod.SequentialModule()
            module.add(mx.mod.Module(dense(data, 5, "a").tanh(), label_names=None, context=cpus))
            module.add(mx.mod.Module(dense(data, 3, "b"), label_names=None), auto_wiring=True)
            module.add(last, take_labels=True, auto_wiring=True)
            start(module, batches := mx.io.NDArrayIter(x, y, 8))
            follow(case, module, batches)
    """,
    "FeedForward": """
        net = mx.sym.SoftmaxOutput(dense(data, 3, "a"), name="softmax")
        model = mx.model.FeedForward(net, cpus, 3, 5, initializer=mx.init.One(), **settings)
        model.fit(mx.io.NDArrayIter(x, y, 6))
        model.numpy_batch_size = 5
        out["predicted"] = model.predict(x)
        out["score"] = model.score(mx.io.NDArrayIter(x, y, 6))
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_both_agree(name):
    code = program(PROGRAMS[name])
    assert_agree(run_in_plait(code), run_in_peer("mxnet", code))


def test_checkpoints_of_buckets_pass_both_ways(tmp_path):
    save = """
        module = mx.mod.BucketingModule(language_model("NT"), 5)
        start(module, batches := Buckets("NT"))
        out["predicted"] = module.predict(batches).asnumpy()
        module.save_checkpoint(str(prefix), 1)
    """
    load = """
        module = mx.mod.BucketingModule.load(str(prefix), 1, language_model("NT"), 5)
        batches = Buckets("NT")
        module.bind(batches.provide_data, batches.provide_label, for_training=False)
        out["predicted"] = module.predict(batches).asnumpy()
    """
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    saved = run_in_plait(program(save), prefix=ours)
    assert_agree(saved, run_in_peer("mxnet", program(load), prefix=ours))
    saved = run_in_peer("mxnet", program(save), prefix=theirs)
    assert_agree(run_in_plait(program(load), prefix=theirs), saved)
