#pragma once

#include <utility>

#include "ndarray/kernel_task.h"

namespace plait {

/// A step of a program, on its arrays.
struct PlannedKernel {
  TaskUses Uses() const {
    TaskUses uses = task.Uses();
    uses.writes.append(evicted.begin(), evicted.end());
    return uses;
  }

  void Push(RandomKey key, bool arrays_are_held,
            const KernelTask::ScratchMeter* meter = nullptr) && {
    const TaskUses uses = Uses();
    std::move(task).Push(uses, key, arrays_are_held, meter);
  }

  KernelTask task;
  /// The variables of the earlier values that its outputs lie over.
  SmallVector<Var, 4> evicted;
  /// The step's place in its graph.
  int place;
};

/// The uses of one task that runs these kernels in order. It reads only what it has not written
/// first, so an earlier failure in a block that it overwrites is no concern of it.
TaskUses JoinUses(Span<const TaskUses> kernels);

}  // namespace plait
