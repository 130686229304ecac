#pragma once

#include "base/arithmetic.h"
#include "operator/axes.h"
#include "operator/tensor.h"

namespace plait::op {

/// The softmax of `scale * x` along the middle axis of `shape`, or its logarithm. The loops are
/// threaded, and take float32 or float64. The result may be the same memory as any operand.
struct Softmax {
  void Forward(const Tensor& x, const Tensor& y) const;
  void Backward(const Tensor& dy, const Tensor& y, const Tensor& dx) const;

  /// How many leading scores of a line take part.
  PLAIT_HOST_DEVICE int64_t Kept(int64_t line) const {
    if (lengths == nullptr || lengths[line] > shape.length) return shape.length;
    return lengths[line] > 0 ? lengths[line] : 0;
  }

  AxisSplit shape;
  bool log = false;
  /// Not 0.
  double scale = 1;
  /// One for each line, or null. `Backward` needs none.
  const int64_t* lengths = nullptr;
};

}  // namespace plait::op
