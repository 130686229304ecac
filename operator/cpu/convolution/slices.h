#pragma once

#include "base/parallel.h"
#include "operator/cpu/accumulate.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

namespace plait::op {

/// A weight gradient is small and sums over much, so threads share it by slices of that sum. Has
/// `compute(i, partial)` write each slice's `taps` x `filters` matrix, in rows of whole vectors,
/// adds them in order, and writes the total with a row for each filter.
template <typename T>
void SumSlicesTransposed(int64_t slices, int64_t taps, int64_t filters, Rows<T> total,
                         FunctionRef<void(int64_t, Rows<T>)> compute) {
  const int64_t width = RoundUp(filters, Lanes<T>());
  const ThreadScratch<T> memory(slices * taps * width);
  const Rows<T> partials{memory.data(), taps * width};
  ParallelFor(slices, [&](int64_t i) { compute(i, {partials[i], width}); });
  ParallelFor(taps, GrainFor(slices * width / 8), [&](int64_t first, int64_t last) {
    const Rows<T> part = partials.From(0, first * width);
    for (int64_t i = 1; i < slices; ++i) {
      AddRowsAt<T>(part.From(i, 0), (last - first) * width, part.data, {0});
    }
    Transpose<T>({part.data, width}, last - first, filters, total.From(0, first));
  });
}

}  // namespace plait::op
