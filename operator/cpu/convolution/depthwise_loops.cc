#include "operator/cpu/convolution/depthwise_loops.h"

#include "operator/cpu/prefetcher.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/convolution/depthwise_loops.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/epilogue_tile.h"
#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// Calls `body(vectors, first, lanes)` on the channels: `kMost` whole vectors at a time, then half
/// as many, and so on. `vectors` is a `std::integral_constant`.
template <int kMost, typename T, typename Body>
HWY_INLINE void ForEachTile(int64_t channels, Body body, int64_t first = 0) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  for (; first + kMost * kLanes <= channels; first += kMost * kLanes) {
    body(std::integral_constant<int, kMost>(), first, kLanes);
  }
  if constexpr (kMost > 1) {
    ForEachTile<kMost / 2, T>(channels, body, first);
  } else if (first < channels) {
    body(std::integral_constant<int, 1>(), first, channels - first);
  }
}

/// The processor's own guesses do not keep up with a walk that takes a few channels of many pixels.
constexpr int64_t kPixelsAhead = 8;

/// Where a late term's item is. The last terms are those that earlier pixels have not read.
template <typename T>
int64_t ItemFromEnd(const Neighbours<T>& from, size_t back) {
  return back < from.terms.size() ? from.terms[from.terms.size() - 1 - back].item : 0;
}

/// Takes pixels [first, last), `kPixels` at a time, with their sums in registers. Terms come in
/// runs of `kRun` over adjacent items, and pixels lie `kStep` items apart, so one load serves
/// several.
template <int kPixels, int kMostVectors, int kRun, int kStep, typename T>
[[gnu::flatten, gnu::noinline]] void WeighPixels(const Neighbours<T> from, int64_t first,
                                                 int64_t last, const T* weights,
                                                 const Epilogue<T> epilogue, Rows<T> to) {
  using V = Vec<T>;
  const int64_t item_step = kRun == 1 ? from.items.stride : from.channels;
  const int64_t newest[2] = {ItemFromEnd(from, 0), ItemFromEnd(from, kRun)};
  const auto tile = [&](auto vectors, int64_t c, int64_t lanes) HWY_ATTR {
    constexpr int kVectors = decltype(vectors)::value;
    V sums[kPixels][kVectors];
    PLAIT_UNROLL for (int i = 0; i < kPixels; ++i) {
      PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = T(0);
    }
    if (kPixels > 1) {
      // Each step down brings as many new lines as each step along brings new pixels.
      PLAIT_UNROLL for (int line = 0; line < kStep; ++line) {
        const Rows<const T> coming{from.items[first + kPixelsAhead] + newest[line] + c, item_step};
        PLAIT_UNROLL for (int i = 0; i < kPixels * kStep; ++i) __builtin_prefetch(coming[i]);
      }
      const Rows<T> results = to.From(first + kPixelsAhead, c);
      PLAIT_UNROLL for (int i = 0; i < kPixels; ++i) PrefetchToWrite(results[i]);
    }
    for (const Term* run = from.terms.begin(); run != from.terms.end(); run += kRun) {
      const Rows<const T> items{from.items[first] + run->item + c, item_step};
      PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) {
        V weight[kRun];
        PLAIT_UNROLL for (int t = 0; t < kRun; ++t) {
          weight[t] = V::Load(weights + run[t].tap + c + j * V::kLanes);
        }
        PLAIT_UNROLL for (int n = 0; n < (kPixels - 1) * kStep + kRun; ++n) {
          const V item = V::Load(items[n] + j * V::kLanes, lanes);
          PLAIT_UNROLL for (int i = 0; i < kPixels; ++i) {
            const int t = n - i * kStep;
            if (t >= 0 && t < kRun) sums[i][j] = MulAdd(item, weight[t], sums[i][j]);
          }
        }
      }
    }
    FinishTile(sums, epilogue, to, first, c, lanes);
  };
  for (; first < last; first += kPixels) ForEachTile<kMostVectors, T>(from.channels, tile);
}

template <typename T>
void WeighNeighbours(const Neighbours<T>& from, const T* weights, const Epilogue<T>& epilogue,
                     Rows<T> to) {
  const int64_t in_fours = from.count / 4 * 4;
  if (in_fours > 0) {
    const bool is_dense = from.items.stride == from.channels;
    auto weigh = WeighPixels<4, 2, 1, 1, T>;
    if (from.run == 3 && is_dense) weigh = WeighPixels<4, 2, 3, 1, T>;
    if (from.run == 3 && from.items.stride == 2 * from.channels) weigh = WeighPixels<4, 2, 3, 2, T>;
    if (from.run == 5 && is_dense) weigh = WeighPixels<4, 2, 5, 1, T>;
    weigh(from, 0, in_fours, weights, epilogue, to);
  }
  if (in_fours < from.count)
    WeighPixels<1, 8, 1, 1>(from, in_fours, from.count, weights, epilogue, to);
}

