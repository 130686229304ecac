#pragma once

// Products of each sample with the few rows of a table that its ids choose. No other row is
// touched, so the cost does not depend on the table's length.

#include "base/arithmetic.h"
#include "operator/nn/by_row.h"
#include "operator/primitives.h"

namespace plait::op {

/// The settings of selective_fully_connected.
struct SelectiveFields {
  bool no_bias;
  Scalar pad_value;
};

/// The ids of a call, a matrix of `samples` by `each`, and the extents of its table.
struct ChosenRows {
  /// Any other id is padding.
  PLAIT_HOST_DEVICE bool IsRow(int64_t id) const { return id >= 0 && id < length; }

  const int64_t* ids;
  int64_t samples;
  int64_t each;
  int64_t length;
  int64_t width;
};

/// For a call whose inputs are a matrix, the ids and the table, runs `kernel(chosen, x, y)`. That
/// gets the matrix and the output in the dtype that is computed in, and leaves a 16-bit table to
/// it, since converting one would touch every row.
template <typename Kernel>
void RunOnChosenRows(const KernelCall& k, Kernel kernel) {
  const Tensor ids = Converted(k, k.in[1], DType::kInt64);
  const Tensor &table = k.in[2], &y = k.out[0];
  const ChosenRows chosen{ids.data<int64_t>(), ids.shape[0], ids.shape[1], table.shape[0],
                          table.shape[1]};
  const Tensor x = Converted(k, k.in[0], WideType(table.dtype));
  if (y.dtype == x.dtype) return kernel(chosen, x, y);
  const Tensor wide = k.Scratch(y.shape, x.dtype);
  kernel(chosen, x, wide);
  Store(k, wide, y);
}

inline void CheckColumns(const KernelCall& k) {
  ReadIds(k, k.in[1], "columns", -1, k.in[2].shape[0]);
}

// The CPU's kernels.

/// y[i, j] = x[i] . table[ids[i, j]] + bias[ids[i, j]].
void ScoreRowsCpu(const SelectiveFields& p, const KernelCall& k);
/// Its transpose: y[i] is the sum over j of x[i, j] table[ids[i, j]].
void MixRowsCpu(const KernelCall& k);

}  // namespace plait::op
