#pragma once

// A file with vector kernels includes itself once for each target:
//
//   #include "operator/cpu/simd.h"  // And every other ordinary header.
//
//   #define HWY_TARGET_INCLUDE "operator/family/scale.cc"
//   #include <hwy/foreach_target.h>
//   #include "operator/cpu/vec.h"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace plait::op::HWY_NAMESPACE { template <typename T> void Scale(T* x, int64_t n) {...} }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace plait::op { ... PLAIT_SIMD(Scale<float>)(x, n); ... }
//   #endif

#include "base/simd.h"

namespace plait::op {

/// The name of the instruction set that the kernels use, as seen from inside their library.
const char* SimdTargetName();

}  // namespace plait::op
