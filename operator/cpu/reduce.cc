#include "operator/cpu/reduce.h"

#include <algorithm>
#include <limits>

#include "operator/axes.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/simd.h"
#include "operator/elementwise/formula.h"

#define HWY_TARGET_INCLUDE "operator/cpu/reduce.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

template <Reduction kHow, typename T>
constexpr T Identity() {
  using Limits = std::numeric_limits<T>;
  if (kHow == Reduction::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::min();
  if (kHow == Reduction::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kHow == Reduction::kProduct ? 1 : 0;
}

template <Reduction kHow, typename V>
HWY_INLINE V Combine(V a, V b) {
  if constexpr (kHow == Reduction::kMax) return Max(a, b);
  if constexpr (kHow == Reduction::kMin) return Min(a, b);
  return kHow == Reduction::kProduct ? a * b : a + b;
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
    const auto load = [](const T* at) HWY_ATTR { return Vec<T>::Load(at); };
    for (; i + Vec<T>::kLanes <= columns; i += Vec<T>::kLanes) {
      Combine<kHow>(load(y + i), CombineRows<kHow, kRows>(x + i, stride, load)).Store(y + i);
    }
  }
  const auto load = [](const In* at) HWY_ATTR { return static_cast<T>(*at); };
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
    const auto load = [](const T* at) HWY_ATTR { return Vec<T>::Load(at); };
    Vec<T> totals = total;
    for (; i + 8 * kLanes <= n; i += 8 * kLanes) {
      totals = Combine<kHow>(totals, CombineRows<kHow, 8>(x + i, kLanes, load));
    }
    for (; i + kLanes <= n; i += kLanes) totals = Combine<kHow>(totals, load(x + i));
    T lanes[kLanes];
    totals.Store(lanes);
    if (i > 0)
      total = CombineRows<kHow, kLanes>(lanes, 1, [](const T* at) HWY_ATTR { return *at; });
  }
  for (; i < n; ++i) total = Combine<kHow>(total, static_cast<T>(x[i]));
  return total;
}

// One level of the tree: each `fan_in` positions along the middle axis become one.
template <Reduction kHow, typename In>
void Level(const void* input, AxisSplit shape, int64_t fan_in, void* output) {
  using T = std::conditional_t<std::is_integral_v<In>, int64_t, In>;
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
  if (how == Reduction::kMax) return Level<Reduction::kMax, In>(x, shape, fan_in, y);
  if (how == Reduction::kMin) return Level<Reduction::kMin, In>(x, shape, fan_in, y);
  if (how == Reduction::kProduct) return Level<Reduction::kProduct, In>(x, shape, fan_in, y);
  Level<Reduction::kSum, In>(x, shape, fan_in, y);
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

// Short enough that the rounding errors within one level stay small.
constexpr int64_t kRunFanIn = 4096;
constexpr int64_t kColumnFanIn = 128;

const Formula& kDivision = Formula::Named("Division");

auto LevelFor(DType dtype) {
  return Dispatch<kReals | kIntegers>(dtype, [](auto tag) {
    using T = PLAIT_TYPE(tag);
    if constexpr (std::is_integral_v<T>) {
      return &HWY_STATIC_DISPATCH(ReduceLevel<T>);
    } else {
      return PLAIT_SIMD(ReduceLevel<T>);
    }
  });
}

// The canonical form: no extent is 1, and reduced axes alternate with kept ones.
struct Plan {
  Plan(const Shape& x, const Shape& y) {
    const int missing = x.rank() - y.rank();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x[axis] == 1) continue;
      const bool reduces = axis < missing || y[axis - missing] == 1;
      if (reduced.empty() || reduced.back() != reduces) {
        shape.push_back(1);
        reduced.push_back(reduces);
      }
      shape[shape.rank() - 1] *= x[axis];
    }
  }

  // Taking this one first leaves the least for later levels.
  int LongestReducedAxis() const {
    int longest = reduced[0] ? 0 : 1;
    for (int axis = longest + 2; axis < shape.rank(); axis += 2) {
      if (shape[axis] > shape[longest]) longest = axis;
    }
    return longest;
  }

  Shape shape;
  AxisSet reduced;
};

void ReduceNonEmpty(Reduction how, const Tensor& x, const Tensor& y, KernelMemory& memory) {
  Plan plan(x.shape, y.shape);
  const void* from = x.address;
  for (DType dtype = x.dtype; from != y.address; dtype = y.dtype) {
    const int axis = plan.LongestReducedAxis();
    const AxisSplit split = SplitAt(plan.shape, axis);
    const int64_t fan_in = split.inner == 1 ? kRunFanIn : kColumnFanIn;
    plan.shape[axis] = CeilDiv(split.length, fan_in);
    const int64_t left = plan.shape.size();
    void* to = left == y.size() ? y.address : memory.Scratch(left * SizeOf(y.dtype));
    LevelFor(dtype)(how, from, split, fan_in, to);
    from = to;
  }
}

}  // namespace

void Reduce(Reduction reduction, const Tensor& x, const Tensor& y, Req req, KernelMemory& memory) {
  if (y.size() == 0) return;
  if (x.size() == y.size()) return Store(x, y, req);

  Tensor totals{y.address, y.shape, Contains(kIntegers, x.dtype) ? DType::kInt64 : x.dtype};
  if (req != Req::kWrite || totals.dtype != y.dtype) {
    totals.address = memory.Scratch(totals.nbytes());
  }
  if (x.size() == 0) {
    Fill(totals, reduction == Reduction::kProduct ? 1 : 0);
  } else {
    ReduceNonEmpty(reduction, x, totals, memory);
  }
  if (reduction == Reduction::kMean) DivideBy(totals, x.size() / y.size(), totals);
  Store(totals, y, req);
}

void DivideBy(const Tensor& x, int64_t count, const Tensor& y) {
  alignas(double) std::byte value[sizeof(double)];
  const Tensor divisor{value, {}, x.dtype};
  Fill(divisor, Scalar::Integer(count));
  kDivision.Map(x, divisor, y);
}

}  // namespace plait::op
#endif
