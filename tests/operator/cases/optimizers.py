import dataclasses

import numpy as np

from support.operator_cases import Case, Uniform, Whole, Wide


def clip(x, bound):
    return x if bound < 0 else np.clip(x, -bound, bound)


def scaled(grad, decay=0, *, rescale_grad=1, clip_gradient=-1):
    return clip(grad * rescale_grad + decay, clip_gradient)


def moved(mean, x, kept):
    return kept * mean + (1 - kept) * x


# Each rule gives its result, then the new states.


def sgd(weight, grad, *, lr, wd=0, **more):
    return [weight - lr * (scaled(grad, **more) + wd * weight)]


def sgd_mom(weight, grad, mom, *, momentum=0, **rates):
    mom = momentum * mom + sgd(weight, grad, **rates)[0] - weight
    return [weight + mom, mom]


def nag_mom(weight, grad, mom, *, momentum=0, **rates):
    _, mom = sgd_mom(weight, grad, mom, momentum=momentum, **rates)
    return [sgd(weight, grad, **rates)[0] + momentum * mom, mom]


def late_nag_mom(weight, grad, mom, **rates):
    after, _ = nag_mom(weight, grad, mom, **rates)
    return [after, sgd_mom(after, grad, mom, **rates)[1]]


def lars_rate(weight, grad, *, lr, eta, epsilon=0, wd=0, rescale_grad=1, **_):
    w, g = np.linalg.norm(weight), np.linalg.norm(grad * rescale_grad)
    return lr * eta * w / (g + wd * w + epsilon) if w and g else lr


def lars_mom(weight, grad, mom, *, eta, epsilon=0, whole=None, **more):
    rate = lars_rate(weight if whole is None else whole, grad, eta=eta, epsilon=epsilon, **more)
    return sgd_mom(weight, grad, mom, **more | {"lr": rate})


def lars(weight, grad, **more):
    return lars_mom(weight, grad, 0, **more)[:1]


def dcasgd_mom(weight, grad, mom, previous, *, lr, momentum=0, lamda=0.04, wd=0, **more):
    g = scaled(grad, **more)
    mom = momentum * mom - lr * (g + wd * weight + lamda * g * g * (weight - previous))
    return [weight + mom, mom, weight]


def dcasgd(weight, grad, previous, **more):
    return dcasgd_mom(weight, grad, 0, previous, **more)[::2]


def signsgd(weight, grad, *, lr, wd=0, **_):
    return [(1 - lr * wd) * weight - lr * np.sign(grad)]


def signum(weight, grad, mom, *, lr, momentum=0, wd=0, wd_lh=0, **more):
    mom = moved(mom, -scaled(grad, **more) - wd * weight, momentum)
    return [(1 - lr * wd_lh) * weight + lr * np.sign(mom), mom]


def adagrad(weight, grad, history, *, lr, epsilon=1e-7, wd=0, **more):
    g = scaled(grad, **more)
    history = history + g * g
    return [weight - lr * (g / np.sqrt(history + epsilon) + wd * weight), history]


def adadelta(weight, grad, var, acc, *, rho=0.9, epsilon=1e-5, wd=0, **more):
    g = scaled(grad, **more)
    var = moved(var, g * g, rho)
    delta = np.sqrt(acc + epsilon) / np.sqrt(var + epsilon) * g
    return [(1 - wd) * weight - delta, var, moved(acc, delta * delta, rho)]


def rmsprop(weight, grad, n, *, lr, gamma1=0.95, epsilon=1e-8, wd=0, clip_weights=-1, **more):
    g = scaled(grad, wd * weight, **more)
    n = moved(n, g * g, gamma1)
    return [clip(weight - lr * g / np.sqrt(n + epsilon), clip_weights), n]


def rmspropalex(
    weight,
    grad,
    n,
    mean,
    delta,
    *,
    lr,
    gamma1=0.95,
    gamma2=0.9,
    epsilon=1e-8,
    wd=0,
    clip_weights=-1,
    **more,
):
    g = scaled(grad, wd * weight, **more)
    n, mean = moved(n, g * g, gamma1), moved(mean, g, gamma1)
    delta = gamma2 * delta - lr * g / np.sqrt(n - mean * mean + epsilon)
    return [clip(weight + delta, clip_weights), n, mean, delta]


