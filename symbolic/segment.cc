#include "symbolic/segment.h"

#include <utility>

#include "engine/stream_task.h"
#include "engine/trace.h"
#include "ndarray/transfer.h"

namespace plait {
namespace {

constexpr int64_t kUnmeasured = -1;

}  // namespace

Segment::Segment(std::vector<PlannedKernel> kernels, Device device)
    : kernels_(std::move(kernels)), device_(device) {
  std::vector<TaskUses> uses;
  for (const PlannedKernel& kernel : kernels_) {
    uses.push_back(kernel.Uses());
    meters_.push_back(std::make_shared<std::atomic<int64_t>>(kUnmeasured));
  }
  places_ = PlanStreams(uses, KernelStreamCount());
  uses_ = JoinUses(uses);
}

std::optional<std::vector<int64_t>> Segment::MeasuredScratch() const {
  std::vector<int64_t> scratch;
  for (const KernelTask::ScratchMeter& meter : meters_) {
    if (scratch.emplace_back(*meter) == kUnmeasured) return std::nullopt;
  }
  return scratch;
}

std::optional<int64_t> Segment::WorkspaceWanted() const {
  const auto scratch = replay_ ? std::nullopt : MeasuredScratch();
  return scratch ? std::optional(Replay::WorkspaceBytes(places_, *scratch)) : std::nullopt;
}

void Segment::Adopt(const NDArray& workspace) {
  const auto scratch = MeasuredScratch();
  PLAIT_CHECK(scratch, "a segment must run before it gets a workspace");
  std::vector<KernelTask> tasks;
  int64_t draws = 0;
  for (const PlannedKernel& kernel : kernels_)
    draws += tasks.emplace_back(kernel.task).DrawsRandom() ? 1 : 0;
  keys_ = NDArray::Empty({draws, sizeof(RandomKey)}, DType::kUint8, device_);
  replay_ = std::make_shared<Replay>(std::move(tasks), places_, *scratch, workspace, keys_);
  uses_.reads.push_back(keys_.var());
  uses_.writes.push_back(workspace.var());
}

void Segment::Push(Span<const RandomKey> keys) const {
  // A trace shows each kernel.
  if (!replay_ || trace::IsOn()) return PushEachKernel(keys);
  PushRandomKeys(keys);
  TaskOptions options;
  options.device = device_;
  options.states = uses_.states;
  options.cheap = replay_->is_captured();
  options.name = "CUDA graph";
  const auto issue = [replay = replay_](Timeline& timeline) { replay->Issue(timeline); };
  PushToStream(Engine::Default(), StreamWork::kKernel, issue, uses_.reads, uses_.writes, options);
}

void Segment::PushEachKernel(Span<const RandomKey> keys) const {
  for (size_t i = 0; i < kernels_.size(); ++i) {
    PlannedKernel(kernels_[i]).Push(keys[kernels_[i].place], /*arrays_are_held=*/true, &meters_[i]);
  }
}

void Segment::PushRandomKeys(Span<const RandomKey> keys) const {
  const int64_t draws = keys_.shape()[0];
  if (draws == 0) return;
  const NDArray fresh = NDArray::Empty(keys_.shape(), keys_.dtype(), kStaging);
  auto* next = fresh.tensor().data<RandomKey>();
  for (const PlannedKernel& kernel : kernels_) {
    if (kernel.task.DrawsRandom()) *next++ = keys[kernel.place];
  }
  Transfer(fresh, keys_);
}

}  // namespace plait
