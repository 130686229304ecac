"""Programs that run under both MXNet and Plait. scripts/record_toolkit.py keeps MXNet's results."""

from pathlib import Path

RECORDING = Path(__file__).with_name("toolkit_outputs.npz")

# Each result is the weights after every step, and then the states as the updater lays them out.
OPTIMIZERS = """
    def layout(state):
        if isinstance(state, tuple):
            return [len(state), *(number for part in state for number in layout(part))]
        return [-1] if state is None else state.asnumpy().ravel().tolist()

    momentum = dict(momentum=0.9)
    warm = dict(momentum=0.5, batch_scale=2, warmup_epochs=2, updates_per_epoch=3)
    variants = [
        *((name, {}) for name in "sgd ccsgd nag signum ftml lars lbsgd lamb dcasgd adam".split()),
        *((name, {}) for name in "adagrad rmsprop adadelta ftrl adamax nadam test".split()),
        ("groupadagrad", dict(wd=0, eps=0.1)),
        ("sgd", momentum),
        ("nag", momentum),
        ("signum", dict(momentum=0)),
        ("signum", dict(momentum=0.5, wd_lh=0.3)),
        ("ftml", dict(beta1=0.5, beta2=0.8, epsilon=0.1)),
        ("lars", dict(momentum, eta=0.5, eps=0.1)),
        ("lars", dict(momentum, eta=0.5, momentum_correction=False)),
        *(("lbsgd", dict(warm, warmup_strategy=s)) for s in ["linear", "power2", "sqrt", "lars"]),
        ("lbsgd", dict(warm, begin_epoch=1)),
        ("lamb", dict(beta1=0.5, beta2=0.8, epsilon=0.1, lower_bound=2, upper_bound=2.2)),
        ("lamb", dict(bias_correction=False)),
        ("dcasgd", dict(lamda=2)),
        ("adam", dict(beta1=0.5, beta2=0.8, epsilon=0.1)),
        ("adagrad", dict(eps=0.1)),
        ("rmsprop", dict(gamma1=0.5, epsilon=0.1, clip_weights=1)),
        ("rmsprop", dict(centered=True, gamma2=0.5)),
        ("adadelta", dict(rho=0.5, epsilon=0.1)),
        ("ftrl", dict(lamda1=0.5, beta=2)),
        ("adamax", dict(beta1=0.5, beta2=0.8)),
        ("nadam", dict(beta1=0.5, beta2=0.8, epsilon=0.1, schedule_decay=0.5)),
    ]
    names = {0: "fc_weight", 1: "norm_gamma", 2: "fc_bias"}
    for name, own in variants:
        for is_busy in (False, True):
            shared = {}
            if is_busy:
                shared = dict(
                    learning_rate=0.1, wd=0.2, rescale_grad=0.5, clip_gradient=0.4,
                    lr_scheduler=mx.lr_scheduler.FactorScheduler(3, 0.5, base_lr=0.2),
                    begin_num_update=2, sym=mx.sym.var("fc_weight", lr_mult=0.5, wd_mult=2),
                )
            optimizer = mx.optimizer.create(name, param_idx2name=names, **{**shared, **own})
            optimizer.set_lr_mult({"fc_bias": 2})
            updater = mx.optimizer.get_updater(optimizer)
            rng = np.random.RandomState(0)
            weights = [mx.nd.array(rng.randn(2, 2)) for _ in names]
            steps = out[f"{name} {own} {is_busy}"] = []
            for _ in range(8):
                for index, weight in enumerate(weights):
                    updater(index, mx.nd.array(rng.randn(2, 2)), weight)
                    steps += layout(weight)
            steps += layout(updater.states[0])

        optimizer = mx.optimizer.create(name, multi_precision=True, **own)
        state = optimizer.create_state_multi_precision(0, mx.nd.ones((1, 2), dtype="float16") * 7)
        out[f"{name} {own} multi_precision"] = layout(state)
"""

SCHEDULES = """
    kinds = mx.lr_scheduler
    for place, schedule in enumerate([
        kinds.FactorScheduler(3, 0.5, 0.02, 0.1, 2, 0.01),
        kinds.FactorScheduler(1, 0.9, warmup_steps=5, warmup_mode="constant"),
        kinds.MultiFactorScheduler([2, 7], 0.3, 0.1),
        kinds.MultiFactorScheduler([1, 2, 9], 0.3, 0.1, 4, 0.05),
        kinds.PolyScheduler(9, 0.1, 3, 0.01, 2),
        kinds.CosineScheduler(9, 0.1, 0.01, 2, 0.05, "constant"),
    ]):
        out[str(place)] = [schedule(update) for update in [*range(12), 12, 20]]
"""

METRICS = """
    def scores(size, classes):
        return rng.randint(classes, size=size), rng.dirichlet(np.ones(classes), size)

    def values(size, _):
        label = rng.randn(size, 3) + 5
        return label, label + rng.randn(size, 3)

    def classes(size, count):
        return rng.randint(count, size=size), rng.randint(count, size=size)

    def maps(size, count):
        return rng.randint(count, size=(size, 4)), rng.rand(size, count, 4)

    kinds = mx.metric
    for place, (metric, draw, count) in enumerate([
        *((name, scores, 6) for name in "acc ce nll_loss pcc mae mse rmse loss".split()),
        *((name, values, 0) for name in "mae mse rmse pearsonr torch caffe".split()),
        *((name, classes, 4) for name in ["acc", "pcc"]),
        *((k(average=a), scores, 2) for k in (kinds.F1, kinds.MCC) for a in ("macro", "micro")),
        ("acc", maps, 3),
        (kinds.TopKAccuracy(3), scores, 6),
        (kinds.Perplexity(ignore_label=2), scores, 6),
        (kinds.Perplexity(None), scores, 3),
        (kinds.np(lambda label, pred: (pred.max(), len(label))), scores, 6),
    ]):
        rng, metric = np.random.RandomState(place), kinds.create(metric)
        steps = out[f"{place} {metric.name}"] = []
        for size in (7, 4, 16, 2, 5, 9):
            pairs = [draw(size, count) for _ in range(1 + (size == 16))]
            metric.update(*([mx.nd.array(x) for x in arrays] for arrays in zip(*pairs)))
            if size != 4:
                steps += [metric.get()[1], metric.get_global()[1]]
                steps += [metric.sum_metric, metric.num_inst]
                steps += [metric.global_sum_metric, metric.global_num_inst]
            if size == 4:
                metric.reset_local()
            if size == 5:
                metric.reset()

    rng, metric = np.random.RandomState(0), kinds.PearsonCorrelation(average="micro")
    steps = out["pooled pearsonr"] = []
    for size in (7, 4, 16):
        metric.update(*([mx.nd.array(x)] for x in values(size, 0)))
        steps.append(metric.get()[1])
"""

PROGRAMS = {"optimizers": OPTIMIZERS, "schedules": SCHEDULES, "metrics": METRICS}
