#include "operator/cpu/halves.h"

#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/halves.cc"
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

void NarrowRun(const float* from, Float16* to, int64_t count) {
  int64_t i = 0;
  for (; kHasInstructions && i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(Narrow(), hn::LoadU(Wide(), from + i)), Narrow(),
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = Float16(from[i]);
}

void WidenRun(const Float16* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; kHasInstructions && i + kLanes <= count; i += kLanes) {
    const auto halves = hn::LoadU(Narrow(), reinterpret_cast<const hwy::float16_t*>(from + i));
    hn::StoreU(hn::PromoteTo(Wide(), halves), Wide(), to + i);
  }
  for (; i < count; ++i) to[i] = static_cast<float>(from[i]);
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

}  // namespace plait::op
#endif
