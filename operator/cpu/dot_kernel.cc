#include "operator/cpu/dot_kernel.h"

#include "base/arithmetic.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/dot_kernel.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

// Twelve sums, three vectors of `a` and one of `b` fill sixteen registers.
constexpr int kTileRows = 3;
constexpr int kTileColumns = 4;
// With one row, it takes this many sums to hide the delay of a multiply-add.
constexpr int kLoneRowColumns = 8;

// This much of each of a tile's rows of `b` stays in the first-level cache while `a` passes by.
constexpr int64_t kStretchBytes = 4 << 10;

/// Meanwhile it fetches `depth` items from `ahead` on into the cache.
template <int kRows, int kColumns, typename T>
[[gnu::flatten, gnu::noinline]] void AddTile(Rows<const T> a, Rows<const T> b, int64_t depth,
                                             Rows<T> c, const T* ahead) {
  using V = Vec<T>;
  V sums[kRows][kColumns];
  PLAIT_UNROLL for (int i = 0; i < kRows; ++i) {
    PLAIT_UNROLL for (int j = 0; j < kColumns; ++j) sums[i][j] = T(0);
  }
  ForEachVector<T>(depth, [&](int64_t k, int64_t lanes) HWY_ATTR {
    V left[kRows];
    PLAIT_UNROLL for (int i = 0; i < kRows; ++i) left[i] = V::Load(a[i] + k, lanes);
    PLAIT_UNROLL for (int j = 0; j < kColumns; ++j) {
      const V right = V::Load(b[j] + k, lanes);
      PLAIT_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] = MulAdd(left[i], right, sums[i][j]);
    }
    __builtin_prefetch(ahead + k, 0, 2);
  });
  PLAIT_UNROLL for (int i = 0; i < kRows; ++i) {
    PLAIT_UNROLL for (int j = 0; j < kColumns; ++j) c[i][j] += SumOfLanes(sums[i][j]);
  }
}

/// Passes all of `a` by `kColumns` rows of `b`. Each of the first tiles fetches a row of `next`.
template <int kColumns, typename T>
void AddStrip(Rows<const T> a, Rows<const T> b, int64_t rows, int64_t depth, Rows<T> c,
              Rows<const T> next) {
  for (int64_t i = 0, tile = 0; i < rows; ++tile) {
    // One row alone would wait on its own sums, so the last four go in pairs.
    const int64_t left = rows - i;
    const int64_t height = left == kTileRows + 1 ? 2 : std::min<int64_t>(left, kTileRows);
    const auto add = height == 1   ? AddTile<1, kColumns, T>
                     : height == 2 ? AddTile<2, kColumns, T>
                                   : AddTile<kTileRows, kColumns, T>;
    add(a.From(i, 0), b, depth, c.From(i, 0), tile < kTileColumns ? next[tile] : b[0]);
    i += height;
  }
}

template <typename T>
void AddDots(Rows<const T> a, Rows<const T> b, int64_t rows, int64_t columns, int64_t depth,
             Rows<T> c) {
  // One tile reads nothing twice, and long rows suit the prefetcher.
  const int64_t stretches = rows <= kTileRows ? 1 : CeilDiv(depth, kStretchBytes / sizeof(T));
  const int64_t step = RoundUp(CeilDiv(depth, stretches), 64 / sizeof(T));
  for (int64_t k = 0; k < depth; k += step) {
    const int64_t length = std::min(step, depth - k);
    int64_t j = 0;
    for (; rows == 1 && j + kLoneRowColumns <= columns; j += kLoneRowColumns)
      AddTile<1, kLoneRowColumns>(a.From(0, k), b.From(j, k), length, c.From(0, j), b[j] + k);
    while (j < columns) {
      const int64_t width = columns - j >= kTileColumns ? kTileColumns : 1;
      const bool has_next = rows > kTileRows && j + width + kTileColumns <= columns;
      const Rows<const T> next = has_next ? b.From(j + width, k) : Rows<const T>{b[j] + k, 0};
      const auto add = width == 1 ? AddStrip<1, T> : AddStrip<kTileColumns, T>;
      add(a.From(0, k), b.From(j, k), rows, length, c.From(0, j), next);
      j += width;
    }
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
void AddDots(Rows<const T> a, Rows<const T> b, int64_t rows, int64_t columns, int64_t depth,
             Rows<T> c) {
  PLAIT_SIMD(AddDots<T>)(a, b, rows, columns, depth, c);
}

template void AddDots(Rows<const float>, Rows<const float>, int64_t, int64_t, int64_t, Rows<float>);
template void AddDots(Rows<const double>, Rows<const double>, int64_t, int64_t, int64_t,
                      Rows<double>);

}  // namespace plait::op
#endif
