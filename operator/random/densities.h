#pragma once

// The logarithm of each distribution's density or mass at `x`, and its slopes. Those of one
// parameter ignore the second. A count has no slope.

#include <limits>

#include "operator/elementwise/scalar_functions.h"

namespace plait::op {

/// The logarithm of the density outside the support.
constexpr double kImpossible = -std::numeric_limits<double>::infinity();

struct Slopes {
  double sample;
  double first;
  double second = 0;
};

/// The logarithm of `base` to the `power`, which is 0 for a power of 0 even at a base of 0.
PLAIT_HOST_DEVICE inline double LogPower(double base, double power) {
  return power == 0 ? 0 : power * Log(base);
}

/// Its slope in `base`.
PLAIT_HOST_DEVICE inline double LogPowerSlope(double base, double power) {
  return power == 0 ? 0 : power / base;
}

struct UniformDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double low, double high) {
    if (x != x) return x;
    return x < low || x > high ? kImpossible : -Log(high - low);
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double, double low, double high) {
    return {0, 1 / (high - low), -1 / (high - low)};
  }
};

struct NormalDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double mu, double sigma) {
    const double z = (x - mu) / sigma;
    return Log(kNormalPeak / sigma) - z * z / 2;
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double mu, double sigma) {
    const double z = (x - mu) / sigma;
    return {-z / sigma, z / sigma, (z * z - 1) / sigma};
  }
};

struct GammaDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double shape, double rate) {
    if (x < 0) return kImpossible;
    return shape * Log(rate) + LogPower(x, shape - 1) - rate * x - LogGamma(shape);
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double shape, double rate) {
    return {LogPowerSlope(x, shape - 1) - rate, Log(rate * x) - Digamma(shape), shape / rate - x};
  }
};

struct ExponentialDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double rate, double) {
    return x < 0 ? kImpossible : Log(rate) - rate * x;
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double rate, double) {
    return {-rate, 1 / rate - x};
  }
};

struct PoissonDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double mean, double) {
    return x < 0 ? kImpossible : LogPower(mean, x) - mean - LogGamma(x + 1);
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double mean, double) {
    return {0, LogPowerSlope(mean, x) - 1};
  }
};

struct NegativeBinomialDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double k, double p) {
    if (x < 0) return kImpossible;
    const double orders = x == 0 ? 0 : LogGamma(x + k) - LogGamma(x + 1) - LogGamma(k);
    return orders + LogPower(p, k) + LogPower(1 - p, x);
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double k, double p) {
    const double orders = x == 0 ? 0 : Digamma(x + k) - Digamma(k);
    return {0, orders + Log(p), LogPowerSlope(p, k) - LogPowerSlope(1 - p, x)};
  }
};

struct GeneralizedNegativeBinomialDensity {
  PLAIT_HOST_DEVICE static double LogAt(double x, double mu, double alpha) {
    if (alpha == 0) return PoissonDensity::LogAt(x, mu, 0);
    return NegativeBinomialDensity::LogAt(x, 1 / alpha, 1 / (1 + mu * alpha));
  }
  PLAIT_HOST_DEVICE static Slopes SlopesAt(double x, double mu, double alpha) {
    const double p = 1 / (1 + mu * alpha);
    const double of_mu = LogPowerSlope(mu, x) - (1 + x * alpha) * p;
    if (alpha == 0) return {0, of_mu, ((x - mu) * (x - mu) - x) / 2};
    const Slopes plain = NegativeBinomialDensity::SlopesAt(x, 1 / alpha, p);
    return {0, of_mu, -plain.first / (alpha * alpha) - plain.second * mu * p * p};
  }
};

/// At a point `x` of the simplex, which like `alpha` has `size` elements.
template <typename T>
PLAIT_HOST_DEVICE double LogDirichletDensity(const T* x, const T* alpha, int64_t size) {
  double total = 0;
  double sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (x[i] < 0) return kImpossible;
    total += alpha[i];
    sum += LogPower(x[i], alpha[i] - 1.0) - LogGamma<double>(alpha[i]);
  }
  return sum + LogGamma(total);
}

}  // namespace plait::op
