// What formulas may call beyond `operator/cpu/vec.h`. As there, each function is right everywhere.
//
// A lane's result never depends on its neighbours, even where a branch looks at them all: fused and
// separate steps cut arrays at different places, and give the same bits.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_ELEMENTWISE_VEC_FUNCTIONS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_ELEMENTWISE_VEC_FUNCTIONS_H
#undef PLAIT_OPERATOR_ELEMENTWISE_VEC_FUNCTIONS_H
#else
#define PLAIT_OPERATOR_ELEMENTWISE_VEC_FUNCTIONS_H
#endif

#include <cstdint>
#include <limits>

#include "operator/cpu/vec.h"
#include "operator/elementwise/scalar_functions.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

using op::Ceil, op::Floor, op::Log, op::Round, op::Trunc;

template <auto kFunction, typename T>
Vec<T> PerLane(Vec<T> x) {
  return PerLane<T>([](T lane, T) { return kFunction(lane); }, x, x);
}

template <typename T>
HWY_INLINE Vec<T> CopySign(Vec<T> magnitude, Vec<T> sign) {
  return hn::CopySign(magnitude.raw, sign.raw);
}

/// The coefficients start with the constant.
template <typename T, typename... Higher>
HWY_INLINE Vec<T> Polynomial([[maybe_unused]] Vec<T> x, double constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return T(constant);
  } else {
    return MulAdd(Polynomial(x, higher...), x, Vec<T>(T(constant)));
  }
}

/// `x`, or the nearer of `-bound` and `bound`.
template <typename T>
HWY_INLINE Vec<T> Within(Vec<T> x, T bound) {
  return Select(Abs(x) > bound, CopySign(Vec<T>(bound), x), x);
}

constexpr double kLogOfTwo = 0.6931471805599453;

/// 2^x, where that is a normal number, to about 1e-7 in floats and 1e-11 in doubles. It is quicker
/// than `Exp`, which must also overflow and underflow.
template <typename T>
HWY_INLINE Vec<T> PowerOfTwo(Vec<T> x) {
  using Tag = typename Vec<T>::Tag;
  using Limits = std::numeric_limits<T>;
  // The sum's last bits are the nearest whole number, with the bias of an exponent.
  const Vec<T> shift = T(1.5) / Limits::epsilon() + (Limits::max_exponent - 1);
  const Vec<T> sum = x + shift;
  const auto bits =
      hn::ShiftLeft<Limits::digits - 1>(hn::BitCast(hn::RebindToUnsigned<Tag>(), sum.raw));
  const Vec<T> whole = hn::BitCast(Tag(), bits);
  const Vec<T> r = (x - (sum - shift)) * T(kLogOfTwo);
  if constexpr (sizeof(T) == 4) {
    return whole * Polynomial(r, 1, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720.);
  } else {
    return whole * Polynomial(r, 1, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040.,
                              1 / 40320., 1 / 362880.);
  }
}

template <typename T>
HWY_INLINE Vec<T> Ceil(Vec<T> x) {
  return hn::Ceil(x.raw);
}

template <typename T>
HWY_INLINE Vec<T> Trunc(Vec<T> x) {
  return hn::Trunc(x.raw);
}

/// Adding a whole half would carry the number just below a half up to 1.
template <typename T>
HWY_INLINE Vec<T> Round(Vec<T> x) {
  return Trunc(x + CopySign(Vec<T>(T(0.5) - std::numeric_limits<T>::epsilon() / 4), x));
}

template <typename T>
HWY_INLINE Vec<T> Expm1(Vec<T> x) {
  const Vec<T> overflows(sizeof(T) == 4 ? 89 : 710);
  const Vec<T> y = hn::Expm1(typename Vec<T>::Tag(), hn::Min(x.raw, overflows.raw));
  return Select(x == x, y, x);
}

/// `fast` holds where the angle is small enough for Highway to reduce it without losing digits.
template <auto kFunction, typename T>
HWY_INLINE Vec<T> OfAnyAngle(Vec<T> x, Vec<T> fast) {
  const auto is_small = Abs(x) <= T(39000);
  return HWY_LIKELY(All<T>(is_small)) ? fast : Select(is_small, fast, PerLane<kFunction>(x));
}

