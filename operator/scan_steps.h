#pragma once

// What the devices' scans have in common. A scan is a rule that combines two runs of steps into
// one, and arrays that give each step and take each result.

#include <type_traits>

#include "operator/primitives.h"

namespace plait::op {

template <typename T>
struct Adding {
  using State = T;
  PLAIT_HOST_DEVICE static State Identity() { return 0; }
  PLAIT_HOST_DEVICE static State Combine(State first, State then) { return first + then; }
};

template <typename T>
struct Multiplying {
  using State = T;
  PLAIT_HOST_DEVICE static State Identity() { return 1; }
  PLAIT_HOST_DEVICE static State Combine(State first, State then) { return first * then; }
};

struct Discounting {
  /// The function that takes r to r `factor` + `term`.
  struct State {
    double factor;
    double term;
  };
  PLAIT_HOST_DEVICE static State Identity() { return {1, 0}; }
  PLAIT_HOST_DEVICE static State Combine(State first, State then) {
    return {first.factor * then.factor, first.term * then.factor + then.term};
  }
};

template <typename T, typename State>
struct ScannedArrays {
  PLAIT_HOST_DEVICE State Read(int64_t i) const { return static_cast<State>(x[i]); }
  PLAIT_HOST_DEVICE void Write(int64_t i, State state) const { y[i] = static_cast<T>(state); }

  const T* x;
  T* y;
};

template <typename T>
struct DiscountedArrays {
  PLAIT_HOST_DEVICE Discounting::State Read(int64_t i) const { return {factors[i], terms[i]}; }
  PLAIT_HOST_DEVICE void Write(int64_t i, Discounting::State state) const {
    y[i] = static_cast<T>(state.term);
  }

  const T* factors;
  const T* terms;
  T* y;
};

/// Calls `body(rule, arrays)` for one call of `Scan`.
template <typename Body>
void DispatchScan(ScanPlan::Kind kind, const Tensor& x, const Tensor& terms, const Tensor& y,
                  Body body) {
  if (kind == ScanPlan::kDiscountedSum) {
    return Dispatch<kReals>(y.dtype, [&](auto tag) {
      using T = PLAIT_TYPE(tag);
      body(Discounting(), DiscountedArrays<T>{x.data<T>(), terms.data<T>(), y.data<T>()});
    });
  }
  constexpr DTypeSet kScanned = kReals | SetOf({DType::kInt64});
  Dispatch<kScanned>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    using State = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    const ScannedArrays<T, State> arrays{x.data<T>(), y.data<T>()};
    kind == ScanPlan::kSum ? body(Adding<State>(), arrays) : body(Multiplying<State>(), arrays);
  });
}

}  // namespace plait::op
