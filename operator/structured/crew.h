// The CPU's side of `jobs.h`. See `operator/cpu/simd.h` for how to include it.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_STRUCTURED_CREW_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_STRUCTURED_CREW_H
#undef PLAIT_OPERATOR_STRUCTURED_CREW_H
#else
#define PLAIT_OPERATOR_STRUCTURED_CREW_H
#endif

#include "base/parallel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/vec.h"
#include "operator/kernel.h"
#include "operator/structured/jobs.h"

#define PLAIT_CREW inline
#define PLAIT_JOB(...) [=](__VA_ARGS__) HWY_ATTR
#define PLAIT_PART(...) [&](__VA_ARGS__) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

template <typename T>
using Many = Vec<T>;

template <typename T>
constexpr int64_t Padded(int64_t count) {
  static_assert(Vec<T>::kLanes <= kMostLanes);
  return RoundUp(count, Vec<T>::kLanes);
}

HWY_INLINE bool Any(Vec<float>::Mask mask) { return !hn::AllFalse(Vec<float>::Tag(), mask); }
HWY_INLINE bool Any(Vec<double>::Mask mask) { return !hn::AllFalse(Vec<double>::Tag(), mask); }

/// As `Max`, but it may drop a NaN.
template <typename T>
HWY_INLINE Vec<T> Larger(Vec<T> a, Vec<T> b) {
  return hn::Max(a.raw, b.raw);
}

/// 2^n for a whole n up to 0, and 0 in place of a subnormal number.
HWY_INLINE Vec<double> PowerOfTwo(Vec<double> n) {
  using V = Vec<double>;
  const V biased = Larger(n, V(-1023.0)) + (0x1p52 + 1023);  // The low bits hold the exponent.
  const auto bits = hn::BitCast(hn::RebindToUnsigned<V::Tag>(), biased.raw);
  return hn::BitCast(V::Tag(), hn::ShiftLeft<52>(bits));
}

/// The value of lanes that are all the same.
template <typename T>
HWY_INLINE T One(Vec<T> x) {
  return hn::GetLane(x.raw);
}

template <typename T>
struct Lanes {
  /// Lanes beyond the last place hold `filler`.
  HWY_INLINE Vec<T> Load(const T* from, T filler = 0) const {
    return Vec<T>::Load(from + first, count, filler);
  }
  HWY_INLINE void Store(T* to, Vec<T> x) const { x.Store(to + first, count); }
  HWY_INLINE Vec<T> LoadWhole(const T* from) const { return Vec<T>::Load(from + first); }
  HWY_INLINE void StoreWhole(T* to, Vec<T> x) const { x.Store(to + first); }

  /// `from[indices[place]]`. The indices are padded.
  template <typename Item>
  HWY_INLINE Vec<T> Gather(const Item* from, const int64_t* indices) const {
    T items[Vec<T>::kLanes];
    PLAIT_UNROLL for (int64_t i = 0; i < Vec<T>::kLanes; ++i) items[i] = from[indices[first + i]];
    return Vec<T>::Load(items);
  }
  /// Adds to `to[indices[place]]`. The indices may repeat.
  template <typename Item>
  HWY_INLINE void Scatter(Item* to, const int64_t* indices, Vec<T> x) const {
    T items[Vec<T>::kLanes];
    x.Store(items);
    for (int64_t i = 0; i < count; ++i) to[indices[first + i]] += static_cast<Item>(items[i]);
  }

  int64_t first;
  int64_t count;
};

/// The rows of each vector's columns lie together, so a walk down them reads memory in order.
template <typename T>
struct Square {
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  HWY_INLINE Vec<T> Load(Lanes<T> at, int64_t row) const {
    return Vec<T>::Load(items + at.first * side + row * kLanes);
  }
  HWY_INLINE T& operator()(int64_t row, int64_t column) const {
    return items[(column / kLanes * side + row) * kLanes + column % kLanes];
  }

  T* items;
  int64_t side;
};

struct Crew {
  template <typename T, typename Body>
  HWY_INLINE void Share(int64_t count, Body body) const {
    for (int64_t i = 0; i < count; i += Vec<T>::kLanes) {
      body(Lanes<T>{i, std::min(Vec<T>::kLanes, count - i)});
    }
  }
  template <typename Body>
  HWY_INLINE void Each(int64_t count, Body body) const {
    for (int64_t i = 0; i < count; ++i) body(i);
  }
  bool leads() const { return true; }

  void Sync() const {}
  double Sum(double x) const { return x; }
  template <typename T>
  HWY_INLINE T Sum(Vec<T> x) const {
    return SumOfLanes(x);
  }
  template <typename T>
  HWY_INLINE T Max(Vec<T> x) const {
    return hn::GetLane(hn::MaxOfLanes(typename Vec<T>::Tag(), x.raw));
  }
};

template <typename T, typename Body>
[[gnu::flatten]] void RunJobs(const Jobs& jobs, int64_t first, int64_t last, const Body body) {
  for (int64_t job = first; job < last; ++job) {
    const ThreadScratch<T> room(jobs.room(job));
    body(Crew(), job, room.data());
  }
}

template <typename T, typename Body>
void ForEachJob(const KernelCall&, const Jobs& jobs, const Body& body) {
  if (jobs.count == 0) return;
  ParallelFor(jobs.count, GrainFor(jobs.work / jobs.count),
              [&](int64_t first, int64_t last) HWY_ATTR { RunJobs<T>(jobs, first, last, body); });
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
