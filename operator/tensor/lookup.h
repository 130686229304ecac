#pragma once

// Moving the rows of a table that indices choose. Every gather and scatter comes down to these.
//
// They are for dual sources: the core library and the GPU back end each define them for their own
// device, and each side of such a source calls its own.

#include "operator/axes.h"
#include "operator/kernel.h"

namespace plait::op {

/// The place of an index that stands for no row, or on a GPU, where a kernel cannot fail, of one
/// that is out of range. Such a row reads as zeros, and is never written.
constexpr int64_t kNowhere = -1;

/// Chooses `count` places along the middle axis of a table. The selection that they make has the
/// extents (outer, count, inner).
struct Lookup {
  AxisSplit table;
  /// In the memory of the kernel's device.
  const int64_t* places;
  int64_t count;
};

void GatherRows(const KernelCall& k, const Lookup& lookup, const Tensor& table,
                const Tensor& selection);

/// Of several rows for one place, the last wins on the CPU, and any on a GPU.
void SetRows(const KernelCall& k, const Lookup& lookup, const Tensor& selection,
             const Tensor& table);

/// Writes or adds to each place the sum of its rows, in float32 or float64. The CPU takes the rows
/// in their order, and a GPU in any.
void SumRows(const KernelCall& k, const Lookup& lookup, const Tensor& selection,
             const Tensor& table, Req req);

}  // namespace plait::op