template <typename T>
HWY_INLINE Vec<T> Sin(Vec<T> x) {
  return OfAnyAngle<op::Sin<T>>(x, Vec<T>(hn::Sin(typename Vec<T>::Tag(), x.raw)));
}

template <typename T>
HWY_INLINE Vec<T> Cos(Vec<T> x) {
  return OfAnyAngle<op::Cos<T>>(x, Vec<T>(hn::Cos(typename Vec<T>::Tag(), x.raw)));
}

template <typename T>
HWY_INLINE Vec<T> Tan(Vec<T> x) {
  const typename Vec<T>::Tag tag;
  return OfAnyAngle<op::Tan<T>>(x, Vec<T>(hn::Sin(tag, x.raw)) / Vec<T>(hn::Cos(tag, x.raw)));
}

template <typename T>
HWY_INLINE Vec<T> Atan(Vec<T> x) {
  return hn::Atan(typename Vec<T>::Tag(), Within(x, T(1e18)).raw);
}

HWY_INLINE Vec<double> Erf(Vec<double> x) { return PerLane<op::Erf<double>>(x); }

/// x P(x^2) / Q(x^2), fitted for the least relative error up to 3.92, beyond which the result
/// rounds to 1.
HWY_INLINE Vec<float> Erf(Vec<float> x) {
  const Vec<float> square = x * x;
  const Vec<float> ratio = x *
                           Polynomial(square, 1.12837923F, 0.189880088F, 5.26793674e-2F,
                                      3.74285877e-3F, 2.84338894e-4F, 2.05387073e-6F) /
                           Polynomial(square, 1, 0.501609802F, 0.113891602F, 1.49240457e-2F,
                                      1.15693512e-3F, 3.81021273e-5F);
  return Select(hn::Or(Abs(x) > 3.92F, Abs(ratio) > 1), CopySign(Vec<float>(1), x), ratio);
}

HWY_INLINE Vec<double> Bell(Vec<double> x) { return Exp(x * x * -0.5); }

/// It is 0 where it would be subnormal.
HWY_INLINE Vec<float> Bell(Vec<float> x) {
  const Vec<float> exponent = x * x * static_cast<float>(-0.5 / kLogOfTwo);
  return Select(exponent < -126, Vec<float>(0), PowerOfTwo(exponent));
}

HWY_INLINE Vec<double> NormalCdf(Vec<double> x) { return PerLane<op::NormalCdf<double>>(x); }

/// The tail is `Bell` times P(|x|) / Q(|x|), fitted in the same way up to where it rounds to 0.
HWY_INLINE Vec<float> NormalCdf(Vec<float> x) {
  const Vec<float> z = hn::Min(Abs(x).raw, Vec<float>(kNormalRange).raw);
  const Vec<float> ratio =
      Polynomial(z, 0.5F, 0.437596112F, 0.182690993F, 4.04420979e-2F, 4.08564461e-3F) /
      Polynomial(z, 1, 1.67307711F, 1.20030046F, 0.468027204F, 0.101379886F, 1.02410698e-2F);
  const Vec<float> tail = Bell(x) * ratio;
  return Select(x < 0, tail, Vec<float>(1) - tail);
}

/// For an `x` that is neither negative nor subnormal. Doubles are right to about 1e-12, and the
/// powers of two are exact.
template <typename T>
HWY_INLINE Vec<T> Log2OfNormal(Vec<T> x) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  const typename V::Tag tag;
  const auto bits_of = [](V value) HWY_ATTR {
    return hn::BitCast(hn::RebindToUnsigned<typename V::Tag>(), value.raw);
  };
  // x is 2^exponent times a `near_one` between the roots of a half and of 2.
  const auto lowest = bits_of(T(0.7071067811865476));
  const auto shifted = hn::Add(bits_of(x), hn::Sub(bits_of(T(1)), lowest));
  const auto fraction = hn::AndNot(bits_of(-Limits::infinity()), shifted);
  const V near_one = hn::BitCast(tag, hn::Add(fraction, lowest));
  constexpr T kWhole = 1 / Limits::epsilon();  // Its last bit is worth 1.
  const V exponent =
      V(hn::BitCast(tag, hn::Or(hn::ShiftRight<Limits::digits - 1>(shifted), bits_of(kWhole)))) -
      (kWhole + (Limits::max_exponent - 1));
  const V s = (near_one - 1) / (near_one + 1);
  const V series = Polynomial(s * s, 1, 1 / 3., 1 / 5., 1 / 7., 1 / 9., 1 / 11., 1 / 13.);
  const V infinity = Limits::infinity();
  return Select(x == 0, -infinity,
                Select(x < infinity, MulAdd(s * T(2 / kLogOfTwo), series, exponent), x));
}

