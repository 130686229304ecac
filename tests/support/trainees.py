"""Tiny training jobs that run alike under Plait and MXNet, to pass optimizer states between them.

`scripts/record_states.py` runs this file's text under MXNet, so it imports neither.
"""

import numpy as np

STEPS = 4
MOMENTUM = {"momentum": 0.8, "learning_rate": 0.1}
FACTOR = ("FactorScheduler", {"step": 3, "factor": 0.5, "base_lr": 0.1})
MULTI_FACTOR = ("MultiFactorScheduler", {"step": [2, 6], "factor": 0.5, "base_lr": 0.1})
COSINE = ("CosineScheduler", {"max_update": 9, "base_lr": 0.1, "warmup_steps": 2})

#: The holder of the states, the optimizer, its settings, and what else is special.
CASES = {
    "sgd": ("store", "sgd", MOMENTUM, {}),
    "no state": ("store", "sgd", {}, {}),
    "sgd float16": ("store", "sgd", MOMENTUM | {"multi_precision": True}, {"dtype": "float16"}),
    "adam float16": ("store", "adam", {"multi_precision": True}, {"dtype": "float16"}),
    "adam sparse": ("store", "adam", {"learning_rate": 0.1}, {"stype": "row_sparse"}),
    "dumped sgd": ("store", "sgd", MOMENTUM | {"wd": np.float32(0.25)}, {"schedule": FACTOR}),
    "dumped adam": ("store", "adam", {"beta1": 0.5}, {"schedule": MULTI_FACTOR}),
    "dumped nadam": ("store", "nadam", {"beta2": 0.5}, {"schedule": COSINE}),
    "dumped rmsprop": ("store", "rmsprop", {"centered": True, "learning_rate": 0.1}, {}),
    "module": ("module", "adam", {"learning_rate": 0.1}, {}),
    "module by name": ("module", "sgd", MOMENTUM, {"contexts": 2}),
    "module by context": ("module", "sgd", MOMENTUM, {"contexts": 2}),
}


def values(seed, *shape):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


class Store:
    def __init__(self, mx, optimizer, settings, weights=None, dtype="float32", stype="default"):
        self.mx, self.dtype, self.stype = mx, dtype, stype
        self.store = mx.kv.create("local")
        self.store.init(3, self._array(values(0, 3, 2) if weights is None else weights[0]))
        self.store.set_optimizer(mx.optimizer.create(optimizer, **settings))
        self.save, self.load = self.store.save_optimizer_states, self.store.load_optimizer_states

    def _array(self, x):
        return self.mx.nd.array(x, dtype=self.dtype).tostype(self.stype)

    def step(self, t):
        self.store.push(3, self._array(values(t + 1, 3, 2) * [[1], [t % 2], [t // STEPS]]))

    def weights(self):
        out = self._array(np.zeros((3, 2)))
        self.store.pull(3, out, ignore_sparse=False)
        return [out.asnumpy()]


class Module:
    def __init__(self, mx, optimizer, settings, weights=None, contexts=1):
        self.mx = mx
        scores = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="fc")
        network = mx.sym.SoftmaxOutput(scores, name="softmax")
        self.module = module = mx.mod.Module(network, context=[mx.cpu(i) for i in range(contexts)])
        module.bind([("data", (4, 3))], [("softmax_label", (4,))])
        weight, bias = map(mx.nd.array, weights or (values(0, 2, 3), values(1, 2)))
        module.set_params({"fc_weight": weight, "fc_bias": bias}, {})
        module.init_optimizer("local", optimizer, settings)
        self.save, self.load = module.save_optimizer_states, module.load_optimizer_states

    def step(self, t):
        data, label = map(self.mx.nd.array, (values(t, 4, 3), [0, 1, 1, t % 2]))
        self.module.forward_backward(self.mx.io.DataBatch([data], [label]))
        self.module.update()

    def weights(self):
        return [self.module.get_params()[0][name].asnumpy() for name in ("fc_weight", "fc_bias")]


def trainee(mx, holder, optimizer, settings, special, weights=None):
    special = dict(special)
    if schedule := special.pop("schedule", None):
        settings = settings | {"lr_scheduler": getattr(mx.lr_scheduler, schedule[0])(**schedule[1])}
        settings["learning_rate"] = schedule[1]["base_lr"]
    return {"store": Store, "module": Module}[holder](mx, optimizer, settings, weights, **special)


def record(mx, name, path):
    """The file saved after `STEPS` steps, the weights then, and those after as many again."""
    job = trainee(mx, *CASES[name])
    for t in range(STEPS):
        job.step(t)
    before = job.weights()
    job.save(path, True) if name.startswith("dumped") else job.save(path)
    for t in range(STEPS, 2 * STEPS):
        job.step(t)
    with open(path, "rb") as file:
        return file.read(), before, job.weights()
