#pragma once

#include <utility>

#include "operator/tensor.h"

namespace plait::op {

/// The elements of `x` from number `first` on, as many as fill `shape`.
inline Tensor PartOf(const Tensor& x, int64_t first, Shape shape) {
  return {x.bytes() + first * SizeOf(x.dtype), std::move(shape), x.dtype};
}

}  // namespace plait::op
