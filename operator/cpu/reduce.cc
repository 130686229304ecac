#include "operator/cpu/reduce.h"

#include <algorithm>

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/reduce.h"

#define HWY_TARGET_INCLUDE "operator/cpu/reduce.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

template <Reduction kHow, typename V>
HWY_INLINE V Combine(V a, V b) {
  if constexpr (kHow == Reduction::kMax) return Max(a, b);
  if constexpr (kHow == Reduction::kMin) return Min(a, b);
  return Combining(kHow) == Reduction::kProduct ? a * b : a + b;
}

// What a value, or a vector of them, contributes.
template <Reduction kHow, typename T, typename V>
HWY_INLINE V Term(V x) {
  if constexpr (kHow == Reduction::kSumOfSquares) return x * x;
  if constexpr (kHow == Reduction::kSumOfMagnitudes) return Abs(x);
  if constexpr (kHow != Combining(kHow)) return Select(x == x, x, V(Identity<kHow, T>()));
  return x;
}

template <Reduction kHow, typename T, typename In>
HWY_INLINE Vec<T> LoadTerms(const In* x) {
  if constexpr (std::is_same_v<In, T>) {
    return Term<kHow, T>(Vec<T>::Load(x));
  } else {
    using Tag = typename Vec<T>::Tag;
    return Term<kHow, T>(Vec<T>(hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<In, Tag>(), x))));
  }
}

// Combines `kRows` rows pairwise. `load` reads one value, or one vector of them.
template <Reduction kHow, int kRows, typename In, typename Load>
HWY_INLINE auto CombineRows(const In* x, int64_t stride, Load load) {
  if constexpr (kRows == 1) {
    return load(x);
  } else {
    return Combine<kHow>(CombineRows<kHow, kRows / 2>(x, stride, load),
                         CombineRows<kHow, kRows / 2>(x + kRows / 2 * stride, stride, load));
  }
}

// Combines `kRows` rows into the running results `y`.
template <Reduction kHow, int kRows, typename In, typename T>
HWY_INLINE void Absorb(const In* x, int64_t stride, int64_t columns, T* y) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    const auto load = [](const In* at) HWY_ATTR { return LoadTerms<kHow, T>(at); };
    for (; i + Vec<T>::kLanes <= columns; i += Vec<T>::kLanes) {
      const Vec<T> rows = CombineRows<kHow, kRows>(x + i, stride, load);
      Combine<kHow>(Vec<T>::Load(y + i), rows).Store(y + i);
    }
  }
  const auto load = [](const In* at) HWY_ATTR { return Term<kHow, T>(static_cast<T>(*at)); };
  for (; i < columns; ++i)
    y[i] = Combine<kHow>(y[i], CombineRows<kHow, kRows>(x + i, stride, load));
}

template <Reduction kHow, typename In, typename T>
HWY_INLINE void FoldColumns(const In* x, int64_t rows, int64_t stride, int64_t columns, T* y) {
  std::fill_n(y, columns, Identity<kHow, T>());
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) Absorb<kHow, 4>(x + row * stride, stride, columns, y);
  for (; row < rows; ++row) Absorb<kHow, 1>(x + row * stride, stride, columns, y);
}

template <Reduction kHow, typename T, typename In>
HWY_INLINE T FoldRun(const In* x, int64_t n) {
  T total = Identity<kHow, T>();
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr int64_t kLanes = Vec<T>::kLanes;
    // Rounding errors grow with the number of steps, so narrow vectors take more at each.
    constexpr int kVectors = std::max<int>(8, 256 / sizeof(T) / kLanes);
    const auto load = [](const In* at) HWY_ATTR { return LoadTerms<kHow, T>(at); };
    Vec<T> totals = total;
    for (; i + kVectors * kLanes <= n; i += kVectors * kLanes) {
      totals = Combine<kHow>(totals, CombineRows<kHow, kVectors>(x + i, kLanes, load));
    }
    for (; i + kLanes <= n; i += kLanes) totals = Combine<kHow>(totals, load(x + i));
    T lanes[kLanes];
    totals.Store(lanes);
    if (i > 0)
      total = CombineRows<kHow, kLanes>(lanes, 1, [](const T* at) HWY_ATTR { return *at; });
  }
  for (; i < n; ++i) total = Combine<kHow>(total, Term<kHow, T>(static_cast<T>(x[i])));
  return total;
}