/// Takes the terms from `first` on, `kTerms` at a time so that one load of the gradient serves them
/// all, and what is left in smaller sets.
template <int kTerms, typename T>
[[gnu::flatten, gnu::noinline]] void CorrelateTerms(const Neighbours<T> from, size_t first,
                                                    Rows<const T> grad, T* sums) {
  using V = Vec<T>;
  const bool is_strided = from.items.stride > from.channels;
  const int64_t ahead = from.count * from.items.stride;
  const int64_t newest[2] = {ahead + ItemFromEnd(from, 0), ahead + ItemFromEnd(from, from.run)};
  for (; first + kTerms <= from.terms.size(); first += kTerms) {
    const Term* const terms = &from.terms[first];
    ForEachVector<T>(from.channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
      V totals[kTerms];
      PLAIT_UNROLL for (int t = 0; t < kTerms; ++t) totals[t] = V::Load(sums + terms[t].tap + c);
      for (int64_t i = 0; i < from.count; ++i) {
        const T* const items = from.items[i] + c;
        __builtin_prefetch(items + newest[0]);
        if (is_strided) {
          __builtin_prefetch(items + newest[0] - from.channels);
          __builtin_prefetch(items + newest[1]);
          __builtin_prefetch(items + newest[1] - from.channels);
        }
        __builtin_prefetch(grad[i + from.count] + c);
        const V factor = V::Load(grad[i] + c, lanes);
        PLAIT_UNROLL for (int t = 0; t < kTerms; ++t) {
          totals[t] = MulAdd(V::Load(items + terms[t].item, lanes), factor, totals[t]);
        }
      }
      PLAIT_UNROLL for (int t = 0; t < kTerms; ++t) totals[t].Store(sums + terms[t].tap + c);
    });
  }
  if constexpr (kTerms > 1) {
    if (first < from.terms.size()) CorrelateTerms<kTerms / 3>(from, first, grad, sums);
  }
}

// A few pixels at a time, so that they stay in cache from one vector to the next.
template <typename T>
void CorrelateNeighbours(const Neighbours<T>& from, Rows<const T> grad, T* sums) {
  constexpr int64_t kMostPixels = 16;
  for (int64_t first = 0; first < from.count; first += kMostPixels) {
    Neighbours<T> some = from;
    some.items = from.items.From(first, 0);
    some.count = std::min(kMostPixels, from.count - first);
    CorrelateTerms<9>(some, 0, grad.From(first, 0), sums);
  }
}

template <typename T>
[[gnu::flatten]] void PickColumns(Rows<const T> from, int64_t rows, Span<const int64_t> columns,
                                  Rows<T> to) {
  using V = Vec<T>;
  const auto count = static_cast<int64_t>(columns.size());
  ForEachVector<T>(count, [&](int64_t j, int64_t lanes) HWY_ATTR {
    // A vector whose items all lie within one other is a single shuffle.
    const int64_t start = std::min(columns[j], columns[count - 1] + 1 - V::kLanes);
    if (start >= 0 && columns[j + lanes - 1] - start < V::kLanes) {
      hwy::MakeSigned<T> order[V::kLanes] = {};
      for (int64_t lane = 0; lane < lanes; ++lane) order[lane] = columns[j + lane] - start;
      const auto shuffle = hn::SetTableIndices(typename V::Tag(), order);
      for (int64_t i = 0; i < rows; ++i) {
        V(hn::TableLookupLanes(V::Load(from[i] + start).raw, shuffle)).Store(to[i] + j, lanes);
      }
      return;
    }
    for (int64_t i = 0; i < rows; ++i) {
      PLAIT_UNROLL for (int64_t lane = 0; lane < lanes; ++lane) {
        to[i][j + lane] = from[i][columns[j + lane]];
      }
    }
  });
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
void WeighNeighbours(const Neighbours<T>& from, const T* weights, const Epilogue<T>& epilogue,
                     Rows<T> to) {
  PLAIT_SIMD(WeighNeighbours<T>)(from, weights, epilogue, to);
}

template <typename T>
void CorrelateNeighbours(const Neighbours<T>& from, Rows<const T> grad, T* sums) {
  PLAIT_SIMD(CorrelateNeighbours<T>)(from, grad, sums);
}

template <typename T>
void PickColumns(Rows<const T> from, int64_t rows, Span<const int64_t> columns, Rows<T> to) {
  PLAIT_SIMD(PickColumns<T>)(from, rows, columns, to);
}

template void PickColumns(Rows<const float>, int64_t, Span<const int64_t>, Rows<float>);
template void PickColumns(Rows<const double>, int64_t, Span<const int64_t>, Rows<double>);
template void WeighNeighbours(const Neighbours<float>&, const float*, const Epilogue<float>&,
                              Rows<float>);
template void WeighNeighbours(const Neighbours<double>&, const double*, const Epilogue<double>&,
                              Rows<double>);
template void CorrelateNeighbours(const Neighbours<float>&, Rows<const float>, float*);
template void CorrelateNeighbours(const Neighbours<double>&, Rows<const double>, double*);

}  // namespace plait::op
#endif