def ftrl(weight, grad, z, n, *, lr, lamda1=0.01, beta=1, wd=0, **more):
    g = scaled(grad, **more)
    z = z + g - (np.sqrt(n + g * g) - np.sqrt(n)) * weight / lr
    n = n + g * g
    shrunk = np.sign(z) * np.maximum(np.abs(z) - lamda1, 0)
    return [-shrunk / ((beta + np.sqrt(n)) / lr + wd), z, n]


def ftml(
    weight,
    grad,
    d,
    v,
    z,
    *,
    lr,
    t,
    beta1=0.6,
    beta2=0.999,
    epsilon=1e-8,
    wd=0,
    clip_grad=-1,
    **more,
):
    g = scaled(grad, wd * weight, clip_gradient=clip_grad, **more)
    v = moved(v, g * g, beta2)
    new_d = (1 - beta1**t) / lr * (np.sqrt(v / (1 - beta2**t)) + epsilon)
    z = moved(z, g, beta1) - (new_d - beta1 * d) * weight
    return [-z / new_d, new_d, v, z]


def adam(weight, grad, mean, var, *, lr, beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, **more):
    g = scaled(grad, wd * weight, **more)
    mean, var = moved(mean, g, beta1), moved(var, g * g, beta2)
    return [weight - lr * mean / (np.sqrt(var) + epsilon), mean, var]


def adamax(weight, grad, mean, peak, *, lr, beta1=0.9, beta2=0.999, wd=0, **more):
    g = scaled(grad, wd * weight, **more)
    mean, peak = moved(mean, g, beta1), np.maximum(beta2 * peak, np.abs(g))
    return [weight - lr * mean / peak, mean, peak]


def nadam(
    weight, grad, mean, var, *, lr, t, grad_share, mean_share, beta1, beta2, epsilon, wd, **more
):
    g = scaled(grad, wd * weight, **more)
    mean, var = moved(mean, g, beta1), moved(var, g * g, beta2)
    ahead = grad_share * g + mean_share * mean
    return [weight - lr * ahead / (np.sqrt(var / (1 - beta2**t)) + epsilon), mean, var]


def adamw(weight, grad, mean, var, *, eta, wd=0, **more):
    after, mean, var = adam(weight, grad, mean, var, **more)
    return [weight - eta * (weight - after + wd * weight), mean, var]


def lamb_direction(
    weight,
    grad,
    mean,
    var,
    *,
    t,
    wd,
    beta1=0.9,
    beta2=0.999,
    epsilon=1e-6,
    bias_correction=True,
    **more,
):
    g = scaled(grad, **more)
    mean, var = moved(mean, g, beta1), moved(var, g * g, beta2)
    first, second = (1 - beta**t * bias_correction for beta in (beta1, beta2))
    return [mean / first / (np.sqrt(var / second) + epsilon) + wd * weight, mean, var]


def lamb_move(weight, direction, r1, r2, *, lr, lower_bound=-1, upper_bound=-1):
    r1 = np.clip(r1, lower_bound, np.inf if upper_bound < 0 else upper_bound).item()
    return weight - lr * (r1 / r2.item() if r1 and r2 else 1) * direction


def lamb(weight, grad, mean, var, *, lr, lower_bound=-1, upper_bound=-1, **more):
    direction, mean, var = lamb_direction(weight, grad, mean, var, **more)
    norms = np.linalg.norm(weight), np.linalg.norm(direction)
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    return [lamb_move(weight, direction, *norms, lr=lr, **bounds), mean, var]


ANY, POSITIVE = (-2, 2), (0.1, 2)
#: The range of each of a rule's states.
STATES = {
    sgd: [],
    sgd_mom: [ANY],
    nag_mom: [ANY],
    late_nag_mom: [ANY],
    lars: [],
    lars_mom: [ANY],
    dcasgd: [ANY],
    dcasgd_mom: [ANY, ANY],
    signsgd: [],
    signum: [ANY],
    adagrad: [POSITIVE],
    adadelta: [POSITIVE, POSITIVE],
    rmsprop: [POSITIVE],
    rmspropalex: [(1, 2), (-0.5, 0.5), ANY],
    ftrl: [ANY, POSITIVE],
    ftml: [POSITIVE, POSITIVE, ANY],
    adam: [ANY, POSITIVE],
    adamax: [ANY, POSITIVE],
    nadam: [ANY, POSITIVE],
    adamw: [ANY, POSITIVE],
    lamb_direction: [ANY, POSITIVE],
    lamb: [ANY, POSITIVE],
}
#: The attributes that have a value for each weight, and the rules' names for one value.
LISTS = {"lrs": "lr", "learning_rates": "lr", "wds": "wd", "etas": "eta", "step_count": "t"}
COUNTS = ["num_weights", "num_tensors"]
#: test_optimizers.py compares what it can of these, and of the forms for many weights.
UNLIKE_MXNET = {
    "_adamw_update": "MXNet overwrites the gradient",
    "mp_lamb_update_phase1": "MXNet takes only float16",
    "mp_nag_mom_update": "MXNet's mom decays by the new weight",
    "_sparse_adagrad_update": "MXNet's takes no dense array",
}


