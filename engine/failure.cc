#include "engine/failure.h"

#include <mutex>

namespace plait::detail {

// An exception's destructor may run any code, so none is dropped under the lock.

Ending FailureLog::Record(std::exception_ptr error, uint64_t task) {
  std::shared_ptr<Failure> replaced;
  const std::lock_guard lock(lock_);
  auto failure = std::make_shared<Failure>(std::move(error), task, era_);
  if (!earliest_ || task < earliest_->task) replaced = std::exchange(earliest_, failure);
  return {Ending::kRan, {std::move(failure), true}};
}

std::exception_ptr FailureLog::Report(const Health& health) const {
  if (!health.failure) return nullptr;
  const bool is_news = health.failure->era == era_ && !health.failure->thrown.exchange(true);
  return health.spoiled || is_news ? health.failure->error : nullptr;
}

std::exception_ptr FailureLog::ReportAll() {
  std::shared_ptr<Failure> earliest;
  const std::lock_guard lock(lock_);
  if (!earliest_) return nullptr;
  ++era_;
  earliest.swap(earliest_);
  return earliest->error;
}

}  // namespace plait::detail