HWY_INLINE Vec<double> Log2(Vec<double> x) { return PerLane<op::Log2<double>>(x); }

HWY_INLINE Vec<float> Log2(Vec<float> x) {
  using V = Vec<float>;
  using Limits = std::numeric_limits<float>;
  const V::Mask is_normal = x >= Limits::min();
  if (HWY_LIKELY(All<float>(is_normal))) return Log2OfNormal(x);
  const V of_small = Log2OfNormal(x * 0x1p23F) - 23;
  return Select(is_normal, Log2OfNormal(x), Select(x < 0, V(Limits::quiet_NaN()), of_small));
}

HWY_INLINE Vec<double> AnyPower(Vec<double> a, Vec<double> b) { return Pow<double>(a, b); }

/// 2^(b log2 |a|) in doubles leaves digits to spare, so a power that a float can hold is exact.
inline Vec<float> AnyPower(Vec<float> a, Vec<float> b) {
#if HWY_TARGET == HWY_SCALAR
  return Pow<float>(a, b);
#else
  using V = Vec<float>;
  const hn::Half<V::Tag> half;
  const auto in_doubles = [&](auto base, auto exponent) HWY_ATTR {
    const auto widen = [](auto x)
                           HWY_ATTR -> Vec<double> { return hn::PromoteTo(Vec<double>::Tag(), x); };
    return hn::DemoteTo(half,
                        PowerOfTwo(Within(widen(exponent) * Log2OfNormal(widen(base)), 200.0)).raw);
  };
  const V size = Abs(a);
  const V magnitude =
      hn::Combine(V::Tag(), in_doubles(hn::UpperHalf(half, size.raw), hn::UpperHalf(half, b.raw)),
                  in_doubles(hn::LowerHalf(half, size.raw), hn::LowerHalf(half, b.raw)));
  const V power = Select(hn::Or(b == 0, size == 1), V(1), magnitude);
  const V of_whole = Select(Trunc(b * 0.5F) * 2 == b, power, CopySign(power, a));
  const auto has_no_root = hn::And(a < 0, size < std::numeric_limits<float>::infinity());
  return Select(Trunc(b) == b, of_whole,
                Select(has_no_root, V(std::numeric_limits<float>::quiet_NaN()), power));
#endif
}

/// Squares, cubes, square roots and the powers in their gradients take short cuts.
template <typename T>
HWY_INLINE Vec<T> Raise(Vec<T> a, Vec<T> b) {
  const auto is_product = hn::Or(b == 1, hn::Or(b == 2, b == 3));
  const Vec<T> product = Select(b == 1, a, Select(b == 2, a * a, a * a * a));
  if (All<T>(is_product)) return product;
  const auto is_root = hn::And(Abs(b) == 0.5F, a >= 0);
  const Vec<T> root = Select(b > 0, Sqrt(Abs(a)), Vec<T>(1) / Sqrt(Abs(a)));
  if (All<T>(is_root)) return root;
  return Select(is_product, product, Select(is_root, root, AnyPower(a, b)));
}

// These come before the template in `vec.h`, which goes lane by lane.
HWY_INLINE Vec<float> Pow(Vec<float> a, Vec<float> b) { return Raise(a, b); }
HWY_INLINE Vec<double> Pow(Vec<double> a, Vec<double> b) { return Raise(a, b); }

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
