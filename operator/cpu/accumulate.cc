#include "operator/cpu/accumulate.h"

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

template <typename T>
void AddItemsAt(Rows<const T> from, T* to, Span<const int64_t> rows, Span<const int64_t> columns) {
  using V = Vec<T>;
  const auto length = static_cast<int64_t>(columns.size());
  for (const int64_t row : rows) {
    for (int64_t j = 0; j < length;) {
      T* place = to + row + columns[j];
      const int64_t last = j + V::kLanes - 1;
      if (last < length && columns[last] - columns[j] == V::kLanes - 1) {
        (V::Load(place) + V::Load(from.data + j)).Store(place);
        j += V::kLanes;
      } else {
        *place += from.data[j++];
      }
    }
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
void AddItemsAt(Rows<const T> from, T* to, Span<const int64_t> rows, Span<const int64_t> columns) {
  PLAIT_SIMD(AddItemsAt<T>)(from, to, rows, columns);
}

template void AddRowsAt(Rows<const float>, int64_t, float*, Span<const int64_t>);
template void AddRowsAt(Rows<const double>, int64_t, double*, Span<const int64_t>);
template void AddItemsAt(Rows<const float>, float*, Span<const int64_t>, Span<const int64_t>);
template void AddItemsAt(Rows<const double>, double*, Span<const int64_t>, Span<const int64_t>);

}  // namespace plait::op
#endif
