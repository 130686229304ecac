#include "operator/vision/survivors.h"

#include "base/span.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/vision/survivors.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

using vision::Box, vision::Survivors;

// A NaN in either box makes its area NaN, and so suppresses nothing, whatever the sides come to.
template <typename T>
bool AnyOverlaps(Span<const typename Survivors<T>::Group> groups, const Box<T>& box, T threshold) {
  using V = Vec<T>;
  const auto shared = [](const T* starts, const T* ends, V start, V end) HWY_ATTR {
    const V length =
        V(hn::Min(V::Load(ends).raw, end.raw)) - hn::Max(V::Load(starts).raw, start.raw);
    return V(hn::Max(length.raw, V(0).raw));
  };
  const V area = box.area();
  for (const auto& kept : groups) {
    for (int i = 0; i < kept.kSize; i += V::kLanes) {
      const V both = shared(kept.left + i, kept.right + i, box.left, box.right) *
                     shared(kept.top + i, kept.bottom + i, box.top, box.bottom);
      const V overlap = both / (V::Load(kept.area + i) + area - both);
      if (!hn::AllFalse(typename V::Tag(), overlap > threshold)) return true;
    }
  }
  return false;
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op::vision {

template <typename T>
bool Survivors<T>::Admit(const Box<T>& box, T threshold) {
  if (PLAIT_SIMD(AnyOverlaps<T>)(groups_, box, threshold)) return false;
  const int64_t lane = count_++ % Group::kSize;
  Group& group = lane == 0 ? groups_.emplace_back() : groups_.back();
  group.left[lane] = box.left;
  group.top[lane] = box.top;
  group.right[lane] = box.right;
  group.bottom[lane] = box.bottom;
  group.area[lane] = box.area();
  return true;
}

template class Survivors<float>;
template class Survivors<double>;

}  // namespace plait::op::vision
#endif
