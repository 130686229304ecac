#pragma once

// Jobs that walk a sequence step by step, with work in each step for many lanes.
//
// A job has a crew: on the CPU the lanes of one thread's vectors (`crew.h`), and on a GPU the
// threads of a block (`crew.cuh`). The files named `*_kernels.h` are written once for both, and
// `kernels.cc` and `kernels.cu` include them in a namespace that defines:
//
//   ForEachJob<T>(k, jobs, PLAIT_JOB(Crew crew, int64_t job, T* room) { ... })
//     Runs the jobs in any order. The body captures by value, and calls only functions that are
//     marked `PLAIT_CREW`. `room` is uninitialised memory for the job alone.
//
//   crew.Share<T>(count, PLAIT_PART(Lanes<T> at) { ... })
//     Covers the places below `count`. `at.Load(array)` gives their items as a `Many<T>`, which is
//     a vector or a number, and `at.Store` writes them. `LoadWhole` and `StoreWhole` are quicker,
//     and need arrays of `Padded<T>(count)` items.
//
//   Square<T>{items, side}
//     A matrix of `side * Padded<T>(side)` items, laid out for `Load(at, row)` of row after row.
//
//   crew.Each(count, PLAIT_PART(int64_t i) { ... }) and crew.leads()
//     The same for plain numbers, and whether this is the one member that does what is not shared.
//
//   crew.Sync(), crew.Sum(x) and crew.Max(x)
//     Every member must call these. After any of them, each sees what the others have written.

#include <cstdint>

#include "base/function_ref.h"

namespace plait::op {

/// The most places that one `Lanes` covers on any device.
constexpr int64_t kMostLanes = 16;

struct Jobs {
  int64_t count;
  /// The most places that a step shares out.
  int64_t width;
  /// About how many elements of light work they are in all.
  int64_t work;
  /// The items in a job's room.
  FunctionRef<int64_t(int64_t job)> room;
};

constexpr auto kNoRoom = [](int64_t) -> int64_t { return 0; };

}  // namespace plait::op