// One level of the tree: each `fan_in` positions along the middle axis become one.
template <Reduction kHow, typename In>
void Level(const void* input, AxisSplit shape, int64_t fan_in, void* output) {
  using T = Total<kHow, In>;
  const int64_t columns = std::min<int64_t>(shape.inner, 1024);
  const int64_t strips = CeilDiv(shape.inner, columns);
  const int64_t blocks = CeilDiv(shape.length, fan_in);
  const int64_t grain = GrainFor(std::min(fan_in, shape.length) * columns);
  ParallelFor(shape.outer * blocks * strips, grain, [=](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t tile = first; tile < last; ++tile) {
      const int64_t block = strips == 1 ? tile : tile / strips;
      const int64_t outer = blocks == 1 ? block : block / blocks;
      const int64_t row = (block - outer * blocks) * fan_in;
      const int64_t rows = std::min(fan_in, shape.length - row);
      const int64_t column = (tile - block * strips) * columns;
      const In* x = static_cast<const In*>(input) + (outer * shape.length + row) * shape.inner;
      T* y = static_cast<T*>(output) + block * shape.inner;
      if (shape.inner == 1) {
        *y = FoldRun<kHow, T>(x, rows);
      } else {
        FoldColumns<kHow>(x + column, rows, shape.inner, std::min(columns, shape.inner - column),
                          y + column);
      }
    }
  });
}

template <typename In>
void ReduceLevel(Reduction how, const void* x, AxisSplit shape, int64_t fan_in, void* y) {
  DispatchReduction<In>(how, [&](auto constant) HWY_ATTR {
    Level<decltype(constant)::value, In>(x, shape, fan_in, y);
  });
}

// The start of the first vector of a run that holds `wanted` or NaN, or else of what is left over.
template <typename T>
int64_t SkipMismatches(const T* x, int64_t n, T wanted) {
  int64_t i = 0;
  for (; i + Vec<T>::kLanes < n; i += Vec<T>::kLanes) {
    const Vec<T> items = Vec<T>::Load(x + i);
    if (!hn::AllFalse(typename Vec<T>::Tag(), hn::Or(items == wanted, items != items))) break;
  }
  return i;
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

template <typename T>
void LocateIn(const T* x, AxisSplit shape, const T* best, int64_t* found) {
  const auto matches = [](T value, T wanted) { return value == wanted || value != value; };
  const int64_t grain = shape.inner == 1 ? GrainFor(shape.length) : 1024;
  ParallelFor(shape.outer * shape.inner, grain, [=](int64_t first, int64_t last) {
    while (first < last) {
      const int64_t column = first % shape.inner;
      const int64_t count = std::min(last - first, shape.inner - column);
      const T* top = x + (first - column) * shape.length + column;
      if (count == 1) {
        int64_t row = 0;
        if constexpr (std::is_floating_point_v<T>) {
          if (shape.inner == 1) row = PLAIT_SIMD(SkipMismatches<T>)(top, shape.length, best[first]);
        }
        while (row + 1 < shape.length && !matches(top[row * shape.inner], best[first])) ++row;
        found[first] = row;
      } else {
        for (int64_t row = shape.length - 1; row >= 0; --row) {
          for (int64_t i = 0; i < count; ++i) {
            if (matches(top[row * shape.inner + i], best[first + i])) found[first + i] = row;
          }
        }
      }
      first += count;
    }
  });
}

}  // namespace

void Fold(Reduction how, const void* x, DType dtype, AxisSplit split, int64_t fan_in, void* y) {
  Dispatch<kReals | kIntegers>(dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    if constexpr (std::is_integral_v<T>) {
      HWY_STATIC_DISPATCH(ReduceLevel<T>)(how, x, split, fan_in, y);
    } else {
      PLAIT_SIMD(ReduceLevel<T>)(how, x, split, fan_in, y);
    }
  });
}

void Locate(const Tensor& x, AxisSplit split, const Tensor& wanted, const Tensor& found) {
  Dispatch<kReals | kIntegers>(x.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    LocateIn(x.data<T>(), split, wanted.data<T>(), found.data<int64_t>());
  });
}

}  // namespace plait::op
#endif
