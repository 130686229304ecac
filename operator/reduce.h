#pragma once

// What the devices' reductions have in common.

#include <limits>
#include <type_traits>

#include "operator/primitives.h"

namespace plait::op {

/// The type in which elements of type `T` are combined.
template <Reduction kHow, typename T>
using Total = std::conditional_t<kHow == Reduction::kSumOfSquares, double,
                                 std::conditional_t<std::is_integral_v<T>, int64_t, Widened<T>>>;

/// The reduction that combines the partial results of `how`.
PLAIT_HOST_DEVICE constexpr Reduction Combining(Reduction how) {
  if (how == Reduction::kMax || how == Reduction::kMin) return how;
  const bool multiplies = how == Reduction::kProduct || how == Reduction::kNanProduct;
  return multiplies ? Reduction::kProduct : Reduction::kSum;
}

/// Calls `body` with `how` as a constant, for elements of type `T`. Integers, which have no NaN,
/// and `kMean` get the reduction that combines them.
template <typename T, typename Body>
void DispatchReduction(Reduction how, Body body) {
#define PLAIT_REDUCTION_CASE(kHow) \
  if (how == Reduction::kHow) return body(std::integral_constant<Reduction, Reduction::kHow>())
  if constexpr (!std::is_integral_v<T>) {
    PLAIT_REDUCTION_CASE(kNanSum);
    PLAIT_REDUCTION_CASE(kNanProduct);
    PLAIT_REDUCTION_CASE(kSumOfMagnitudes);
    PLAIT_REDUCTION_CASE(kSumOfSquares);
  }
  how = Combining(how);
  PLAIT_REDUCTION_CASE(kSum);
  PLAIT_REDUCTION_CASE(kProduct);
  PLAIT_REDUCTION_CASE(kMax);
  PLAIT_REDUCTION_CASE(kMin);
#undef PLAIT_REDUCTION_CASE
}

/// The value that changes no result.
template <Reduction kHow, typename T>
PLAIT_HOST_DEVICE constexpr T Identity() {
  using Limits = std::numeric_limits<T>;
  if (kHow == Reduction::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (kHow == Reduction::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return Combining(kHow) == Reduction::kProduct ? 1 : 0;
}

/// How many positions along the middle axis one level of the tree combines.
int64_t FanIn(const KernelCall& k, AxisSplit split);

}  // namespace plait::op
