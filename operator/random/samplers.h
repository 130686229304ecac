#pragma once

// How each distribution makes an element from standard draws, on every device. Every sampler does
// bounded work, and gives NaN for a negative shape, rate or mean count. Those of one parameter
// ignore a second.

#include <cmath>
#include <cstdint>
#include <limits>

#include "base/dtype.h"
#include "operator/elementwise/scalar_functions.h"
#include "operator/random/sources.h"

namespace plait::op {

/// For a `Sample` whose rows are all alike.
template <typename Sampler>
struct InEveryRow {
  PLAIT_HOST_DEVICE Sampler operator()(int64_t) const { return sampler; }

  Sampler sampler;
};

/// Narrowing may round a value up to `high`. Such values wrap to `low`.
template <typename T>
struct UniformSampler {
  using Real = Widened<T>;
  using Source = Units<Real>;

  PLAIT_HOST_DEVICE UniformSampler(double low, double high) : low(Real(low)), high(Real(high)) {}

  PLAIT_HOST_DEVICE T operator()(Real unit) const {
    const Real half_range = high / 2 - low / 2;  // The whole range might overflow.
    const auto value = static_cast<Real>(T(2 * (low / 2 + unit * half_range)));
    return T(value >= high && half_range >= 0 ? low : value);
  }

  Real low;
  Real high;
};

template <typename T>
struct NormalSampler {
  using Source = Normals<T>;

  PLAIT_HOST_DEVICE NormalSampler(double loc, double scale) : loc(T(loc)), scale(T(scale)) {}

  PLAIT_HOST_DEVICE T operator()(T standard) const { return loc + scale * standard; }

  T loc;
  T scale;
};

constexpr double kNoSample = std::numeric_limits<double>::quiet_NaN();

template <typename T>
struct ExponentialSampler {
  using Source = Units<T>;

  PLAIT_HOST_DEVICE ExponentialSampler(double rate, double)
      : scale(T(rate >= 0 ? 1 / rate : kNoSample)) {}

  PLAIT_HOST_DEVICE T operator()(T unit) const { return scale * (0 - std::log(1 - unit)); }

