#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "symbolic/planned_kernel.h"

namespace plait {

/// All the kernels of a short pass on the host, as one task that its pusher runs if it is ready.
///
/// That saves a hand-off, a wake-up and a task for each step, and keeps the weights in one core's
/// cache. In return no branches overlap, and a kernel that fails spoils every output.
class LightPass {
 public:
  /// Kernels that touch more than this in all take long enough to hide those costs.
  static constexpr int64_t kMostBytes = int64_t{1} << 20;

  /// None may block, draw random numbers or shape its outputs.
  explicit LightPass(std::vector<PlannedKernel> kernels);

  void Push() const;

 private:
  std::shared_ptr<const std::vector<PlannedKernel>> kernels_;
  TaskUses uses_;
};

}  // namespace plait
