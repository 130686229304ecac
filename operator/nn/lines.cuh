#pragma once

// Kernels that give each line along the middle axis of an array to a team of threads.

#include "operator/axes.h"
#include "operator/nn/team.cuh"

namespace plait::cuda {

/// Where a line's first item is.
__device__ inline int64_t StartOfLine(op::AxisSplit shape, int64_t line) {
  return line / shape.inner * shape.length * shape.inner + line % shape.inner;
}

/// Calls `body(offset, place along the line)` for this thread's share of one line.
template <typename Body>
__device__ void ShareLine(const Team& team, op::AxisSplit shape, int64_t line, Body body) {
  const int64_t start = StartOfLine(shape, line);
  team.Share(shape.length, [&](int64_t i) { body(start + i * shape.inner, i); });
}

// Where lines lie side by side, a thread for each keeps neighbours on neighbouring addresses. That
// pays once there are enough of them to fill the GPU.
template <typename Body>
void ForEachLine(Stream& stream, op::AxisSplit shape, const Body& body) {
  constexpr int64_t kEnoughLines = 16384;
  const int64_t lines = shape.outer * shape.inner;
  const bool one_each = shape.inner > 1 && lines >= kEnoughLines;
  ForEachTeam(stream, lines, one_each ? 1 : TeamWidth(shape.length), body);
}

}  // namespace plait::cuda
