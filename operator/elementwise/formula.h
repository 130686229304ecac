#pragma once

// An element-wise operator is a formula: a struct in one of the headers in `formulas/`. This is
// what becomes of one: a loop for each dtype and instruction set, a GPU kernel for each dtype, and
// the operators that run them.
//
// A formula's `Map` takes one or two operands, and may take two fixed numbers after them. Its `T`
// is a number or a vector, so it chooses with `Select`, never with `if`. `Grad` gets the operands,
// the result and the result's gradient. `PLAIT_UNARY_OP` and `PLAIT_BINARY_OP` name its operators;
// after `PLAIT_FORMULA` it has none, but for those that a source registers by hand.
//
// Those headers have no guard and no includes. The .cc file beside each includes it once for each
// instruction set, the .cu file includes it for the GPU, and its text is part of each fused kernel.

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "operator/gradient.h"
#include "operator/kernel.h"

namespace plait::op {

/// Which operand of a binary loop, if any, is one value for the whole run.
enum class Repeated { kNeither, kLeft, kRight };

/// The two fixed numbers that `Clip` and a few other formulas take. The rest ignore them.
struct Bounds {
  /// In the type that the formula computes in. An integer type's own range bounds them in turn.
  template <typename T>
  std::array<T, 2> As() const {
    const auto convert = [](const Scalar& bound, T if_nan) {
      if constexpr (std::is_integral_v<T>) {
        using Limits = std::numeric_limits<T>;
        const auto real = bound.As<double>();
        if (real != real) return if_nan;
        if (real < static_cast<double>(Limits::min())) return Limits::min();
        if (real > static_cast<double>(Limits::max())) return Limits::max();
      }
      return bound.As<T>();
    };
    return {convert(low, std::numeric_limits<T>::lowest()),
            convert(high, std::numeric_limits<T>::max())};
  }

  Scalar low;
  Scalar high;
};

template <typename F, typename... Args>
constexpr bool kMapTakes = std::is_invocable_v<decltype(&F::template Map<float>), Args...>;
template <typename F>
constexpr bool kIsUnary = kMapTakes<F, float> || kMapTakes<F, float, float, float>;
template <typename F>
constexpr bool kIsBounded = !kMapTakes<F, float> && !kMapTakes<F, float, float>;

/// Applies a formula to a run of elements. A unary formula ignores `b` and `repeated`. For
/// `past_cache`, see `operator/cpu/past_cache.h`.
using MapLoop = void (*)(const void* a, const void* b, void* y, int64_t count, Repeated repeated,
                         const Bounds& bounds, bool past_cache);

/// An array, or a number that is taken in the type that the formula computes in.
struct MapOperand {
  MapOperand(const Tensor& tensor) : array(&tensor) {}
  MapOperand(const Scalar& scalar) : number(&scalar) {}

  const Tensor* array = nullptr;
  const Scalar* number = nullptr;
};

class Formula {
 public:
  /// The formula of this name, made on first mention.
  static Formula& Named(std::string_view name);
  /// The same, or null if there is none.
  static const Formula* Find(std::string_view name);

  void AddLoop(int64_t simd_target, DType dtype, MapLoop loop);
  MapLoop LoopFor(DType dtype) const;

  // These run on the device of `k`. All arrays have one dtype.
  void Map(const KernelCall& k, const Tensor& x, const Tensor& y, const Bounds& bounds = {}) const;
  /// The operands broadcast. At least one is an array.
  void Map(const KernelCall& k, MapOperand a, MapOperand b, const Tensor& y,
           const Bounds& bounds = {}) const;

  /// Takes no 16-bit floats.
  void MapOnCpu(const Tensor& a, const Tensor& b, const Tensor& y, const Bounds& bounds = {}) const;

  /// That of its struct.
  std::string name;
  const char* doc = nullptr;
  int num_operands = 1;
  bool is_bounded = false;
  DTypeSet dtypes = kFloats;
  /// At most one of these is set, by the formula's arity.
  Expr (*unary_gradient)(Expr x, Expr y, Expr dy) = nullptr;
  Exprs (*binary_gradient)(Expr a, Expr b, Expr y, Expr dy) = nullptr;
  /// Set by the GPU back end. A unary formula ignores `b`.
  void (*gpu_map)(const KernelCall& k, MapOperand a, MapOperand b, const Tensor& y,
                  const Bounds& bounds) = nullptr;

 private:
  // By instruction set, then by dtype code.
  std::array<std::array<MapLoop, 8>, 3> loops_{};
};

/// The operators that one binary formula gives. Each is a name and its aliases, with spaces
/// between them, or null.
struct BinaryNames {
  const char* same_shape = nullptr;
  const char* broadcast = nullptr;
  const char* scalar_right = nullptr;
  const char* scalar_left = nullptr;
};

void RegisterOps(const Formula& formula, const char* unary_names);
void RegisterOps(const Formula& formula, const BinaryNames& names);

}  // namespace plait::op
