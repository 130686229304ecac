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

#include <array>
#include <limits>

#include "operator/cpu/vec.h"
#include "operator/elementwise/scalar_functions.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

using op::Ceil, op::Floor, op::Log, op::Round, op::Trunc;

/// Applies a function of plain numbers to each lane.
template <auto kFunction, typename T, typename... More>
Vec<T> PerLane(Vec<T> first, More... more) {
  using Lanes = std::array<T, Vec<T>::kLanes>;
  const auto spill = [](Vec<T> x) HWY_ATTR {
    Lanes lanes;
    x.Store(lanes.data());
    return lanes;
  };
  const auto apply = [](Lanes y, const auto&... others) {
    for (size_t i = 0; i < y.size(); ++i) y[i] = kFunction(y[i], others[i]...);
    return y;
  };
  return Vec<T>::Load(apply(spill(first), spill(more)...).data());
}

template <typename T>
HWY_INLINE bool All(typename Vec<T>::Mask mask) {
  return hn::AllTrue(typename Vec<T>::Tag(), mask);
}

template <typename T>
HWY_INLINE Vec<T> CopySign(Vec<T> magnitude, Vec<T> sign) {
  return hn::CopySign(magnitude.raw, sign.raw);
}

/// The coefficients start with the constant.
template <typename... Higher>
HWY_INLINE Vec<float> Polynomial([[maybe_unused]] Vec<float> x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return constant;
  } else {
    return MulAdd(Polynomial(x, higher...), x, Vec<float>(constant));
  }
}

template <typename T>
HWY_INLINE Vec<T> Floor(Vec<T> x) {
  return hn::Floor(x.raw);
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

HWY_INLINE Vec<double> NormalCdf(Vec<double> x) { return PerLane<op::NormalCdf<double>>(x); }

/// The tail is exp(-x^2 / 2) P(|x|) / Q(|x|), fitted in the same way up to where it rounds to 0.
HWY_INLINE Vec<float> NormalCdf(Vec<float> x) {
  const Vec<float> z = Min(Abs(x), Vec<float>(kNormalRange));
  const Vec<float> ratio =
      Polynomial(z, 0.5F, 0.437596112F, 0.182690993F, 4.04420979e-2F, 4.08564461e-3F) /
      Polynomial(z, 1, 1.67307711F, 1.20030046F, 0.468027204F, 0.101379886F, 1.02410698e-2F);
  const Vec<float> tail = Exp(x * x * -0.5F) * ratio;
  return Select(x < 0, tail, Vec<float>(1) - tail);
}

HWY_INLINE Vec<double> AnyPower(Vec<double> a, Vec<double> b) {
  return PerLane<op::Pow<double>>(a, b);
}

/// exp(b log |a|) in doubles leaves digits to spare, so a power that a float can hold is exact.
inline Vec<float> AnyPower(Vec<float> a, Vec<float> b) {
#if HWY_TARGET == HWY_SCALAR
  return PerLane<op::Pow<float>>(a, b);
#else
  using V = Vec<float>;
  const hn::Half<V::Tag> half;
  const auto in_doubles = [&](auto base, auto exponent) HWY_ATTR {
    const auto widen = [](auto x)
                           HWY_ATTR -> Vec<double> { return hn::PromoteTo(Vec<double>::Tag(), x); };
    return hn::DemoteTo(half, Exp(widen(exponent) * Log(widen(base))).raw);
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

HWY_INLINE Vec<float> Pow(Vec<float> a, Vec<float> b) { return Raise(a, b); }
HWY_INLINE Vec<double> Pow(Vec<double> a, Vec<double> b) { return Raise(a, b); }

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
