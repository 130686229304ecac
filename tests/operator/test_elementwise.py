import numpy as np
import pytest

import plait as mx
from support.formulas import ACTIVATIONS, UNARY
from support.operator_calls import find_operator

EXTREMES = [0, -0.0, 1e-20, -1e-20, -0.5, -3, 20, -20, 88, 200, -200, 1e30, -1e30]
EXTREMES += [np.inf, -np.inf, np.nan]


def array(values, dtype="float32"):
    return mx.nd.array(np.array(values, dtype), dtype=dtype)


def assert_follows(function, reference, dtype, inputs=(EXTREMES,), ulps=8, least=0):
    """Each result is right to `ulps` of its own size, or of `least` if that is more."""
    limits = np.finfo(dtype)
    with np.errstate(all="ignore"):
        inputs = [np.array(x, dtype) for x in inputs]
        expected = reference(*(x.astype(np.float64) for x in inputs)).astype(dtype)
    actual = function(*(array(x, dtype) for x in inputs)).asnumpy()
    tolerance = ulps * limits.eps
    np.testing.assert_allclose(
        actual, expected, tolerance, limits.smallest_normal + least * tolerance
    )


def whole_range(dtype, rng):
    """Numbers of every size, and more of them where functions bend, overflow or change method."""
    limits = np.finfo(dtype)
    exponents = [(limits.minexp - limits.nmant, limits.maxexp), (-30, 0), (-3, 7), (6, 17)]
    sizes = [2 ** rng.uniform(*ends, 300) for ends in exponents]
    sizes += [1 - 2 ** rng.uniform(-limits.nmant, 0, 100), np.arange(40) / 2]
    sizes += [np.log(limits.max) + rng.uniform(-2, 2, 50), np.nextafter([0.5, 1.5], 0, dtype=dtype)]
    sizes = np.concatenate(sizes)
    return rng.permutation([*sizes, *-sizes, *EXTREMES])


#: Where the error is not a few units in the result's own last place.
LOOSER = {
    "_gelu": {"ulps": 1500},  # Far below zero, rounding x^2 / 2 costs as many digits as it has.
    "_digamma": {"ulps": 32, "least": 1},
    "gamma": {"ulps": 1000},
    "gammaln": {"ulps": 32, "least": 1},
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY)
def test_unary_operators_over_the_whole_range(name, dtype, rng):
    inputs = [whole_range(dtype, rng)]
    assert_follows(
        find_operator(mx.nd, name), UNARY[name][0], dtype, inputs, **LOOSER.get(name, {})
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["power", "hypot"])
def test_binary_functions_over_the_whole_range(name, dtype, rng):
    notable = [*EXTREMES, 1, -1, 2, 3, 0.5, 4, 2**24 - 1]
    pairs = np.reshape(np.meshgrid(notable, notable), (2, -1))
    inputs = [[*part, *whole_range(dtype, rng)] for part in pairs]
    moderate = [2 ** rng.uniform(-3, 3, 1000), rng.uniform(-45, 45, 1000)]
    near_one = [1 + rng.uniform(-1e-3, 1e-3, 1000), rng.uniform(-9e4, 9e4, 1000)]
    inputs = np.hstack([inputs, moderate, near_one])
    assert_follows(getattr(mx.nd, f"broadcast_{name}"), getattr(np, name), dtype, inputs, ulps=4)


@pytest.mark.cpu
def test_exp_is_right_to_its_last_place():
    """Subnormal results too, and the largest that are finite."""
    x = np.linspace(-105, 88.72283, 1_000_003).astype(np.float32)
    expected = np.exp(x.astype(np.float64))
    error = np.abs(mx.nd.exp(array(x)).asnumpy() - expected)
    assert (error / np.spacing(expected.astype(np.float32))).max() < 1.2
    assert mx.nd.exp(array([0, -0.0, 88.72284])).asnumpy().tolist() == [1, 1, np.inf]


@pytest.mark.parametrize("neighbour", [-np.inf, -100, 88.5, np.nan])
def test_exp_gives_the_same_bits_beside_an_extreme_value(neighbour):
    x = np.linspace(-90, 88, 9999)
    pairs = np.stack([x, np.full_like(x, neighbour)], axis=1)
    alone, beside = mx.nd.exp(array(x)).asnumpy(), mx.nd.exp(array(pairs)).asnumpy()
    np.testing.assert_array_equal(beside[:, 0], alone)


def test_gelu_keeps_its_digits_where_networks_use_it():
    assert_follows(mx.nd._internal._gelu, UNARY["_gelu"][0], "float32", [np.linspace(-3, 6, 9999)])


