#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

#include "engine/factory.h"
#include "engine/tracker.h"

namespace plait::detail {

/// Measures the pending work against its limit, and tells when waiters should look again.
class Backlog {
 public:
  Backlog(const Tracker& tracker, PendingLimit limit)
      : pushed_(tracker.pushed()), ended_(tracker.ended()), limit_(limit) {}

  /// Reads the workers' counts, which costs a cache miss, only when the last reading says full.
  bool IsFull() {
    if (!Exceeds(last_reading_)) return false;
    last_reading_.tasks.store(ended_.tasks, std::memory_order_relaxed);
    last_reading_.bytes.store(ended_.bytes, std::memory_order_relaxed);
    return Exceeds(last_reading_);
  }

  // Each of these sets the alarm before it says no.

  /// Whether a held pusher may go on. It waits for half the limit, so as to be woken seldom.
  bool HasRoom() {
    const auto bytes_fit = [&] { return pushed_.bytes - ended_.bytes <= limit_.bytes / 2; };
    if (!bytes_fit()) {
      AlarmAtNextEnd();
      if (!bytes_fit()) return false;
    }
    return IsDownTo(limit_.tasks / 2);
  }
  bool IsEmpty() { return IsDownTo(0); }
  void AlarmAtNextEnd() {
    while (HasEnded(ended_.tasks + 1)) {
    }
  }

  /// Whether the ending of task number `ended` sets off the alarm, which is then cleared.
  bool Rings(int64_t ended) {
    if (ended < alarm_) return false;
    alarm_ = kNever;
    return true;
  }

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  bool Exceeds(const Tracker::Totals& ended) const {
    return pushed_.tasks - ended.tasks >= limit_.tasks ||
           pushed_.bytes - ended.bytes > limit_.bytes;
  }

  // Ended is read first: the other order could miss a task that is pushed by one that then ends.
  bool IsDownTo(int64_t tasks) {
    for (;;) {
      const int64_t ended = ended_.tasks;
      const int64_t goal = pushed_.tasks - tasks;
      if (ended >= goal) return true;
      if (!HasEnded(goal)) return false;
    }
  }

  bool HasEnded(int64_t goal) {
    for (int64_t set = alarm_; goal < set && !alarm_.compare_exchange_weak(set, goal);) {
    }
    return ended_.tasks >= goal;
  }

  const Tracker::Totals& pushed_;
  const Tracker::Totals& ended_;
  const PendingLimit limit_;
  Tracker::Totals last_reading_;
  alignas(kCacheLine) std::atomic<int64_t> alarm_{kNever};
};

}  // namespace plait::detail
