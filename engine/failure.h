#pragma once

// How failures travel from task to task, in any engine.

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>

#include "base/spin_lock.h"
#include "engine/variable.h"

namespace plait::detail {

struct Failure {
  Failure(std::exception_ptr error, uint64_t task, uint64_t era)
      : error(std::move(error)), task(task), era(era) {}

  const std::exception_ptr error;
  /// The failed task's place in push order.
  const uint64_t task;
  /// How many times `WaitForAll` had reported before it.
  const uint64_t era;
  std::atomic<bool> thrown{false};
};

/// The condition of a variable's value: sound, spoiled, or valid but short of an update that a
/// failure made the engine skip. In the last case the failure is thrown once, by the first wait
/// on the variable or on anything computed from it.
struct Health {
  std::shared_ptr<Failure> failure;
  bool spoiled = false;

  /// Takes on the worse of two. The choice is by push order, so it is the same in every run.
  void Absorb(const Health& other) {
    if (other.failure && (!failure || other.Outranks(*this))) *this = other;
  }

 private:
  bool Outranks(const Health& other) const {
    if (spoiled != other.spoiled) return spoiled;
    return spoiled ? failure->task < other.failure->task : failure->task > other.failure->task;
  }
};

/// How a task ended, and what that means for the variables that it writes.
struct Ending {
  enum How : uint8_t {
    kRan,
    kSkipped,    ///< Something that it reads is spoiled.
    kWithdrawn,  ///< Its caller, who was to run it, got the error instead.
  };

  How how = kRan;
  Health health;

  Health HealthAfter(Use use, const Health& before) const {
    if (how == kWithdrawn) return before;
    if (how == kRan || (use & kKeep) == 0) return health;
    return before.spoiled ? before : Health{health.failure, false};
  }
};

/// Remembers which failures the program has yet to hear of.
class FailureLog {
 public:
  /// The ending of a task that threw `error`.
  Ending Record(std::exception_ptr error, uint64_t task);

  /// The ending of a task with these inputs, unless it goes on to throw.
  Ending Foresee(Health inputs) const {
    if (inputs.failure && !inputs.spoiled && !IsNews(*inputs.failure)) inputs = {};
    return {inputs.spoiled ? Ending::kSkipped : Ending::kRan, std::move(inputs)};
  }

  /// What a wait on a value in this condition must throw, if anything.
  std::exception_ptr Report(const Health& health) const;

  /// What `WaitForAll` must throw, if anything.
  std::exception_ptr ReportAll();

  SpinLock& lock() { return lock_; }

 private:
  bool IsNews(const Failure& failure) const { return failure.era == era_ && !failure.thrown; }

  SpinLock lock_;
  std::shared_ptr<Failure> earliest_;
  std::atomic<uint64_t> era_{0};
};

inline void ThrowIfAny(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

}  // namespace plait::detail
