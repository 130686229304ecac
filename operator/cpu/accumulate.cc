#include "operator/cpu/accumulate.h"

#include "base/parallel.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/accumulate.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// Adds with whole vectors while they fit, and then with ever narrower ones.
template <typename Tag, typename T>
HWY_INLINE void AddRun(Tag tag, const T* from, int64_t length, T* to) {
  constexpr int64_t kLanes = hn::MaxLanes(Tag());
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    hn::StoreU(hn::Add(hn::LoadU(tag, to + i), hn::LoadU(tag, from + i)), tag, to + i);
  }
  if constexpr (kLanes > 1) {
    if (i < length) AddRun(hn::Half<Tag>(), from + i, length - i, to + i);
  }
}

template <typename T>
void AddRowsAt(Rows<const T> from, int64_t length, T* to, Span<const int64_t> offsets) {
  for (const int64_t offset : offsets) {
    AddRun(typename Vec<T>::Tag(), from.data, length, to + offset);
    from.data += from.stride;
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
void AddRowsAt(Rows<const T> from, int64_t length, T* to, Span<const int64_t> offsets) {
  PLAIT_SIMD(AddRowsAt<T>)(from, length, to, offsets);
}

template <typename T>
void SumIntoFirstRow(Rows<T> rows, int64_t count, int64_t length) {
  if (count == 1) return;
  ParallelFor(length, /*grain=*/2048, [&](int64_t first, int64_t last) {
    for (int64_t i = 1; i < count; ++i)
      AddRowsAt<T>(rows.From(i, first), last - first, rows.data, {first});
  });
}

template void AddRowsAt(Rows<const float>, int64_t, float*, Span<const int64_t>);
template void AddRowsAt(Rows<const double>, int64_t, double*, Span<const int64_t>);
template void SumIntoFirstRow(Rows<float>, int64_t, int64_t);
template void SumIntoFirstRow(Rows<double>, int64_t, int64_t);

}  // namespace plait::op
#endif
