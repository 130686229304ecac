#include "io/read_ahead.h"

#include <utility>

namespace plait::io {
namespace {

std::vector<Var> VarsOf(const BatchJob& job) {
  std::vector<Var> vars;
  vars.reserve(job.arrays.size() + 1);
  for (const NDArray& array : job.arrays) vars.push_back(array.var());
  return vars;
}

int64_t KnownBytes(const BatchJob& job) {
  int64_t bytes = 0;
  for (const NDArray& array : job.arrays) bytes += array.is_deferred() ? 0 : array.nbytes();
  return bytes;
}

}  // namespace

ReadAhead::ReadAhead(int depth, Plan plan)
    : depth_(depth), plan_(std::move(plan)), reading_(Engine::Default().NewVar()) {}

ReadAhead::~ReadAhead() {
  DropAll();
  Engine::Default().DeleteVar(reading_);
}

std::vector<NDArray> ReadAhead::Take(int64_t number) {
  if (number != first_) DropAll();
  first_ = number;
  while (jobs_.size() <= depth_) {
    std::shared_ptr<BatchJob> job = plan_(first_ + static_cast<int64_t>(jobs_.size()));
    if (job == nullptr) break;
    Start(job);
    jobs_.push_back(std::move(job));
  }
  if (jobs_.empty()) return {};

  // Only now does the engine learn of a fault. The bytes hold back a caller that takes batches
  // faster than they are made.
  const std::shared_ptr<BatchJob> job = jobs_.front();
  TaskOptions options;
  options.name = "hand out batch";
  options.bytes = KnownBytes(*job);
  options.cheap = true;
  const std::vector<Var> vars = VarsOf(*job);
  const auto report = [job] {
    if (job->fault_) std::rethrow_exception(job->fault_);
  };
  Engine::Default().Push(report, vars, vars, options);
  jobs_.pop_front();
  ++first_;
  return job->arrays;
}

void ReadAhead::Start(const std::shared_ptr<BatchJob>& job) const {
  const auto task_for = [&](void (BatchJob::*stage)()) {
    return [job = job, stage] {
      try {
        if (job->is_wanted_ && !job->fault_) std::invoke(stage, *job);
      } catch (...) {
        job->fault_ = std::current_exception();
      }
    };
  };
  std::vector<Var> vars = VarsOf(*job);
  TaskOptions options;
  options.priority = -1;  // Work on the batches that are out already comes first.

  options.name = "read batch";
  vars.push_back(reading_);
  Engine::Default().PushBlocking(task_for(&BatchJob::Read), {}, vars, options);
  options.name = "fill batch";
  vars.pop_back();
  Engine::Default().Push(task_for(&BatchJob::Fill), vars, vars, options);
}

void ReadAhead::DropAll() {
  for (const auto& job : jobs_) job->is_wanted_ = false;
  jobs_.clear();
}

}  // namespace plait::io
