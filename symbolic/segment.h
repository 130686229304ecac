#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "symbolic/planned_kernel.h"
#include "symbolic/replay.h"

namespace plait {

/// A run of an executor's GPU kernels over fixed arrays.
///
/// At first each kernel is a task, which shows how much scratch it takes. Once the segment has a
/// workspace for that, it is one task, which replays a CUDA graph.
class Segment {
 public:
  Segment(std::vector<PlannedKernel> kernels, Device device);

  /// The bytes of workspace that it lacks; nothing if it has them, or cannot tell yet.
  std::optional<int64_t> WorkspaceWanted() const;
  /// Segments may share a workspace, and then do not overlap.
  void Adopt(const NDArray& workspace);

  /// `keys` has one for each step of the graph.
  void Push(Span<const RandomKey> keys) const;

 private:
  std::optional<std::vector<int64_t>> MeasuredScratch() const;
  void PushEachKernel(Span<const RandomKey> keys) const;
  void PushRandomKeys(Span<const RandomKey> keys) const;

  std::vector<PlannedKernel> kernels_;
  Device device_;
  std::vector<KernelTask::ScratchMeter> meters_;
  std::vector<StreamPlace> places_;
  TaskUses uses_;
  NDArray keys_;
  std::shared_ptr<Replay> replay_;
};

}  // namespace plait
