#pragma once

// The CPU's side of `operator/for_each.h`.

#include <algorithm>
#include <cstdint>

#include "base/parallel.h"
#include "operator/kernel.h"

#define PLAIT_BODY [=]

namespace plait::op {

// Each range works on a copy of the body, which tells the compiler that no store can change it.

template <typename Body>
void ForEach(const KernelCall&, int64_t count, const Body& body, int64_t work = 1) {
  ParallelFor(count, GrainFor(work), [&](int64_t first, int64_t last) {
    const Body own = body;
    for (int64_t i = first; i < last; ++i) own(i);
  });
}

template <typename Body>
void ForEachInRuns(LoopBounds bounds, int64_t grain, const Body& body) {
  const int64_t columns = bounds.columns;
  ParallelFor(bounds.rows * columns, grain, [&](int64_t first, int64_t last) {
    const Body own = body;
    int64_t column = first % columns;
    for (int64_t row = first / columns; row * columns < last; ++row, column = 0) {
      const int64_t end = std::min(columns, last - row * columns);
      for (; column < end; ++column) own(row, column);
    }
  });
}

template <typename Body>
void ForEach(const KernelCall&, LoopBounds bounds, const Body& body, int64_t work = 1) {
  if (bounds.columns > 0) ForEachInRuns(bounds, GrainFor(work), body);
}

template <typename Body>
void Scatter(const KernelCall&, LoopBounds bounds, const Body& body, int64_t work = 1) {
  if (bounds.columns == 0) return;
  ForEachInRuns(bounds, GrainFor(work * bounds.columns) * bounds.columns, body);
}

template <typename T>
void AddTo(T& sum, T term) {
  sum += term;
}

}  // namespace plait::op
