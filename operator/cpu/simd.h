#pragma once

// Run-time choice among the instruction sets that Highway compiles a file for.
//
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

#include <hwy/targets.h>

#include <cstdint>

namespace plait::op {

/// The Highway target in use: the best that the processor has, unless `PLAIT_SIMD` names another.
int64_t SimdTarget();

/// The name of `SimdTarget`, as `PLAIT_SIMD` spells it: "avx512", "avx2" or "baseline".
const char* SimdTargetName();

/// Picks the version for `SimdTarget`. Those that were not compiled are null.
template <typename Function>
Function PickSimd(Function baseline, decltype(baseline) avx2, decltype(baseline) avx512) {
  const int64_t target = SimdTarget();
  if (target == HWY_AVX3 && avx512 != nullptr) return avx512;
  return target == HWY_AVX2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace plait::op

/// The version of a per-target function, or of a template with one argument, for this processor.
#define PLAIT_SIMD(function)                                                       \
  ::plait::op::PickSimd(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                        HWY_CHOOSE_AVX3(function))
