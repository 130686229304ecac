#include "operator/cpu/past_cache.h"

#include <hwy/cache_control.h>

#include <cstring>

#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/past_cache.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

void StreamBytes(const uint8_t* from, uint8_t* to, int64_t bytes) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint8_t> tag;
  for (int64_t i = 0; i < bytes; i += hn::MaxLanes(tag)) {
    hn::Stream(hn::LoadU(tag, from + i), tag, to + i);
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

// Only whole lines go straight to memory.
void CopyPastCache(const void* from, void* to, int64_t bytes) {
  constexpr int64_t kLine = 64;
  const auto* source = static_cast<const uint8_t*>(from);
  auto* target = static_cast<uint8_t*>(to);
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % kLine);
  const int64_t tail = bytes - (bytes - head) % kLine;
  std::memcpy(target, source, head);
  PLAIT_SIMD(StreamBytes)(source + head, target + head, tail - head);
  std::memcpy(target + tail, source + tail, bytes - tail);
}

void FinishStoresPastCache() { hwy::FlushStream(); }

}  // namespace plait::op
#endif
