// Compiles every formula into loops, once for each instruction set.

#include <type_traits>

#include "operator/cpu/simd.h"
#include "operator/elementwise/formula.h"

#define HWY_TARGET_INCLUDE "operator/elementwise/formula_loops.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

// Floats go a vector at a time. Integers go one by one, for the compiler to vectorise.
template <typename T, typename Function>
HWY_INLINE void Zip(const T* a, const T* b, T* y, int64_t n, Function function) {
  if constexpr (std::is_floating_point_v<T>) {
    ForEachVector<T>(n, [&](int64_t i, int64_t count) HWY_ATTR {
      function(Vec<T>::Load(a + i, count), Vec<T>::Load(b + i, count)).Store(y + i, count);
    });
  } else {
    for (int64_t i = 0; i < n; ++i) y[i] = function(a[i], b[i]);
  }
}

template <typename F>
constexpr bool kIsUnary = std::is_invocable_v<decltype(F::Grad), Expr, Expr, Expr>;

template <typename F, typename T>
void Loop(const void* left, const void* right, void* result, int64_t n, Repeated repeated) {
  using V = std::conditional_t<std::is_floating_point_v<T>, Vec<T>, T>;
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  auto* y = static_cast<T*>(result);
  if constexpr (kIsUnary<F>) {
    Zip(a, a, y, n, [](V x, V) HWY_ATTR { return F::Map(x); });
  } else if (repeated == Repeated::kLeft) {
    Zip(b, b, y, n, [fixed = *a](V x, V) HWY_ATTR { return F::Map(V(fixed), x); });
  } else if (repeated == Repeated::kRight) {
    Zip(a, a, y, n, [fixed = *b](V x, V) HWY_ATTR { return F::Map(x, V(fixed)); });
  } else {
    Zip(a, b, y, n, [](V p, V q) HWY_ATTR { return F::Map(p, q); });
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Registration runs on every processor, so it is compiled outside the target's attributes.
namespace plait::op::HWY_NAMESPACE {

template <typename F, typename Names>
bool Register(const char* name, const Names& op_names) {
  Formula& formula = Formula::Named(name);
  formula.AddLoop(HWY_TARGET, DType::kFloat32, Loop<F, float>);
  formula.AddLoop(HWY_TARGET, DType::kFloat64, Loop<F, double>);
  if constexpr (HWY_TARGET == HWY_STATIC_TARGET) {
    if constexpr (F::kTypes == kNumbers) {
      formula.AddLoop(HWY_TARGET, DType::kUint8, Loop<F, uint8_t>);
      formula.AddLoop(HWY_TARGET, DType::kInt8, Loop<F, int8_t>);
      formula.AddLoop(HWY_TARGET, DType::kInt32, Loop<F, int32_t>);
      formula.AddLoop(HWY_TARGET, DType::kInt64, Loop<F, int64_t>);
    }
    formula.doc = F::kDoc;
    formula.dtypes = F::kTypes;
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

#define PLAIT_UNARY_OP(F, names) const bool registered_##F = Register<F>(#F, names)
#define PLAIT_BINARY_OP(F, ...) \
  const bool registered_##F = Register<F>(#F, BinaryNames{__VA_ARGS__})

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE::formulas {
#include "operator/elementwise/binary_formulas.h"
#include "operator/elementwise/unary_formulas.h"
}  // namespace plait::op::HWY_NAMESPACE::formulas
HWY_AFTER_NAMESPACE();
