#pragma once

// LayerNorm, GroupNorm, InstanceNorm and L2Normalization are one computation on lines of items:
// gamma (x - mean) / deviation + beta. They differ in what a line is, and in what indexes gamma.

#include <algorithm>

#include "base/arithmetic.h"
#include "operator/attr.h"
#include "operator/axes.h"
#include "operator/kernel.h"

namespace plait::op {

/// A call in the form that kernels take.
struct Normalization {
  enum Scaling {
    kNone,     ///< No gamma or beta, and no mean either: the deviation is the line's length.
    kByPlace,  ///< They have an item for each place along a line.
    kByLine,   ///< Successive lines take their `period` items in turn.
  };

  PLAIT_HOST_DEVICE bool centers() const { return scaling != kNone; }
  int64_t lines() const { return shape.outer * shape.inner; }
  /// What a line's sums are multiplied by.
  double share() const { return centers() ? 1 / static_cast<double>(shape.length) : 1; }
  /// Squares are taken about the mean of this many leading items. That lies within three deviations
  /// of the true mean, so little cancels however large the mean is.
  int64_t sample() const { return std::min(shape.length, RoundUp(CeilDiv(shape.length, 8), 16)); }

  /// The lines lie along the middle axis.
  AxisSplit shape;
  Scaling scaling;
  int64_t period;
  double eps;
};

/// The settings of the four operators and of their gradient.
struct NormalizationFields {
  enum Kind { kLayer, kGroup, kInstance, kL2 };
  enum Mode { kOverInstance, kOverChannels, kOverSpace };

  int kind = kLayer;
  int64_t axis = 1;
  int64_t num_groups = 1;
  Scalar eps;
  bool output_mean_var = false;
  int mode = kOverInstance;

  /// The size of gamma and beta.
  int64_t Parameters(const Shape& x) const {
    return kind == kGroup ? num_groups : x[NormalizeAxis(axis, x.rank())];
  }

  Normalization Over(const Shape& x) const {
    const auto lines = [&](AxisSplit shape, Normalization::Scaling scaling) {
      return Normalization{shape, scaling, Parameters(x), eps.As<double>()};
    };
    if (kind == kLayer) return lines(SplitAt(x, axis), Normalization::kByPlace);
    const auto [batch, channels, pixels] = SplitAt(x, 1);
    if (kind == kGroup) {
      return lines({batch * num_groups, channels / num_groups * pixels, 1}, Normalization::kByLine);
    }
    const AxisSplit planes{batch * channels, pixels, 1};
    if (kind == kInstance) {
      const int last = x.rank() - 1;
      const bool is_last = NormalizeAxis(axis, x.rank()) != 1;
      return lines(is_last ? AxisSplit{batch, x.Product(1, last), x[last]} : planes,
                   Normalization::kByLine);
    }
    if (mode == kOverInstance) return lines({batch, channels * pixels, 1}, Normalization::kNone);
    return lines(mode == kOverSpace ? planes : SplitAt(x, 1), Normalization::kNone);
  }
};

// The CPU's kernels, for float32 and float64.

/// From data, and perhaps gamma and beta, to the result, and perhaps each line's mean and
/// deviation.
void NormalizeCpu(const NormalizationFields& p, const KernelCall& k);
/// From grad, data and perhaps gamma, to the gradients of data, and perhaps of gamma and beta.
void NormalizeGradCpu(const NormalizationFields& p, const KernelCall& k);

/// The elements of an array that a call may lack, or null.
template <typename T>
T* ElementsIfAny(Span<const Tensor> arrays, size_t index) {
  return index < arrays.size() ? arrays[index].data<T>() : nullptr;
}

}  // namespace plait::op
