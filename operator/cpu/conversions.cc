#include "operator/cpu/conversions.h"

#include <cmath>

#include "base/dtype.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/conversions.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Wide = hn::ScalableTag<float>;
using Narrow = hn::Rebind<hwy::float16_t, Wide>;

// Where Highway emulates the instructions, it truncates, and has no infinity.
constexpr bool kHasInstructions = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;
constexpr int64_t kLanes = hn::MaxLanes(Wide());
// Formulas convert a block at a time. The next one can arrive while they compute.
constexpr int64_t kAhead = 1024;

constexpr int64_t OnVectors(int64_t count) {
  return kHasInstructions ? count / kLanes * kLanes : 0;
}

void NarrowRun(const float* from, Float16* to, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i < OnVectors(count); i += kLanes) {
    __builtin_prefetch(to + i + kAhead);
    hn::StoreU(hn::DemoteTo(Narrow(), hn::LoadU(Wide(), from + i)), Narrow(),
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = Float16(from[i]);
}

void WidenRun(const Float16* from, float* to, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i < OnVectors(count); i += kLanes) {
    __builtin_prefetch(from + i + kAhead);
    const auto halves = hn::LoadU(Narrow(), reinterpret_cast<const hwy::float16_t*>(from + i));
    hn::StoreU(hn::PromoteTo(Wide(), halves), Wide(), to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

// `Convert` has branches, which no compiler vectorises. Floats that fit in int32 need none.
template <typename To>
void TruncateBlocks(const float* from, To* to, int64_t count) {
  constexpr int kBlock = 64;
  for (; count >= kBlock; count -= kBlock, from += kBlock, to += kBlock) {
    int32_t misfits = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kBlock; ++i) misfits |= std::abs(from[i]) < 0x1p31F ? 0 : -1;
    if (misfits == 0) {
#pragma GCC unroll 8
      for (int i = 0; i < kBlock; ++i) to[i] = static_cast<To>(static_cast<int32_t>(from[i]));
    } else {
      for (int i = 0; i < kBlock; ++i) to[i] = Convert<To>(from[i]);
    }
  }
  for (int64_t i = 0; i < count; ++i) to[i] = Convert<To>(from[i]);
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void ConvertRun(const float* from, Float16* to, int64_t count) {
  PLAIT_SIMD(NarrowRun)(from, to, count);
}

void ConvertRun(const Float16* from, float* to, int64_t count) {
  PLAIT_SIMD(WidenRun)(from, to, count);
}

template <typename To>
void TruncateRun(const float* from, To* to, int64_t count) {
  PLAIT_SIMD(TruncateBlocks<To>)(from, to, count);
}
template void TruncateRun(const float*, uint8_t*, int64_t);
template void TruncateRun(const float*, int8_t*, int64_t);
template void TruncateRun(const float*, int32_t*, int64_t);
template void TruncateRun(const float*, int64_t*, int64_t);

}  // namespace plait::op
#endif
