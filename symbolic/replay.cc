#include "symbolic/replay.h"

#include <algorithm>
#include <atomic>
#include <iostream>
#include <map>
#include <mutex>
#include <numeric>
#include <unordered_set>
#include <utility>

#include "base/arithmetic.h"
#include "engine/stream_task.h"
#include "engine/var_hash.h"

namespace plait {
namespace {

using Streams = std::vector<std::unique_ptr<Stream>>;

std::atomic<int64_t> replays{0};

// They are apart from the engine's, whose events are polled: a capture must not have that.
const Streams& CaptureStreams(Gpu& gpu) {
  static std::mutex mutex;
  static auto* all = new std::map<Gpu*, Streams>();
  const std::lock_guard lock(mutex);
  Streams& streams = (*all)[&gpu];
  while (static_cast<int>(streams.size()) < KernelStreamCount()) streams.push_back(gpu.NewStream());
  return streams;
}

// The kernels of one stream run in turn, so they share their scratch.
std::vector<int64_t> WorkspaceBounds(const std::vector<StreamPlace>& places,
                                     const std::vector<int64_t>& scratch) {
  std::vector<int64_t> bounds(1);
  for (size_t i = 0; i < places.size(); ++i) {
    const size_t end = places[i].stream + 1;
    bounds.resize(std::max(bounds.size(), end + 1));
    bounds[end] = std::max(bounds[end], scratch[i]);
  }
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  return bounds;
}

class WorkspacePart final : public KernelMemory {
 public:
  WorkspacePart(std::byte* begin, std::byte* end) : next_(begin), end_(end) {}

  void* Scratch(int64_t bytes) override {
    PLAIT_CHECK(bytes <= end_ - next_, "the kernel wants more scratch than in its first run");
    return std::exchange(next_, next_ + RoundUp(bytes, Gpu::kAlignment));
  }
  void* AllocateOutput(int, const Shape&) override { Fail(kFixedShapes); }
  void Fetch(void*, const void*, int64_t) override { Fail(kFixedShapes); }

 private:
  static constexpr auto kFixedShapes = "this operator has not declared that it waits for a GPU";

  std::byte* next_;
  std::byte* const end_;
};

}  // namespace

int64_t Replay::count() { return replays; }

int64_t Replay::WorkspaceBytes(const std::vector<StreamPlace>& places,
                               const std::vector<int64_t>& scratch) {
  return WorkspaceBounds(places, scratch).back();
}

Replay::Replay(std::vector<KernelTask> kernels, std::vector<StreamPlace> places,
               const std::vector<int64_t>& scratch, NDArray workspace, NDArray keys)
    : kernels_(std::move(kernels)),
      places_(std::move(places)),
      workspace_bounds_(WorkspaceBounds(places_, scratch)),
      workspace_(std::move(workspace)),
      keys_(std::move(keys)),
      touched_{workspace_, keys_} {
  std::unordered_set<Var, VarHash> seen;
  for (const KernelTask& kernel : kernels_) {
    kernel.ForEachTouched([&](const NDArray& array) {
      if (seen.insert(array.var()).second) touched_.push_back(array);
    });
  }
}

void Replay::Issue(Timeline& timeline) {
  for (const NDArray& array : touched_) array.UseOn(timeline);
  if (captured_) {
    timeline.stream().Replay(*captured_);
    ++replays;
    return;
  }
  const Streams& streams = CaptureStreams(timeline.gpu());
  if (!fork_or_join_) MakeEvents(timeline.gpu());
  IssueKernels(timeline.stream(), streams);
  if (!std::exchange(has_tried_capture_, true)) Capture(streams);
}

void Replay::MakeEvents(Gpu& gpu) {
  events_.resize(places_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    if (places_[i].is_awaited) events_[i] = gpu.NewEvent(/*timed=*/false);
  }
  fork_or_join_ = gpu.NewEvent(/*timed=*/false);
}

void Replay::IssueKernels(Stream& origin, const Streams& streams) {
  const size_t used = workspace_bounds_.size() - 1;
  origin.Record(*fork_or_join_);
  for (size_t s = 0; s < used; ++s) {
    if (streams[s].get() != &origin) streams[s]->Await(*fork_or_join_);
  }
  const auto join = [&] {
    for (size_t s = 0; s < used; ++s) {
      if (streams[s].get() == &origin) continue;
      streams[s]->Record(*fork_or_join_);
      origin.Await(*fork_or_join_);
    }
  };

  std::byte* const workspace = workspace_.tensor().bytes();
  const RandomKey* next_key = keys_.tensor().data<RandomKey>();
  try {
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const StreamPlace& place = places_[i];
      Stream& stream = *streams[place.stream];
      for (const int earlier : place.awaits) stream.Await(*events_[earlier]);
      WorkspacePart memory(workspace + workspace_bounds_[place.stream],
                           workspace + workspace_bounds_[place.stream + 1]);
      kernels_[i].Run(memory, &stream, kernels_[i].DrawsRandom() ? next_key++ : nullptr);
      if (place.is_awaited) stream.Record(*events_[i]);
    }
  } catch (...) {
    join();  // What follows the task must follow the kernels that did start.
    throw;
  }
  join();
}

void Replay::Capture(const Streams& streams) {
  try {
    captured_ = streams[0]->Capture([&] { IssueKernels(*streams[0], streams); });
    is_captured_ = true;
  } catch (const Error& error) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      std::cerr << "Plait: an executor will run without a CUDA graph, and so more slowly: "
                << error.what() << '\n';
    });
  }
}

}  // namespace plait