  T scale;
};

/// Each try of a method below succeeds at least three times in four, so no call gets this far.
constexpr int kMostTries = 64;

/// With scale 1, by Marsaglia and Tsang, "A simple method for generating gamma variables".
PLAIT_HOST_DEVICE inline double DrawGamma(RandomStream& stream, double shape) {
  if (!(shape >= 0)) return kNoSample;
  if (shape == 0 || std::isinf(shape)) return shape;
  // The method needs a shape of at least 1. A power of a uniform value takes the 1 off again.
  const double shrink = shape < 1 ? std::exp(std::log(stream.Uniform()) / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  const double c = 1 / (3 * std::sqrt(d));
  for (int tries = 0; tries < kMostTries; ++tries) {
    const double z = stream.Normal();
    const double root = 1 + c * z;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = stream.Uniform();
    if (u < 1 - 0.0331 * z * z * z * z || std::log(u) < z * z / 2 + d * (1 - v + std::log(v))) {
      return d * v * shrink;
    }
  }
  return shape;
}

/// The logarithm of the chance of `count`. For large ones the terms of the plain formula cancel, so
/// Stirling's series replaces the factorial.
PLAIT_HOST_DEVICE inline double LogPoissonChance(double count, double mean) {
  if (count < 64) return count * std::log(mean) - mean - LogGamma(count + 1);
  const double series = (1.0 / 12 - 1 / (360 * count * count)) / count;
  return count * std::log1p((mean - count) / count) + (count - mean) -
         std::log(kTwoPi * count) / 2 - series;
}

/// Small means go by inversion, and others by Hörmann, "The transformed rejection method for
/// generating Poisson random variables".
PLAIT_HOST_DEVICE inline double DrawPoisson(RandomStream& stream, double mean) {
  if (!(mean >= 0)) return kNoSample;
  if (std::isinf(mean)) return mean;
  if (mean < 10) {
    constexpr int kBeyondAnyChance = 64;
    double rest = stream.Uniform();
    int count = 0;
    for (double chance = std::exp(-mean); rest > chance && count < kBeyondAnyChance;) {
      rest -= chance;
      chance *= mean / ++count;
    }
    return count;
  }

  const double b = 0.931 + 2.53 * std::sqrt(mean);
  const double a = -0.059 + 0.02483 * b;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const double u = stream.Uniform() - 0.5;
    const double v = stream.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double count = std::floor((2 * a / margin + b) * u + mean + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (std::log(height) <= LogPoissonChance(count, mean)) return count;
  }
  return std::floor(mean);
}

/// The base of samplers that take as many draws as they need, and compute in double.
struct StreamSampler {
  using Source = Streams;
};

template <typename T>
struct GammaSampler : StreamSampler {
  PLAIT_HOST_DEVICE GammaSampler(double shape, double scale)
      : shape(shape), scale(scale >= 0 ? scale : kNoSample) {}

  PLAIT_HOST_DEVICE T operator()(RandomStream stream) const {
    return T(scale * DrawGamma(stream, shape));
  }

  double shape;
  double scale;
};

template <typename T>
struct PoissonSampler : StreamSampler {
  PLAIT_HOST_DEVICE PoissonSampler(double mean, double) : mean(mean) {}

  PLAIT_HOST_DEVICE T operator()(RandomStream stream) const { return T(DrawPoisson(stream, mean)); }

  double mean;
};

/// A Poisson count whose mean is itself drawn from a gamma distribution.
template <typename T>
struct NegativeBinomialSampler : StreamSampler {
  PLAIT_HOST_DEVICE NegativeBinomialSampler(double successes, double chance)
      : successes(successes),
        odds(chance >= 0 && chance <= 1 ? (1 - chance) / chance : kNoSample) {}

  PLAIT_HOST_DEVICE T operator()(RandomStream stream) const {
    return T(DrawPoisson(stream, odds * DrawGamma(stream, successes)));
  }

  double successes;
  double odds;
};

/// The same, by its mean and dispersion. With no dispersion it is Poisson's distribution.
template <typename T>
struct GeneralizedNegativeBinomialSampler : StreamSampler {
  PLAIT_HOST_DEVICE GeneralizedNegativeBinomialSampler(double mean, double dispersion)
      : mean(mean), shape(1 / dispersion) {}

  PLAIT_HOST_DEVICE T operator()(RandomStream stream) const {
    const double factor = std::isinf(shape) ? 1 : DrawGamma(stream, shape) / shape;
    return T(DrawPoisson(stream, mean * factor));
  }

  double mean;
  double shape;
};

/// Scales 128 random bits to the range. No value is favoured by more than a part in 2^64.
template <typename T>
struct RandintSampler {
  using Source = WholeBlocks;

  RandintSampler(int64_t low, int64_t high)
      : low(static_cast<uint64_t>(low)), range(static_cast<uint64_t>(high) - this->low) {}

  PLAIT_HOST_DEVICE T operator()(const uint32_t* words) const {
    const __uint128_t upper = uint64_t{words[0]} << 32 | words[1];
    const __uint128_t lower = uint64_t{words[2]} << 32 | words[3];
    return static_cast<T>(low +
                          static_cast<uint64_t>((upper * range + (lower * range >> 64)) >> 64));
  }

  uint64_t low;
  uint64_t range;
};

/// For `DrawMask`.
template <typename T>
struct MaskSampler {
  using Real = Widened<T>;
  using Source = Words;

  explicit MaskSampler(double rate)
      : threshold(static_cast<uint32_t>(rate * 0x1p32)), scale(static_cast<Real>(1 / (1 - rate))) {}

  PLAIT_HOST_DEVICE T operator()(uint32_t word) const { return T(word >= threshold ? scale : 0); }

  uint32_t threshold;
  Real scale;
};

}  // namespace plait::op