@pytest.mark.cpu
def test_powers_that_a_float_can_hold_are_exact():
    base, exponent = np.meshgrid(np.arange(-10, 11), np.arange(8))
    result = mx.nd.broadcast_power(array(base), array(exponent))
    np.testing.assert_array_equal(result.asnumpy(), base**exponent)


@pytest.mark.cpu
def test_log2_of_a_power_of_two_is_exact():
    exponents = np.arange(-149, 128)
    np.testing.assert_array_equal(mx.nd.log2(array(2.0**exponents)).asnumpy(), exponents)


def gradient(function, values):
    x, dx = array(values), array(values)
    executor = function(mx.sym.var("x")).bind(x.context, [x], [dx])
    executor.forward(is_train=True)
    executor.backward()
    return dx.asnumpy().tolist()


def test_powers_of_zero_have_gradients():
    assert gradient(lambda x: x**0, [0, 2]) == [0, 0]
    assert gradient(lambda x: mx.sym._internal._rpower_scalar(x, scalar=0), [1, 2]) == [0, 0]


@pytest.mark.parametrize(
    "alias, name",
    [
        ("fix", "trunc"),
        ("_npi_add", "broadcast_add"),
        ("_npi_subtract", "broadcast_sub"),
        ("_npi_multiply_scalar", "_mul_scalar"),
        ("_npi_power_scalar", "_power_scalar"),
        ("_npx_sigmoid", "sigmoid"),
    ],
)
def test_other_names(alias, name):
    assert mx._core.describe_operator(alias).name == name


@pytest.mark.parametrize("act_type, name", ACTIVATIONS.items())
def test_activations_at_the_extremes(act_type, name):
    assert_follows(lambda x: mx.nd.Activation(x, act_type), UNARY[name][0], "float32")


@pytest.mark.parametrize("low, high", [(0, 6), (-np.inf, 0.1), (20, 20)])
def test_clip_at_the_extremes(low, high):
    assert_follows(lambda x: x.clip(low, high), lambda x: np.clip(x, low, high), "float32")


def test_clip_passes_the_gradient_at_its_bounds_as_mxnet_does():
    x, dx = array([-1, 0, 1, 6, 7, np.nan, np.inf]), array([9] * 7)
    executor = mx.sym.var("x").clip(0, 6).bind(x.context, [x], [dx])
    executor.forward(is_train=True)
    executor.backward(array([np.nan, 2, 3, 4, np.inf, 5, 6]))
    assert dx.asnumpy().tolist() == [0, 2, 3, 4, 0, 5, 0]


def test_clip_takes_bounds_that_an_integer_type_cannot_hold():
    assert array([0, 1, 200], "uint8").clip(-1, 300).asnumpy().tolist() == [0, 1, 200]


@pytest.mark.parametrize("dtype, value", [("int32", 2**24 + 1), ("int64", 2**53 + 1)])
def test_integers_keep_every_digit(dtype, value):
    x = array([value], dtype)
    assert mx.nd.elemwise_add(x, x).asnumpy()[0] == 2 * value
    assert mx.nd._internal._plus_scalar(x, scalar=value).asnumpy()[0] == 2 * value
    for name in ["floor", "ceil", "trunc", "fix", "round", "rint"]:
        assert getattr(mx.nd, name)(x).asnumpy()[0] == value


def test_a_scalar_that_is_not_an_int_widens_integers():
    x = array([1, 2, 3], "int64")
    y = mx.nd._internal._npi_multiply_scalar(x, scalar=0.5, is_int=False)
    np.testing.assert_array_equal(y.asnumpy(), np.array([0.5, 1, 1.5]), strict=True)


@pytest.mark.parametrize("name, expected", [("broadcast_div", -(2**31)), ("broadcast_mod", 0)])
def test_integer_division_never_traps(name, expected):
    result = getattr(mx.nd, name)(array([7, -(2**31)], "int32"), array([0, -1], "int32"))
    assert result.asnumpy().tolist() == [0, expected]


DTYPES = ["float16", "bfloat16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"]


@pytest.mark.parametrize("start", DTYPES)
@pytest.mark.parametrize("end", DTYPES)
def test_cast_between_every_pair_of_dtypes(start, end):
    values = np.arange(21) * 5
    expected = values != 0 if "bool" in (start, end) else values
    result = array(values).astype(start).astype(end).astype("float64")
    np.testing.assert_array_equal(result.asnumpy(), expected)


