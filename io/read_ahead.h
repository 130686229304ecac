#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "ndarray/ndarray.h"

namespace plait::io {

/// The making of one batch. It may outlive its iterator, so it owns or shares all that it uses.
class BatchJob {
 public:
  virtual ~BatchJob() = default;

  /// Fetches the bytes, on a thread that may block. Jobs read one at a time, in the order planned.
  virtual void Read() = 0;
  /// Sets every element of `arrays`, on the compute pool. Several jobs may do this at once.
  virtual void Fill() = 0;

  /// New arrays on the host, at least one. `Fill` materializes any that is deferred.
  std::vector<NDArray> arrays;

 private:
  friend class ReadAhead;
  std::atomic<bool> is_wanted_{true};
  std::exception_ptr fault_;
};

/// Makes an iterator's next few batches as engine tasks.
///
/// A batch is a function of its number, which may run on through the epochs. So an iterator resets
/// or resumes just by asking for another number. One thread at a time may use this.
class ReadAhead {
 public:
  /// Gives the job for a batch, or null if there is no such batch. It runs inside `Take`.
  using Plan = std::function<std::shared_ptr<BatchJob>(int64_t number)>;

  /// Keeps `depth` batches under way beyond the last one taken.
  ReadAhead(int depth, Plan plan);
  /// Never waits. Work that has not started is dropped.
  ~ReadAhead();
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;

  /// The arrays of a batch, without waiting for their values; none if there is no such batch.
  ///
  /// What the job throws spoils these arrays and no others. Nobody hears of a fault in a batch that
  /// is never taken.
  std::vector<NDArray> Take(int64_t number);

 private:
  void Start(const std::shared_ptr<BatchJob>& job) const;
  void DropAll();

  const size_t depth_;
  const Plan plan_;
  /// Stands for the disk.
  const Var reading_;
  /// The jobs for consecutive batches, from number `first_`.
  std::deque<std::shared_ptr<BatchJob>> jobs_;
  int64_t first_ = 0;
};

}  // namespace plait::io
