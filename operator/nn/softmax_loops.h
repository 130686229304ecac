#pragma once

#include "operator/axes.h"
#include "operator/tensor.h"

namespace plait::op {

/// The softmax of `scale * x` along the middle axis of `shape`, or its logarithm. The loops are
/// threaded, and take float32 or float64. The result may be the same memory as any operand.
struct Softmax {
  void Forward(const Tensor& x, const Tensor& y) const;
  void Backward(const Tensor& dy, const Tensor& y, const Tensor& dx) const;

  AxisSplit shape;
  bool log = false;
  double scale = 1;
};

}  // namespace plait::op