def update(op, rule, shapes, **attrs):
    """The operator's name tells its form."""
    is_mixed, is_preloaded = "mp_" in op, "preloaded" in op
    state = Wide if is_mixed else Uniform
    inputs = []
    for shape in shapes:
        inputs += [shape, shape, *(state(shape, *bounds) for bounds in STATES[rule])]
        inputs += [Wide(shape)] * is_mixed
    size, grouped = len(inputs) // len(shapes), len(inputs)
    inputs += [Wide((len(shapes),), 0.01, 0.5)] * 2 * is_preloaded
    inputs += [Wide((1,), 0.2, 2)] * (rule is adamw)
    if "multi" in op:
        attrs[COUNTS[rule is lamb]] = len(shapes)

    def run(*arrays):
        results, changed = [], {}
        for i, first in enumerate(range(0, grouped, size)):
            group = list(arrays[first : first + size])
            if is_mixed:
                group[0] = group.pop()
            own = {key: x for key, x in attrs.items() if key not in [*LISTS, *COUNTS]}
            own |= {name: attrs[key][i] for key, name in LISTS.items() if key in attrs}
            own |= {"lr": arrays[-2][i], "wd": arrays[-1][i]} if is_preloaded else {}
            own |= {"rescale_grad": arrays[-1][0]} if rule is adamw else {}
            result, *states = rule(*group, **own)
            results.append(result)
            states += [result] * (is_mixed and rule is not lamb_direction)
            changed |= dict(enumerate(states, start=first + 2))
        return tuple(results), changed

    gives_wide = is_mixed and rule is lamb_direction
    return Case(
        op,
        inputs,
        lambda *arrays: run(*arrays)[0],
        attrs,
        states=lambda *arrays: run(*arrays)[1],
        differentiable=False,
        out_dtype=lambda dtype: np.promote_types(dtype, "float32" if gives_wide else dtype),
        empty=range(size),
        slack=8 if "t" in attrs or "step_count" in attrs else 1,  # 1 - beta^t cancels.
        unlike_mxnet="MXNet fails without `out`" if "multi" in op else UNLIKE_MXNET.get(op, ""),
    )


class Rows(Whole):
    """Some of a weight's, which all differ."""

    def draw(self, rng):
        return rng.permutation(self.high)[: self.shape[0]]


def own_form(rule, name=None, is_mixed=False, **attrs):
    """A form that MXNet lacks."""
    case = update(f"_{'mp_' * is_mixed}{name or rule.__name__}_update", rule, SMALL, **attrs)
    return dataclasses.replace(case, unlike_mxnet="Plait's own")


def lazy(op, rule, shape, count, **attrs):
    """The update `op`, for a gradient of `count` rows."""
    attrs |= RATES
    weight, _, *states = update(op, rule, [shape], **attrs).inputs

    def run(weight, grad, *rest):
        *states, rows = rest
        rows = rows.astype(int)
        norm_of = {"whole": states[-1] if "mp_" in op else weight} if "lars" in op else {}
        whole = update(op, rule, [shape], **attrs, **norm_of)
        parts = [weight[rows], grad, *(state[rows] for state in states)]
        after = [x.copy() for x in (weight, grad, *states)]
        for i, new in {0: whole.reference(*parts)[0], **whole.states(*parts)}.items():
            after[i][rows] = new
        return after

    return Case(
        f"_lazy_{op}",
        [weight, (count, *shape[1:]), *states, Rows((count,), 0, shape[0])],
        lambda *arrays: run(*arrays)[0],
        attrs,
        states=lambda *arrays: dict(enumerate(run(*arrays)[2:], start=2)),
        differentiable=False,
        empty=[1, len(states) + 2],
        unlike_mxnet="Plait's own",
    )


