#pragma once

// All that Plait asks of NCCL. The GPU back end supplies it, if that was built with NCCL's header.

#include <cstdint>
#include <memory>
#include <vector>

#include "base/dtype.h"
#include "base/span.h"
#include "base/stream.h"

namespace plait::kvstore {

/// Some GPUs of this process that add up arrays together. One thread at a time may use it.
class GpuRing {
 public:
  /// The addresses are in the order of the ring's GPUs.
  struct Sum {
    std::vector<const void*> terms;
    std::vector<void*> totals;
    int64_t count;
    DType dtype;
  };

  virtual ~GpuRing() = default;

  /// Queues the sums on all the GPUs, to follow the work on `stream` and precede its later work.
  /// Call it with that stream's GPU, the ring's first, in use.
  virtual void AddUp(Span<const Sum> sums, Stream& stream) = 0;
};

/// Gives null if NCCL is not installed, and throws if it cannot link these GPUs.
using GpuRingMaker = std::unique_ptr<GpuRing> (*)(const std::vector<int>& gpus);

/// The back end calls this as it loads.
void SetGpuRingMaker(GpuRingMaker make);

}  // namespace plait::kvstore
