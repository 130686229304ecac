#pragma once

// A loop of `operator/for_each.h`, for dual sources that add up terms which they never store.
//
//   SumEachRow<S>(k, {rows, columns}, term, finish)
//     `finish(row, total)` for each row, where `total` is the sum of `term(row, column)` over the
//     columns. Both are bodies, and `S`, which `term` returns, is a `Sums`. The order of the
//     additions depends on the bounds alone.

#include "operator/for_each.h"

#ifdef PLAIT_GPU_SIDE
#include "operator/nn/team.cuh"
#endif

namespace plait::op {

/// A few numbers that are summed side by side.
template <typename T, int kCount = 1>
struct Sums {
  using Item = T;
  static constexpr int kItems = kCount;

  PLAIT_HOST_DEVICE T operator[](int i) const { return items[i]; }
  PLAIT_HOST_DEVICE Sums operator+(Sums other) const {
    for (int i = 0; i < kCount; ++i) other.items[i] += items[i];
    return other;
  }

  T items[kCount];
};

#ifdef PLAIT_GPU_SIDE

template <typename S, typename Term, typename Finish>
struct RowTeam {
  __device__ void operator()(const cuda::Team& team, int64_t row) const {
    S total{};
    team.Share(columns, [&](int64_t column) { total = total + term(row, column); });
    total = team.Sum(total);
    if (team.leads()) finish(row, total);
  }

  int64_t columns;
  Term term;
  Finish finish;
};

template <typename S, typename Term, typename Finish>
void SumEachRow(const KernelCall& k, LoopBounds bounds, const Term& term, const Finish& finish) {
  const RowTeam<S, Term, Finish> body{bounds.columns, term, finish};
  cuda::ForEachTeam(*k.stream, bounds.rows, cuda::TeamWidth(bounds.columns), body);
}

#else

template <typename S, typename Term, typename Finish>
void SumEachRow(const KernelCall& k, LoopBounds bounds, const Term& term, const Finish& finish) {
  const int64_t columns = bounds.columns;
  const auto sum_row = [=](int64_t row) {
    // The compiler may not reorder one sum, but it can vectorise many.
    constexpr int kLanes = 16;
    typename S::Item lanes[S::kItems][kLanes] = {};
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const S terms = term(row, column + lane);
        _Pragma("GCC unroll 4") for (int i = 0; i < S::kItems; ++i) lanes[i][lane] += terms[i];
      }
    }
    S total{};
    for (int lane = 0; column > 0 && lane < kLanes; ++lane) {
      for (int i = 0; i < S::kItems; ++i) total.items[i] += lanes[i][lane];
    }
    for (; column < columns; ++column) total = total + term(row, column);
    finish(row, total);
  };
  ForEach(k, bounds.rows, sum_row, columns);
}

#endif

}  // namespace plait::op