def lamb_phase2(shape, is_mixed=False, **attrs):
    wide = Wide if is_mixed else Uniform
    inputs = [shape, wide(shape), wide((1,), 0.5, 3), wide((1,), 0.5, 3), *[Wide(shape)] * is_mixed]

    def reference(weight, direction, r1, r2, weight32=None):
        return lamb_move(weight32 if is_mixed else weight, direction, r1, r2, **attrs)

    return Case(
        "mp_" * is_mixed + "lamb_update_phase2",
        inputs,
        reference,
        attrs,
        states=lambda *arrays: {4: reference(*arrays)} if is_mixed else {},
        differentiable=False,
        empty=[0, 1, *[4] * is_mixed],
        unlike_mxnet="MXNet leaves weight32 as it was" * is_mixed,
    )


def multi_lars(count, **attrs):
    def reference(lrs, weight_squares, grad_squares, wds):
        w, g = np.sqrt(weight_squares), np.sqrt(grad_squares) * attrs.get("rescale_grad", 1)
        return lrs * attrs["eta"] * w / (g + wds * w + attrs["eps"])

    inputs = [Uniform((count,), *POSITIVE)] * 4
    return Case("multi_lars", inputs, reference, attrs, differentiable=False)


def summary(op, shapes, **more):
    def reference(*arrays):
        return np.array([np.sum(x * x) for x in arrays] if op == "multi_sum_sq" else [1])

    attrs = {"num_arrays": len(shapes)} if op.startswith("multi") else {}
    more |= {"differentiable": False, "out_dtype": lambda _: np.dtype("float32")}
    return Case(op, shapes, reference, attrs, **more)


def updates(draw_shape, draw_count, draw):
    """A row for every form of every rule. `draw(name)` gives a value for an attribute."""

    def attrs(names):
        return {name: draw(name) for name in names.split()}

    def many(op, rule, lists, names):
        shapes = [draw_shape() for _ in range(draw_count())]
        values = {key: tuple(draw(LISTS[key]) for _ in shapes) for key in lists.split()}
        return update(op, rule, shapes, **values, **attrs(names))

    def one(op, rule, names):
        return update(op, rule, [draw_shape()], **attrs(names))

    scaling, moments = "rescale_grad clip_gradient", "beta1 beta2 epsilon"
    usual = f"lr wd {scaling}"
    for mp in ["", "mp_"]:
        for rule, own in [(sgd, ""), (sgd_mom, "momentum")]:
            name = f"{mp}{rule.__name__}_update"
            yield one(name, rule, f"{usual} {own}")
            yield many(f"multi_{name}", rule, "lrs wds", f"{scaling} {own}")
            yield many(f"preloaded_multi_{name}", rule, "", f"{scaling} {own}")
        yield one(f"{mp}nag_mom_update", nag_mom, f"{usual} momentum")
        yield one(f"_{mp}adamw_update", adamw, f"lr wd eta clip_gradient {moments}")
        yield many(f"_multi_{mp}adamw_update", adamw, "lrs wds etas", f"clip_gradient {moments}")
        aim, bounds = f"{moments} {scaling} bias_correction", "lower_bound upper_bound"
        yield one(f"{mp}lamb_update_phase1", lamb_direction, f"t wd {aim}")
        yield lamb_phase2(draw_shape(), bool(mp), **attrs(f"lr {bounds}"))
        yield many(
            f"_multi_{mp}lamb_update", lamb, "learning_rates wds step_count", f"{aim} {bounds}"
        )
    yield one("signsgd_update", signsgd, usual)
    yield one("_sparse_adagrad_update", adagrad, f"{usual} epsilon")
    yield one("signum_update", signum, f"{usual} momentum wd_lh")
    yield one("rmsprop_update", rmsprop, f"{usual} gamma1 epsilon clip_weights")
    yield one("rmspropalex_update", rmspropalex, f"{usual} gamma1 gamma2 epsilon clip_weights")
    yield one("ftrl_update", ftrl, f"{usual} lamda1 beta")
    yield one("ftml_update", ftml, f"lr wd t rescale_grad clip_grad {moments}")
    yield one("adam_update", adam, f"{usual} {moments}")


RATES = {"lr": 0.3, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.4}
TRUST = {"eta": 0.7, "epsilon": 0.1}
SMALL, THREADED = [(3, 7)], [(5, 8191)]
#: The range of each attribute's values, if that is not 0.1 to 0.9.
RANGES = {"beta1": (0.5, 0.9), "gamma1": (0.8, 0.95), "upper_bound": (1, 2), "clip_weights": (1, 2)}


