import numpy as np

from support.operator_cases import Case, Uniform


def as_complex(x):
    return x[..., 0::2] + 1j * x[..., 1::2]


def as_pairs(z):
    return np.stack([z.real, z.imag], -1).reshape(*z.shape[:-1], 2 * z.shape[-1])


def case(op, kinds, function, shape=(3, 7), **attrs):
    """`kinds` has "c" or "r" for each input: what `function` gets it as."""

    def reference(*inputs):
        pairs = zip(inputs, kinds, strict=True)
        y = function(*(as_complex(x) if kind == "c" else x for x, kind in pairs))
        return as_pairs(y) if y.dtype.kind == "c" else y

    shapes = [(*shape[:-1], shape[-1] * (2 if kind == "c" else 1)) for kind in kinds]
    inputs = [shapes[0], *(Uniform(divisor, -3, -0.5) for divisor in shapes[1:])]
    return Case(op, inputs, reference, attrs, unlike_mxnet="Plait's own")


CASES = [
    case("complex_conj", "c", np.conj),
    case("complex_exchange", "c", lambda z: z.imag + 1j * z.real),
    case("complex_from_real", "r", lambda x: x + 0j),
    case("complex_real", "c", np.real),
    case("complex_abs_square", "c", lambda z: np.abs(z) ** 2),
    case("complex_sum_parts", "c", lambda z: z.real + z.imag),
    case("complex_mul", "cc", np.multiply, (5, 4099)),
    *(case("complex_mul", kinds, np.multiply, operands=kinds) for kinds in ["cr", "rc"]),
    *(case("complex_div", kinds, np.divide, operands=kinds) for kinds in ["cc", "cr", "rc"]),
]
