// Vector loops along the middle axis of an array. See `simd.h` for how to include it.
//
// A formula is written once for a line of vectors, which is a `Row` or `Columns`. It is handed
// `(place in the array, lanes in use, place along the line)` for each vector.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_CPU_LINES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_CPU_LINES_H
#undef PLAIT_OPERATOR_CPU_LINES_H
#else
#define PLAIT_OPERATOR_CPU_LINES_H
#endif

#include "base/parallel.h"
#include "operator/axes.h"
#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// One contiguous line, whose items share the lanes.
template <typename T>
struct Row {
  /// The items of a line in one vector.
  static constexpr int64_t kStep = Vec<T>::kLanes;

  /// Calls `body` for the vector that starts at item `i`, and ends within the line.
  template <typename Body>
  HWY_INLINE void Visit(int64_t i, Body body) const {
    body(start + i, kStep, i);
  }
  /// Calls `body` for each vector from item `first` on.
  template <typename Body>
  HWY_INLINE void ForEach(Body body, int64_t first = 0) const {
    ForEachVector<T>(length - first, [&](int64_t i, int64_t lanes)
                                         HWY_ATTR { body(start + first + i, lanes, first + i); });
  }

  // These finish a lane-wise reduction, so that each lane holds the result for its line.
  HWY_INLINE static Vec<T> Sum(Vec<T> x) { return SumOfLanes(x); }
  HWY_INLINE static Vec<T> Max(Vec<T> x) { return hn::MaxOfLanes(typename Vec<T>::Tag(), x.raw); }

  // These move what has one value for each line.
  HWY_INLINE Vec<T> LoadByLine(const T* from) const { return *from; }
  HWY_INLINE void StoreByLine(Vec<T> x, T* to) const { *to = hn::GetLane(x.raw); }

  // These move what has one value for each place along a line. Unused lanes must hold zero.
  HWY_INLINE static Vec<T> LoadByPlace(const T* from, int64_t lanes) {
    return Vec<T>::Load(from, lanes);
  }
  HWY_INLINE static void AddByPlace(Vec<T> x, T* to, int64_t lanes) {
    (Vec<T>::Load(to, lanes) + x).Store(to, lanes);
  }

  /// Asks for the same place in the next line, so that a pass which works in the cache keeps memory
  /// busy too. That may be beyond the array, which does no harm.
  HWY_INLINE void PrefetchNext(const T* item) const { __builtin_prefetch(item + length); }

  /// Among all the array's lines.
  int64_t number;
  int64_t start;
  int64_t length;
};

/// `count` lines side by side, one in each lane.
template <typename T>
struct Columns {
  static constexpr int64_t kStep = 1;

  template <typename Body>
  HWY_INLINE void Visit(int64_t i, Body body) const {
    body(start + i * stride, count, i);
  }
  template <typename Body>
  [[gnu::flatten]] void ForEach(Body body, int64_t first = 0) const {
    for (int64_t i = first; i < length; ++i) Visit(i, body);
  }

  HWY_INLINE static Vec<T> Sum(Vec<T> x) { return x; }
  HWY_INLINE static Vec<T> Max(Vec<T> x) { return x; }

  HWY_INLINE Vec<T> LoadByLine(const T* from) const { return Vec<T>::Load(from, count); }
  HWY_INLINE void StoreByLine(Vec<T> x, T* to) const { x.Store(to, count); }

  HWY_INLINE static Vec<T> LoadByPlace(const T* from, int64_t) { return *from; }
  HWY_INLINE static void AddByPlace(Vec<T> x, T* to, int64_t) { *to += SumOfLanes(x); }

  HWY_INLINE void PrefetchNext(const T*) const {}

  /// That of the first.
  int64_t number;
  int64_t start;
  int64_t length;
  int64_t stride;
  int64_t count;
};

/// An array as a numbered list of rows, or of columns.
template <typename T>
class Lines {
 public:
  explicit Lines(AxisSplit shape) : shape_(shape), strips_(CeilDiv(shape.inner, kLanes)) {}

  int64_t count() const { return shape_.outer * strips_; }
  /// How many are worth a hand-off, if each item is the work of `work` light ones.
  int64_t Grain(int64_t work) const {
    return GrainFor(work * shape_.length * std::min(shape_.inner, kLanes));
  }

  template <typename Body>
  [[gnu::flatten]] void ForEach(int64_t first, int64_t last, Body body) const {
    const auto [outer, length, inner] = shape_;
    for (int64_t i = first; i < last; ++i) {
      if (inner == 1) {
        body(Row<T>{i, i * length, length});
      } else {
        const int64_t slab = i / strips_;
        const int64_t column = i % strips_ * kLanes;
        body(Columns<T>{slab * inner + column, slab * length * inner + column, length, inner,
                        std::min(kLanes, inner - column)});
      }
    }
  }

  template <typename Body>
  void ForEachInParallel(int64_t work, Body body) const {
    ParallelFor(count(), Grain(work),
                [&](int64_t first, int64_t last) HWY_ATTR { ForEach(first, last, body); });
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  AxisSplit shape_;
  int64_t strips_;
};

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
