#pragma once

#include "base/dtype.h"

namespace plait::op {

/// The dtype in which kernels compute on arrays of `dtype`, and keep values for the gradient.
constexpr DType WideType(DType dtype) { return Contains(kHalves, dtype) ? DType::kFloat32 : dtype; }

}  // namespace plait::op
