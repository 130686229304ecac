#pragma once

// A loop of `operator/for_each.h`, for dual sources that work along one axis.

#include "operator/axes.h"
#include "operator/for_each.h"

namespace plait::op {

/// `body(outer, along, inner)` for each element of an array of this shape.
template <typename Body>
void ForEachPlace(const KernelCall& k, AxisSplit shape, const Body& body, int64_t work = 1) {
  const int64_t length = shape.length;
  if (shape.inner == 1) {
    ForEach(
        k, LoopBounds{shape.outer, length},
        PLAIT_BODY(int64_t outer, int64_t along) { body(outer, along, int64_t{0}); }, work);
  } else {
    ForEach(
        k, LoopBounds{shape.outer * length, shape.inner},
        PLAIT_BODY(int64_t row, int64_t inner) { body(row / length, row % length, inner); }, work);
  }
}

/// Where that element is.
PLAIT_HOST_DEVICE inline int64_t Offset(AxisSplit shape, int64_t outer, int64_t along,
                                        int64_t inner) {
  return (outer * shape.length + along) * shape.inner + inner;
}

}  // namespace plait::op
