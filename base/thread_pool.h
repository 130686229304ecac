#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/function_ref.h"

namespace plait {

/// The threads that run both engine tasks and the loops inside them.
///
/// A pool of size n starts n - 1 threads, and never fewer than one. The last place belongs to a
/// caller that has nothing to do but wait: see `Lend`.
class ThreadPool {
 public:
  /// The process's pool, sized by `ThreadBudget`. A forked child gets a new one.
  static ThreadPool& Shared();

  virtual ~ThreadPool() = default;

  virtual int size() const = 0;

  /// Runs `job`, which must not throw, on some thread soon.
  virtual void Submit(std::function<void()> job) = 0;

  /// Calls `body` on each of [0, count), here and on free threads. While the last calls finish
  /// elsewhere, this thread starts no unrelated work.
  virtual void ForEach(int64_t count, FunctionRef<void(int64_t)> body) = 0;

  /// Works for the pool until `Recall`. One thread at a time may lend itself.
  virtual void Lend() = 0;

  /// Ends the current `Lend` once its job returns, or else the next one at once.
  virtual void Recall() = 0;
};

/// A pool on oneTBB.
std::unique_ptr<ThreadPool> MakeTbbPool(int size);

/// A pool on `std::thread`, for where TBB cannot go: a forked child, and ThreadSanitizer.
std::unique_ptr<ThreadPool> MakePlainPool(int size);

}  // namespace plait
