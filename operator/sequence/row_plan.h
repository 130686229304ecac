#pragma once

// For dual sources: an operator that only moves rows plans on the host where each comes from, and
// one gather does the work. Its gradient needs the plan and no kernel of its own, so the plan
// becomes a hidden output.

#include <cstdint>
#include <vector>

#include "operator/host_values.h"
#include "operator/tensor/lookup.h"

namespace plait::op {

/// For each row of a result, the row of a table that it copies, or `kNowhere` for zeros.
using RowPlan = std::vector<int64_t>;

/// Makes `plan` the elements of an int64 output, and returns those.
inline const int64_t* KeepPlan(const KernelCall& k, const RowPlan& plan, const Tensor& output) {
  SendBytes(k, plan.data(), output.nbytes(), output.address);
  return output.data<int64_t>();
}

/// Fills `result`, taken as `count` rows, by a plan that is on the device. The table is taken as
/// rows of the same width.
inline void GatherByPlan(const KernelCall& k, const int64_t* plan, int64_t count,
                         const Tensor& table, const Tensor& result) {
  if (result.size() == 0) return;
  const int64_t width = result.size() / count;
  GatherRows(k, {{1, table.size() / width, width}, plan, count}, table, result);
}

inline void GatherByPlan(const KernelCall& k, const RowPlan& plan, const Tensor& table,
                         const Tensor& result) {
  GatherByPlan(k, OnDevice(k, plan), static_cast<int64_t>(plan.size()), table, result);
}

/// The inverse: puts `count` rows where a plan with no `kNowhere` says.
inline void ScatterByPlan(const KernelCall& k, const int64_t* plan, int64_t count,
                          const Tensor& rows, const Tensor& table) {
  if (rows.size() == 0) return;
  const int64_t width = rows.size() / count;
  SetRows(k, {{1, table.size() / width, width}, plan, count}, rows, table);
}

}  // namespace plait::op
