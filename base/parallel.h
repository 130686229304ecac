#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace plait {

/// Elements of light work (a few cycles each) that are worth handing to another thread.
constexpr int64_t kGrain = 16384;

/// Calls `body(first, last)` on ranges that cover [0, count), on all free threads.
///
/// Every range starts at a multiple of `grain` and holds at most `grain` items. The ranges depend
/// on nothing else, so a kernel that keeps one partial sum for each gives the same bits with any
/// number of threads. If a call throws, one of the exceptions reaches the caller.
void ParallelFor(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// Calls `body(i)` for each i in [0, count), for items that are each worth a hand-off.
void ParallelFor(int64_t count, FunctionRef<void(int64_t)> body);

/// The grain for items that each hold `elements` of light work.
constexpr int64_t GrainFor(int64_t elements) {
  return elements >= kGrain ? 1 : kGrain / (elements > 0 ? elements : 1);
}

}  // namespace plait
