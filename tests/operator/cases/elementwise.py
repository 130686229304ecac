import numpy as np

from support.formulas import ACTIVATIONS, OWN_UNARY, UNARY, elu
from support.operator_cases import Case, Uniform, Whole

# Longer than the widest vector, and no multiple of the narrowest.
SHAPE = (3, 7)
THREADED = (5, 8191)


def divide(a, b):
    return a / b if np.result_type(a, b).kind == "f" else np.trunc(a / b).astype(np.int64)


ANY, POSITIVE = (-2, 2), (0.5, 3)
BINARY = [  # The names for equal shapes, broadcasting, a scalar b and a scalar a.
    (("elemwise_add", "broadcast_add", "_plus_scalar", None), np.add, ANY),
    (("elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar"), np.subtract, ANY),
    (("elemwise_mul", "broadcast_mul", "_mul_scalar", None), np.multiply, ANY),
    (("elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar"), divide, POSITIVE),
    (("_mod", "broadcast_mod", "_mod_scalar", "_rmod_scalar"), np.mod, POSITIVE),
    (("_power", "broadcast_power", "_power_scalar", "_rpower_scalar"), np.power, POSITIVE),
    (("_maximum", "broadcast_maximum", "_maximum_scalar", None), np.maximum, (-2, 4)),
    (("_minimum", "broadcast_minimum", "_minimum_scalar", None), np.minimum, (-2, 4)),
]
HYPOT = ("_hypot", "broadcast_hypot", "_hypot_scalar", None)
LOGIC = {
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "lesser": np.less,
    "lesser_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}
OWN = {"unlike_mxnet": "Plait's own"}


def binary_operators():
    """Yields the names, the reference, a maker of operands and whether they may be integers."""
    for names, reference, bounds in [*BINARY, (HYPOT, np.hypot, ANY)]:
        yield names, reference, lambda shape, b=bounds: Uniform(shape, *b), names != HYPOT
    for name, reference in LOGIC.items():
        names = (f"_{name}", f"broadcast_{name}", f"_{name}_scalar", None)
        yield names, reference, lambda shape: Whole(shape, 0, 4), True


def unary_cases(draw_shape):
    for name, (reference, bounds, integers) in UNARY.items():
        more = {"integers": integers, "differentiable": name != "_digamma"}
        more |= OWN if name in OWN_UNARY else {}
        yield Case(name, [Uniform(draw_shape(), *bounds)], reference, **more)
    for act_type, name in ACTIVATIONS.items():
        yield Case("Activation", [draw_shape()], UNARY[name][0], {"act_type": act_type})


def scalar_cases(names, reference, x, scalar, **more):
    *_, right, left = names
    attrs = {"scalar": scalar}
    yield Case(right, [x], lambda a: reference(a, scalar), attrs, covers=["_scalar_like"], **more)
    if left:
        yield Case(left, [x], lambda b: reference(scalar, b), attrs, **more)


def binary_cases(names, reference, operand, integers):
    same, broadcast, *_ = names
    full = operand(SHAPE)
    yield Case(same, [full, full], reference, integers=integers)
    yield Case(broadcast, [full, full], reference)
    yield Case(
        broadcast, [operand((3, 1, 9)), operand((4, 1))], reference, integers=integers, empty=[0]
    )
    yield Case(broadcast, [operand((3, 1)), full], reference, integers=integers)
    yield from scalar_cases(names, reference, full, 2, integers=integers)


def leaky(x, slope):
    return np.where(x > 0, x, slope * x)


def hard_sigmoid_case(shape, **attrs):
    alpha, beta = attrs.get("alpha", 0.2), attrs.get("beta", 0.5)
    x = Uniform(shape, -4, 4)
    return Case("hard_sigmoid", [x], lambda x: np.clip(alpha * x + beta, 0, 1), attrs)


def smooth_l1_case(shape, **attrs):
    knee = attrs.get("scalar", 1) ** -2

    def reference(x):
        return np.where(np.abs(x) < knee, x * x / knee / 2, np.abs(x) - knee / 2)

    return Case("smooth_l1", [shape], reference, attrs)


def div_sqrt_dim_case(shape):
    return Case("_contrib_div_sqrt_dim", [shape], lambda x: x / np.sqrt(x.shape[-1]))


def where_case(condition, shape):
    def reference(c, x, y):
        return np.where(c.T, x.T, y.T).T

    return Case("where", [Whole(condition, -1, 2), shape, shape], reference, integers=True)


def multicast_case(*shapes):
    return Case("amp_multicast", shapes, lambda *xs: xs, {"num_outputs": len(shapes)})


def clip_case(shape, low, high, **more):
    bounds = {"a_min": low, "a_max": high}
    return Case("clip", [shape], lambda x: np.clip(x, low, high), bounds, **more)


def fused_case(shapes, reference, program, outputs, **more):
    attrs = {"program": program, "outputs": outputs, "shape": np.broadcast_shapes(*shapes)}
    return Case("_fused", shapes, reference, attrs, differentiable=False, empty=[], **OWN, **more)


def cast_case(dtype, op="Cast", shape=SHAPE, **more):
    return Case(op, [shape], lambda x: x, {"dtype": dtype}, out_dtype=lambda _: dtype, **more)


CASES = [
    *unary_cases(lambda: SHAPE),
    *(case for operator in binary_operators() for case in binary_cases(*operator)),
    Case("exp", [THREADED], np.exp),
    Case("exp", [()], np.exp, unlike_mxnet="MXNet has no rank 0"),
    Case("broadcast_mul", [THREADED, (5, 1)], np.multiply),
    Case("broadcast_mul", [(), SHAPE], np.multiply, unlike_mxnet="MXNet has no rank 0"),
    clip_case(SHAPE, -1, 1, integers=True, covers=["_clip_grad"]),
    clip_case(THREADED, 0, 6),
    fused_case(
        [SHAPE, SHAPE],
        lambda a, b: np.clip(3 - a * b, 0, 4) + a,
        "Multiplication x0 x1; Subtraction 3 t0; Clip t1 0 4; Addition t2 x0",
        (3,),
    ),
    fused_case(
        [(5, 1, 4099), (3, 1), (1,), (5, 3, 4099)],
        lambda a, b, c, d: (a + b, ((a + b) * c - d) ** 2),
        "Addition x0 x1; Multiplication t0 x2; Subtraction t1 x3; Square t2",
        (0, 3),
        integers=True,
    ),
    Case("_copy", [SHAPE], lambda x: x, integers=True),
    Case("BlockGrad", [SHAPE], lambda x: x, loss=lambda dy, x: 0, integers=True),
    cast_case("float64", integers=True, covers=["_cast_like"]),
    cast_case("float16"),
    cast_case("int32", differentiable=False),
    cast_case("float16", "amp_cast"),
    multicast_case(SHAPE, (3,)),
    Case("_prelu", [(3, 4, 5), (4, 1)], leaky, empty=[0], **OWN),
    Case("_leaky_relu", [SHAPE], lambda x: leaky(x, -0.3), {"scalar": -0.3}, **OWN),
    Case("_elu", [SHAPE], lambda x: elu(x, 1.5), {"scalar": 1.5}, **OWN),
    hard_sigmoid_case(SHAPE),
    hard_sigmoid_case(SHAPE, alpha=-0.5, beta=0.25),
    smooth_l1_case(SHAPE),
    smooth_l1_case(SHAPE, scalar=1.5),
    div_sqrt_dim_case(SHAPE),
    where_case(SHAPE, SHAPE),
    where_case((3,), (3, 3, 3)),
    where_case(THREADED[:1], THREADED),
    Case("add_n", [SHAPE], lambda x: x),
    Case("add_n", [SHAPE] * 4, lambda *xs: sum(xs), integers=True),
    Case("add_n", [THREADED] * 3, lambda *xs: sum(xs)),
]


def vary(rng):
    def shape():
        return tuple(rng.integers(1, 6, rng.integers(1, 5)).tolist())

    def number(low, high):
        """One that every float dtype holds exactly."""
        return int(rng.integers(8 * low, 8 * high)) / 8

    def squeezed(full):
        return tuple(int(rng.choice([1, n])) for n in full[rng.integers(len(full)) :])

    yield from (case for case in unary_cases(shape) if not case.unlike_mxnet)
    for names, reference, operand, _ in binary_operators():
        full = shape()
        yield Case(names[0], [operand(full)] * 2, reference)
        yield Case(names[1], [operand(squeezed(full)) for _ in "ab"], reference)
        yield from scalar_cases(names, reference, operand(full), number(0.5, 3))

    full = shape()
    yield where_case(full[: rng.choice([1, len(full)])], full)
    yield Case("add_n", [full] * rng.integers(1, 6), lambda *xs: sum(xs))
    yield clip_case(shape(), number(-2, 0), number(0, 2))
    yield hard_sigmoid_case(shape(), alpha=number(-1, 1), beta=number(0, 1))
    yield smooth_l1_case(shape(), scalar=number(0.5, 3))
    yield div_sqrt_dim_case(shape())
    yield Case("_copy", [shape()], lambda x: x)
    yield Case("BlockGrad", [shape()], lambda x: x, loss=lambda dy, x: 0)
    yield cast_case(str(rng.choice(["float16", "float64"])), shape=shape())
    yield cast_case("float16", "amp_cast", shape())
    yield multicast_case(*(shape() for _ in range(rng.integers(1, 4))))