def drawer(rng, skips_bounds):
    def draw(name):
        if name == "t":
            return int(rng.integers(1, 20))
        if name == "bias_correction":
            return not (skips_bounds and rng.random() < 0.5)
        if skips_bounds and ("clip" in name or "bound" in name) and rng.random() < 0.5:
            return -1
        return round(rng.uniform(*RANGES.get(name, (0.1, 0.9))), 2)

    return draw


def own_forms():
    moments = {"beta1": 0.8, "beta2": 0.7}
    for rule, attrs in [
        (late_nag_mom, RATES | {"momentum": 0.9}),
        (lars, RATES | TRUST),
        (lars_mom, RATES | TRUST | {"momentum": 0.9}),
        (dcasgd, RATES),
        (dcasgd_mom, RATES | {"momentum": 0.9, "lamda": 2}),
        (adadelta, {"rho": 0.8, "epsilon": 0.1, "wd": 0.1, "clip_gradient": 1}),
        (adamax, RATES | moments),
        (nadam, RATES | moments | {"epsilon": 0.1, "t": 3, "grad_share": 0.3, "mean_share": 1.5}),
    ]:
        yield from (own_form(rule, is_mixed=is_mixed, **attrs) for is_mixed in (False, True))
    for rule in [signsgd, signum, rmsprop, rmspropalex, ftrl, adam]:
        yield own_form(rule, is_mixed=True, **RATES)
    yield own_form(adagrad, "sparse_adagrad", is_mixed=True, **RATES)
    yield own_form(ftml, is_mixed=True, lr=0.1, t=300)
    for rule in [adam, adagrad, ftrl]:
        yield lazy(f"mp_{rule.__name__}_update", rule, (7, 5), 3)
    for op, rule in [
        (f"{mp}{x.__name__}_update", x) for mp in ("", "mp_") for x in (lars, lars_mom)
    ]:
        yield lazy(op, rule, (7, 5), 3, **TRUST)


CASES = [
    *own_forms(),
    lazy("sgd_update", sgd, (30,), 12),
    lazy("mp_sgd_update", sgd, (6, 4), 3),
    lazy("sgd_mom_update", sgd_mom, (9, 2, 4), 4),
    lazy("mp_sgd_mom_update", sgd_mom, (3, 4099), 2),
    lazy("adam_update", adam, (200, 102), 180),
    lazy("adagrad_update", adagrad, (7, 5), 7),
    lazy("ftrl_update", ftrl, (7, 5), 3),
    *updates(lambda: (3, 7), lambda: 2, drawer(np.random.default_rng(0), skips_bounds=False)),
    # The defaults.
    *(
        update(f"{rule.__name__}_update", rule, SMALL, lr=0.1)
        for rule in [sgd, sgd_mom, nag_mom, signsgd, signum, rmsprop, rmspropalex, ftrl, adam]
    ),
    update("ftml_update", ftml, SMALL, lr=0.1, t=300),
    update("_mp_adamw_update", adamw, SMALL, lr=0.1, eta=1),
    update("lamb_update_phase1", lamb_direction, SMALL, t=300, wd=0),
    lamb_phase2((3, 7), lr=0.1),
    update("sgd_update", sgd, SMALL, lr=0.1, clip_gradient=0),
    update("mp_sgd_mom_update", sgd_mom, THREADED, momentum=0.9, **RATES),
    update("adam_update", adam, THREADED, beta1=0.8, beta2=0.7, epsilon=0.01, **RATES),
    update(
        "_multi_lamb_update",
        lamb,
        SMALL + THREADED,
        learning_rates=(0.1, 0.2),
        wds=(0, 0.1),
        step_count=(300, 400),
    ),
    multi_lars(5, eta=0.5, eps=0.01),
    summary("multi_sum_sq", [(3, 7), (1,), *THREADED]),
    summary("all_finite", SMALL),
    # No row can call `reset_arrays`, which has no output: see test_optimizers.py.
    summary("multi_all_finite", SMALL + THREADED, covers=["reset_arrays"]),
]


def vary(rng):
    def shape():
        return tuple(rng.integers(1, 6, rng.integers(1, 4)).tolist())

    def count():
        return int(rng.integers(1, 4))

    draw = drawer(rng, skips_bounds=True)
    yield from updates(shape, count, draw)
    yield multi_lars(count(), **{name: draw(name) for name in ["eta", "eps", "rescale_grad"]})
    yield summary("all_finite", [shape()])
    for op in ["multi_sum_sq", "multi_all_finite"]:
        yield summary(op, [shape() for _ in range(count())])
