import numpy as np

from support.operator_cases import Case, Uniform


def clip(g, bound):
    return g if bound < 0 else np.clip(g, -bound, bound)


# Each gives the new weight, then the new states.


def sgd(weight, grad, *, lr, wd=0, rescale_grad=1, clip_gradient=-1):
    return [weight - lr * (clip(grad * rescale_grad, clip_gradient) + wd * weight)]


def sgd_mom(weight, grad, mom, *, momentum=0, **rates):
    mom = momentum * mom + sgd(weight, grad, **rates)[0] - weight
    return [weight + mom, mom]


def adam(weight, grad, mean, var, *, lr, beta1=0.9, beta2=0.999, epsilon=1e-8, **rates):
    g = grad * rates.get("rescale_grad", 1) + rates.get("wd", 0) * weight
    g = clip(g, rates.get("clip_gradient", -1))
    mean = beta1 * mean + (1 - beta1) * g
    var = beta2 * var + (1 - beta2) * g * g
    return [weight - lr * mean / (np.sqrt(var) + epsilon), mean, var]


def update(step, shape, **attrs):
    states = {sgd: [], sgd_mom: [shape], adam: [shape, Uniform(shape, 0.1, 2)]}[step]
    return Case(
        f"{step.__name__}_update",
        [shape, shape, *states],
        lambda *inputs: step(*inputs, **attrs)[0],
        attrs,
        states=lambda *inputs: dict(enumerate(step(*inputs, **attrs)[1:], start=2)),
        differentiable=False,
    )


RATES = {"lr": 0.3, "wd": 0.1, "rescale_grad": 0.5, "clip_gradient": 0.4}

CASES = [
    update(sgd, (3, 7), lr=0.1),
    update(sgd, (3, 7), lr=0.1, clip_gradient=0),
    update(sgd, (5, 8191), **RATES),
    update(sgd_mom, (3, 7), lr=0.1),
    update(sgd_mom, (5, 8191), momentum=0.9, **RATES),
    update(adam, (3, 7), lr=0.1),
    update(adam, (5, 8191), beta1=0.8, beta2=0.7, epsilon=0.01, **RATES),
]
