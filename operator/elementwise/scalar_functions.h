#pragma once

// What formulas may call beyond `operator/scalar_math.h`, on plain numbers. `vec_functions.h` has
// the common ones on vectors. This text is part of each fused GPU kernel.

#include <cmath>
#include <type_traits>

#include "operator/scalar_math.h"

namespace plait::op {

/// The base of a formula that has no vector form. Its `T` is always a plain number.
struct OneByOne {};

/// The base of a vector formula so long that it keeps too few loads in flight to hide the wait for
/// main memory. Over a large array its operand is fetched ahead, which would slow a short one.
struct Lengthy {};

constexpr double kPi = 3.141592653589793;
constexpr double kRootOfPi = 1.772453850905516;
/// The standard normal density at 0.
constexpr double kNormalPeak = 0.3989422804014327;
/// Further than this from 0, that density is too small for a double.
constexpr double kNormalRange = 40;

// Rounding leaves an integer as it is, with every digit.
template <typename T>
PLAIT_HOST_DEVICE T Floor(T x) {
  if constexpr (!std::is_integral_v<T>) x = std::floor(x);
  return x;
}
template <typename T>
PLAIT_HOST_DEVICE T Ceil(T x) {
  if constexpr (!std::is_integral_v<T>) x = std::ceil(x);
  return x;
}
template <typename T>
PLAIT_HOST_DEVICE T Trunc(T x) {
  if constexpr (!std::is_integral_v<T>) x = std::trunc(x);
  return x;
}
/// Halves go away from zero.
template <typename T>
PLAIT_HOST_DEVICE T Round(T x) {
  if constexpr (!std::is_integral_v<T>) x = std::round(x);
  return x;
}

template <typename T>
PLAIT_HOST_DEVICE T Expm1(T x) {
  return std::expm1(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Log2(T x) {
  return std::log2(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Sin(T x) {
  return std::sin(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Cos(T x) {
  return std::cos(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Tan(T x) {
  return std::tan(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Atan(T x) {
  return std::atan(x);
}
template <typename T>
PLAIT_HOST_DEVICE T Erf(T x) {
  return std::erf(x);
}

/// exp(-x^2 / 2).
template <typename T>
PLAIT_HOST_DEVICE T Bell(T x) {
  return Exp(x * x * T(-0.5));
}

/// The chance that a standard normal value is below `x`, with its digits kept in the lower tail.
template <typename T>
PLAIT_HOST_DEVICE T NormalCdf(T x) {
  return T(0.5) * std::erfc(x * T(-0.7071067811865476));
}

/// Winitzki's closed form is within 0.2%, and each of Halley's steps triples the digits.
template <typename T>
PLAIT_HOST_DEVICE T InverseErf(T y) {
  const double size = Abs(y);
  if (!(size < 1)) return y / Sqrt(1 - Abs(y));  // Infinite at the ends, and NaN beyond.
  constexpr double kShape = 0.147;
  const double log_of_rest = Log1p(-size * size);
  const double middle = 2 / (kPi * kShape) + log_of_rest / 2;
  double x = Sqrt(Sqrt(middle * middle - log_of_rest / kShape) - middle);
  for (int step = 0; step < (sizeof(T) == 4 ? 2 : 3); ++step) {
    const double excess = size < 0.5 ? std::erf(x) - size : (1 - size) - std::erfc(x);
    const double newton = excess * Exp(x * x) * (kRootOfPi / 2);
    x -= newton / (1 + x * newton);
  }
  return T(std::copysign(x, double{y}));
}

template <typename T>
PLAIT_HOST_DEVICE T LogGamma(T x) {
#ifdef __CUDA_ARCH__
  return std::lgamma(x);
#else
  int sign = 0;  // Plain lgamma puts this in a global, which threads would race for.
  return T(lgamma_r(x, &sign));
#endif
}

/// Reflection and the recurrence bring the argument to where the asymptotic series is exact.
template <typename T>
PLAIT_HOST_DEVICE T Digamma(T argument) {
  double x = argument;
  double sum = 0;
  if (x <= 0) {
    sum = -kPi / std::tan(kPi * (x - Round(x)));
    x = 1 - x;
  }
  for (; x < 10; x += 1) sum -= 1 / x;
  const double r = 1 / (x * x);
  const double last_terms = 1.0 / 240 - r * (1.0 / 132 - r * (691.0 / 32760 - r / 12));
  const double series = r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * last_terms)));
  return T(sum + Log(x) - 0.5 / x - series);
}

}  // namespace plait::op