@pytest.mark.parametrize("of_condition", DTYPES)
def test_where_takes_every_pair_of_dtypes(of_condition):
    condition = array([0, -0.0, 1, -128, 64], "float64").astype(of_condition)
    for dtype in DTYPES:
        x, y = array([1] * 5).astype(dtype), array([0] * 5).astype(dtype)
        assert mx.nd.where(condition, x, y).astype("int8").asnumpy().tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "name",
    ["equal", "not_equal", "greater", "greater_equal", "logical_and", "logical_or", "logical_xor"],
)
def test_logic_on_booleans(name):
    a, b = np.array([[False], [True]]), np.array([False, True] * 20)
    result = getattr(mx.nd, f"broadcast_{name}")(array(a, "bool"), array(b, "bool"))
    np.testing.assert_array_equal(result.asnumpy(), getattr(np, name)(a, b), strict=True)
    np.testing.assert_array_equal(mx.nd.logical_not(result).asnumpy(), ~result.asnumpy())


@pytest.mark.parametrize(
    "dtypes, widened, narrowed",
    [
        ("float16 float32 int32", "float32 float32 int32", "float16 float16 int32"),
        ("float32 bfloat16", "float32 float32", "bfloat16 bfloat16"),
        ("bfloat16 float16", "float32 float32", "float16 float16"),
        ("float16 float64", "float16 float64", "float16 float64"),
    ],
)
def test_amp_multicast_finds_a_common_dtype(dtypes, widened, narrowed):
    inputs = [array([3]).astype(dtype) for dtype in dtypes.split()]
    for narrow, expected in [(False, widened), (True, narrowed)]:
        outputs = mx.nd.amp_multicast(*inputs, num_outputs=len(inputs), cast_narrow=narrow)
        assert [y.dtype for y in outputs] == [array([3]).astype(d).dtype for d in expected.split()]
        assert all(y.astype("float32").asnumpy() == 3 for y in outputs)


def test_amp_cast_leaves_integers_alone():
    assert mx.nd.amp_cast(array([1], "int32"), dtype="float16").dtype == np.int32


def test_a_complex_quotient_does_not_overflow_on_the_way():
    z = array([3e30, 4e30, 4e-30, 3e-30])
    np.testing.assert_allclose(mx.nd.complex_div(z, z).asnumpy(), [1, 0, 1, 0], atol=1e-6)


def test_cast_has_a_result_for_every_float():
    x = array([np.nan, np.inf, -np.inf, -1.9, 300.5])
    assert x.astype("int8").asnumpy().tolist() == [0, 127, -128, -1, 44]


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
@pytest.mark.parametrize("odd", [2**31 - 128, 2**31, -(2**31) - 256, 2**40 + 2**20, np.nan])
def test_cast_of_a_long_array_wraps_as_integers_do(dtype, odd, rng):
    x = rng.uniform(-1000, 1000, 200).astype("float32")
    x[100] = odd
    expected = np.nan_to_num(x).astype("int64").astype(dtype)
    np.testing.assert_array_equal(array(x).astype(dtype).asnumpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("other", [(70, 300, 3), (70, 1, 1), (3,), (1,)])
def test_halves_are_computed_in_float32_over_many_blocks(dtype, other, rng):
    a, b = (array(rng.normal(size=shape)).astype(dtype) for shape in [(70, 300, 3), other])
    expected = (a.astype("float32") - b.astype("float32")).astype(dtype)
    a -= b
    np.testing.assert_array_equal(*(x.astype("float32").asnumpy() for x in (a, expected)))


@pytest.mark.parametrize("dtype, small", [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_halves_round_once(dtype, small):
    """1 + `small` rounds to 1, so sums that were narrowed on the way would lose every term."""
    one, tiny = (array([value] * 11).astype(dtype) for value in (1, small))
    results = [mx.nd.add_n(one, tiny, tiny), mx.nd.concat(one[:1], tiny[:2], dim=0).sum()]
    for result in results:
        assert (result.astype("float32").asnumpy() == 1 + 2 * small).all()


def test_a_scalar_need_not_fit_in_float16():
    assert (array([2**-10], "float16") * 2**20).asnumpy() == 2**10


@pytest.mark.cpu
def test_exp_is_within_two_units_in_the_last_place_from_underflow_to_overflow():
    x = np.linspace(-110, 88.72, 400_001, dtype="float32")
    exact = np.exp(x.astype("float64"))
    error = np.abs(mx.nd.exp(mx.nd.array(x)).asnumpy() - exact)
    assert (error / np.spacing(exact.astype("float32"))).max() < 2
