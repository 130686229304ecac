#pragma once

#include <atomic>
#include <climits>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/thread_pool.h"
#include "engine/task.h"

namespace plait::detail {

/// Runs ready tasks on a thread pool, most urgent first.
///
/// A pool job is a runner: it takes task after task from one queue, and ends when the queue stays
/// empty. So a burst of tasks costs the pool one job, and an idle engine costs it nothing.
class Scheduler {
 public:
  /// Runs one task, and returns a successor for the same thread to run next, or null.
  using Execute = std::function<Task*(Task&)>;

  Scheduler(ThreadPool& pool, Execute execute);

  /// Returns when no runner is left, as it must before the scheduler is destroyed.
  void AwaitIdle();

  void Add(TaskList tasks);

  /// Runs tasks, or their loops, on this thread. Returns soon after `signal` leaves `seen`, if the
  /// pool is then recalled, and may return before. One thread at a time.
  void Lend(const std::atomic<uint64_t>& signal, uint64_t seen);
  void Recall() { pool_.Recall(); }

 private:
  struct Entry {
    int32_t priority;
    uint64_t id;
    Task* task;

    bool operator<(const Entry& other) const {
      return priority != other.priority ? priority < other.priority : id > other.id;
    }
  };

  void Run();
  Task* Take(bool was_seeking);
  void Enqueue(Task* task);
  int RunnersToAdd();
  void Start(int runners);

  ThreadPool& pool_;
  const int most_runners_;
  const Execute execute_;

  alignas(kCacheLine) SpinLock lock_;
  int runners_ = 0;
  /// Runners that have no task: not started yet, or watching the queue.
  int seekers_ = 0;
  std::vector<Entry> heap_;

  /// The priority at the head of the queue, for reading without the lock.
  static constexpr int64_t kEmpty = LLONG_MIN;
  alignas(kCacheLine) std::atomic<int64_t> head_priority_{kEmpty};
};

}  // namespace plait::detail
