// Compiles formulas into loops for one instruction set. See `operator/cpu/simd.h` for how to
// include it.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_ELEMENTWISE_FORMULA_LOOPS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_ELEMENTWISE_FORMULA_LOOPS_H
#undef PLAIT_OPERATOR_ELEMENTWISE_FORMULA_LOOPS_H
#else
#define PLAIT_OPERATOR_ELEMENTWISE_FORMULA_LOOPS_H
#endif

#include <type_traits>

#include "operator/elementwise/formula.h"
#include "operator/elementwise/vec_functions.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

// Integers go one by one, for the compiler to vectorise.
template <typename F, typename T>
constexpr bool kOnVectors = std::is_floating_point_v<T> && !std::is_base_of_v<OneByOne, F>;

constexpr int64_t kBytesAhead = 2048;  // For a `Lengthy` formula.

template <typename F, typename T, typename Function>
HWY_INLINE void Zip(const T* a, const T* b, T* y, int64_t n, bool past_cache, Function function) {
  if constexpr (kOnVectors<F, T>) {
    const bool streams = past_cache && reinterpret_cast<uintptr_t>(y) % sizeof(Vec<T>) == 0;
    ForEachVector<T>(n, [&](int64_t i, int64_t count) HWY_ATTR {
      const Vec<T> result = function(Vec<T>::Load(a + i, count), Vec<T>::Load(b + i, count));
      if (!streams || count < Vec<T>::kLanes) return result.Store(y + i, count);
      if constexpr (std::is_base_of_v<Lengthy, F>) {
        __builtin_prefetch(a + i + kBytesAhead / sizeof(T));
      }
      hn::Stream(result.raw, typename Vec<T>::Tag(), y + i);
    });
  } else {
    for (int64_t i = 0; i < n; ++i) y[i] = function(a[i], b[i]);
  }
}

template <typename F, typename T>
void Loop(const void* left, const void* right, void* result, int64_t n, Repeated repeated,
          const Bounds& bounds, bool past_cache) {
  using V = std::conditional_t<kOnVectors<F, T>, Vec<T>, T>;
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  auto* y = static_cast<T*>(result);
  const auto ends = kIsBounded<F> ? bounds.As<T>() : std::array<T, 2>{};
  const auto map = [ends](auto... operands) HWY_ATTR {
    if constexpr (kIsBounded<F>) {
      return F::Map(operands..., V(ends[0]), V(ends[1]));
    } else {
      return F::Map(operands...);
    }
  };
  if constexpr (kIsUnary<F>) {
    Zip<F>(a, a, y, n, past_cache, [map](V x, V) HWY_ATTR { return map(x); });
  } else if (repeated == Repeated::kLeft) {
    Zip<F>(b, b, y, n, past_cache, [map, fixed = *a](V x, V) HWY_ATTR { return map(V(fixed), x); });
  } else if (repeated == Repeated::kRight) {
    Zip<F>(a, a, y, n, past_cache, [map, fixed = *b](V x, V) HWY_ATTR { return map(x, V(fixed)); });
  } else {
    Zip<F>(a, b, y, n, past_cache, map);
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Registration runs on every processor, so it is compiled outside the target's attributes.
namespace plait::op::HWY_NAMESPACE {

template <typename F, typename T, DType kDType>
void AddLoop([[maybe_unused]] Formula& formula) {
  if constexpr (Contains(F::kTypes, kDType) &&
                (kOnVectors<F, T> || HWY_TARGET == HWY_STATIC_TARGET)) {
    formula.AddLoop(HWY_TARGET, kDType, Loop<F, T>);
  }
}

template <typename F>
Formula& AddLoops(const char* name) {
  Formula& formula = Formula::Named(name);
  AddLoop<F, float, DType::kFloat32>(formula);
  AddLoop<F, double, DType::kFloat64>(formula);
  AddLoop<F, uint8_t, DType::kUint8>(formula);
  AddLoop<F, int8_t, DType::kInt8>(formula);
  AddLoop<F, int32_t, DType::kInt32>(formula);
  AddLoop<F, int64_t, DType::kInt64>(formula);
  AddLoop<F, bool, DType::kBool>(formula);
  formula.dtypes = F::kTypes;
  formula.num_operands = kIsUnary<F> ? 1 : 2;
  formula.is_bounded = kIsBounded<F>;
  return formula;
}

template <typename F, typename Names>
bool Register(const char* name, [[maybe_unused]] const Names& op_names) {
  Formula& formula = AddLoops<F>(name);
  if constexpr (HWY_TARGET == HWY_STATIC_TARGET) {
    formula.doc = F::kDoc;
    if constexpr (kIsUnary<F>) {
      formula.unary_gradient = F::Grad;
    } else {
      formula.binary_gradient = F::Grad;
    }
    RegisterOps(formula, op_names);
  }
  return true;
}

}  // namespace plait::op::HWY_NAMESPACE

#define PLAIT_FORMULA(F) [[maybe_unused]] const Formula& added_##F = AddLoops<F>(#F)
#define PLAIT_UNARY_OP(F, names) const bool registered_##F = Register<F>(#F, names)
#define PLAIT_BINARY_OP(F, ...) \
  const bool registered_##F = Register<F>(#F, BinaryNames{__VA_ARGS__})

#endif
