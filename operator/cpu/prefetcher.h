#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/small_vector.h"
#include "base/thread_pool.h"
#include "operator/cpu/rows.h"

namespace plait::op {

/// Fetches a cache line, and takes it from the other cores, for which a store would have to wait.
[[gnu::always_inline]] inline void PrefetchToWrite(const void* at) {
#ifdef __x86_64__
  // The builtin only reads unless the target names this instruction, which older processors skip.
  asm("prefetchw %a0" : : "p"(at));
#else
  __builtin_prefetch(at, 1);
#endif
}

/// Whether item `i` of a `ParallelFor` is followed by another of the same thread's share. To fetch
/// for another thread would draw its memory into the wrong core's cache.
inline bool ShareGoesOn(int64_t i, int64_t count) {
  const int64_t threads = ThreadPool::Shared().size();
  return i + 1 < count * CeilDiv((i + 1) * threads, count) / threads;
}

/// Fetches what a thread needs next into the cache, a few lines at a time, while it multiplies.
/// Products leave the memory idle and copies leave the multipliers idle, so this overlaps the two.
class Prefetcher {
 public:
  template <typename T>
  void Add(const T* items, int64_t count) {
    const auto first = reinterpret_cast<uintptr_t>(items) / kLine * kLine;
    const auto end = (reinterpret_cast<uintptr_t>(items + count) + kLine - 1) / kLine * kLine;
    if (!runs_.empty() && first >= runs_.back().first && first <= runs_.back().end) {
      bytes_ += std::max(end, runs_.back().end) - runs_.back().end;
      runs_.back().end = std::max(end, runs_.back().end);
    } else {
      bytes_ += end - first;
      runs_.push_back({first, end});
    }
  }

  /// Rows with no address are left out.
  template <typename T>
  void Add(Rows<T> rows, int64_t count, int64_t length) {
    if (rows.data == nullptr) return;
    if (rows.stride == length) return Add(rows.data, count * length);
    for (int64_t i = 0; i < count; ++i) Add(rows[i], length);
  }

  /// Spreads what has been added over this many multiply-adds.
  void Pace(int64_t work) { rate_ = static_cast<float>(bytes_) / static_cast<float>(work); }

  /// The bytes to `Fetch` for some of that work.
  int64_t Share(int64_t work) const {
    return static_cast<int64_t>(rate_ * static_cast<float>(work)) + 1;
  }

  [[gnu::always_inline]] void Fetch(int64_t bytes) {
    for (owed_ += bytes; owed_ > 0 && next_ < runs_.size();) {
      Run& run = runs_[next_];
      const uintptr_t end = std::min(run.end, run.first + owed_);
      uintptr_t at = run.first;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      for (; at < end; at += kLine) __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
      owed_ -= static_cast<int64_t>(at - run.first);
      run.first = at;
      next_ += at == run.end ? 1 : 0;
    }
  }

 private:
  static constexpr uintptr_t kLine = 64;

  struct Run {
    uintptr_t first;
    uintptr_t end;
  };

  SmallVector<Run, 256> runs_;
  size_t next_ = 0;
  uintptr_t bytes_ = 0;
  float rate_ = 0;
  int64_t owed_ = 0;
};

}  // namespace plait::op
