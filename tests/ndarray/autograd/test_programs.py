"""Random programs of views and writes, against finite differences of the same in NumPy."""

import numpy as np
import pytest

import plait as mx

SIZE = 6
FORMS = [
    "{new} = {a} * {b}",
    "{new} = {a} + {b}",
    "{new} = lib.tanh({a})",
    "{new} = {a}",
    "{new} = {a}.reshape((-1, 1)).reshape((-1,))",
    "{new} = {a}.copy()",
    "{own} += {b}",
    "{own} *= {b}",
    "{own} /= {b} * {b} + 1",
    "{own} = {b}",
    "{own} = 0.5",
    "{new} = {a}[::-1].copy()",
    "{own}[::-1] = {b}.copy()",
]


def random_program(rng):
    """Code that takes `x` and leaves its results in `v0`, `v1`, ..."""
    lines, sizes, writable = ["v0 = x", "v1 = x * 1", "v2 = ones"], [SIZE] * 3, [False, True, True]

    def part(length, candidates):
        which = rng.choice([i for i in candidates if sizes[i] >= length])
        first = rng.integers(sizes[which] - length + 1)
        return which, f"v{which}[{first}:{first + length}]"

    for _ in range(10):
        length, form = rng.integers(1, SIZE + 1), rng.choice(FORMS)
        (source, a), (_, b) = (part(length, range(len(sizes))) for _ in range(2))
        _, own = part(length, np.flatnonzero(writable))
        lines.append(form.format(new=f"v{len(sizes)}", a=a, b=b, own=own))
        if "new" in form:
            sizes.append(length)
            writable.append(writable[source] or form not in FORMS[3:5])
    terms = (f"(v{i} * v{i}).sum() * {i + 1}" for i in range(len(sizes)))
    return "\n".join([*lines, "loss = " + " + ".join(terms)])


def run(program, lib, x):
    scope = {"lib": lib, "x": x, "ones": lib.ones(SIZE, dtype="float64")}
    exec(program, scope)
    return scope["loss"]


def test_first_and_second_derivatives():
    step, checked = 1e-4, 0
    for seed in range(400):
        rng = np.random.default_rng(seed)
        program = random_program(rng)
        values, direction = rng.uniform(-1, 1, (2, SIZE))
        x, along = (mx.nd.array(v, dtype="float64") for v in (values, direction))
        x.attach_grad()
        with mx.autograd.record():
            loss = run(program, mx.nd, x)
            try:
                slope = mx.autograd.grad(loss, x, create_graph=True)[0] * along
            except mx.MXNetError as error:
                if "overwritten" not in str(error):
                    raise
                continue
        (curvature,) = mx.autograd.grad(slope, x, retain_graph=True)
        loss.backward()

        down, here, up = (run(program, np, values + move * direction) for move in (-step, 0, step))
        first = pytest.approx((up - down) / (2 * step), rel=1e-5, abs=1e-5)
        second = pytest.approx((up - 2 * here + down) / step**2, rel=1e-4, abs=1e-3)
        assert x.grad.asnumpy() @ direction == first, program
        assert slope.asnumpy().sum() == first, program
        assert curvature.asnumpy() @ direction == second, program
        checked += 1
    assert checked > 100
