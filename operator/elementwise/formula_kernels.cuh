#pragma once

// Compiles formulas into one GPU kernel for each dtype.
//
// Instances cost nvcc's time, so broadcasts, numbers, tails and unaligned views are all decided at
// run time, by branches that a whole warp takes together.

// A formula may ask whether any number is negative, an unsigned one too.
#pragma nv_diag_suppress unsigned_compare_with_zero

#include <algorithm>

#include "operator/broadcast.h"
#include "operator/cuda/walk.cuh"
#include "operator/elementwise/formula.h"
#include "operator/elementwise/scalar_functions.h"

namespace plait::op::formulas {

// Each lane is a copy of the formula's code.
template <typename F, typename T>
constexpr int kLanesFor = std::is_base_of_v<OneByOne, F>
                              ? 1
                              : std::min(cuda::kLanesOf<T>, kIsHalf<T> ? 8 : 4);

// An array, or a number if `array` is null.
template <typename T, int kLanes>
struct Source {
  using Values = cuda::Pack<Widened<T>, kLanes>;

  explicit Source(MapOperand operand)
      : array(operand.array != nullptr ? operand.array->data<T>() : nullptr),
        number(operand.number != nullptr ? operand.number->As<Widened<T>>() : 0) {}

  __device__ Values Load(int64_t at, bool whole) const {
    Values values = cuda::Repeat<kLanes>(number);
    if (array == nullptr) return values;
    const auto pack = cuda::LoadPack<kLanes>(array + at, whole);
    PLAIT_UNROLL_LOOP for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] = Convert<Widened<T>>(pack[lane]);
    }
    return values;
  }

  const T* array;
  Widened<T> number;
};

inline cuda::Walk WalkOf(MapOperand a, MapOperand b, const Shape& result) {
  const auto shape = [](MapOperand x) { return x.array != nullptr ? x.array->shape : Shape(); };
  const BroadcastWalk axes(shape(a), shape(b), result);
  cuda::Walk walk;
  for (size_t i = 0; i < axes.extents.size(); ++i) {
    walk.Add(axes.extents[i], {axes.a_strides[i], axes.b_strides[i]});
  }
  return walk;
}

// A formula with its bounds, if it takes any.
template <typename F, typename T>
struct Bound {
  explicit Bound(const Bounds& bounds)
      : low(bounds.As<Widened<T>>()[0]), high(bounds.As<Widened<T>>()[1]) {}

  template <typename... Operands>
  __device__ T operator()(Operands... operands) const {
    if constexpr (kIsBounded<F>) {
      return Convert<T>(F::Map(operands..., low, high));
    } else {
      return Convert<T>(F::Map(operands...));
    }
  }

  Widened<T> low;
  Widened<T> high;
};

template <typename F, typename T>
struct Unary {
  static constexpr int kLanes = kLanesFor<F, T>;

  __device__ void operator()(int64_t at, bool whole) const {
    auto pack = cuda::LoadPack<kLanes>(x + at, whole);
    cuda::ForEachLane<kLanes>(whole,
                              [&](int lane) { pack[lane] = map(Convert<Widened<T>>(pack[lane])); });
    cuda::StorePack(y + at, pack, whole);
  }

  const T* x;
  T* y;
  Bound<F, T> map;
};

template <typename F, typename T>
struct Binary {
  static constexpr int kLanes = kLanesFor<F, T>;

  __device__ void operator()(int64_t index, bool whole) const {
    const cuda::Walk::Pair at = walk.At(index);
    const auto left = a.Load(at.a, whole && walk.inner().a != 0);
    const auto right = b.Load(at.b, whole && walk.inner().b != 0);
    cuda::Pack<T, kLanes> pack{};
    cuda::ForEachLane<kLanes>(whole, [&](int lane) { pack[lane] = map(left[lane], right[lane]); });
    cuda::StorePack(y + index, pack, whole);
  }

  Source<T, kLanes> a;
  Source<T, kLanes> b;
  T* y;
  cuda::Walk walk;
  Bound<F, T> map;
};

template <typename F>
void MapUnary(const KernelCall& k, MapOperand x, MapOperand, const Tensor& y,
              const Bounds& bounds) {
  Dispatch<F::kTypes>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    constexpr int kLanes = kLanesFor<F, T>;
    const Unary<F, T> body{x.array->data<T>(), y.data<T>(), Bound<F, T>(bounds)};
    const bool aligned = cuda::Aligned<kLanes>(body.x) && cuda::Aligned<kLanes>(body.y);
    cuda::ForEachPack<kLanes>(*k.stream, y.size(), aligned, body);
  });
}

template <typename F>
void MapBinary(const KernelCall& k, MapOperand a, MapOperand b, const Tensor& y,
               const Bounds& bounds) {
  if (y.size() == 0) return;
  const cuda::Walk walk = WalkOf(a, b, y.shape);
  Dispatch<F::kTypes>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    constexpr int kLanes = kLanesFor<F, T>;
    const Binary<F, T> body{Source<T, kLanes>(a), Source<T, kLanes>(b), y.data<T>(), walk,
                            Bound<F, T>(bounds)};
    const bool aligned =
        walk.FitsPacks<kLanes>(body.a.array, body.b.array) && cuda::Aligned<kLanes>(body.y);
    cuda::ForEachPack<kLanes>(*k.stream, y.size(), aligned, body);
  });
}

template <typename F>
constexpr auto MapOf() {
  if constexpr (kIsUnary<F>) {
    return MapUnary<F>;
  } else {
    return MapBinary<F>;
  }
}

}  // namespace plait::op::formulas

#define PLAIT_FORMULA(F) \
  [[maybe_unused]] const auto attached_##F = Formula::Named(#F).gpu_map = MapOf<F>()
#define PLAIT_UNARY_OP(F, ...) PLAIT_FORMULA(F)
#define PLAIT_BINARY_OP(F, ...) PLAIT_FORMULA(F)
