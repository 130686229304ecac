// Complex arithmetic on real arrays whose last axis alternates real and imaginary parts. Gradients
// treat the two parts as independent real numbers.

#include <limits>

#include "operator/for_each.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

template <typename T>
struct Complex {
  T re;
  T im;
};

/// An array, as complex numbers or as its plain `parts`.
template <typename T>
struct Numbers {
  PLAIT_HOST_DEVICE Complex<T> operator[](int64_t i) const {
    return {parts[2 * i], parts[2 * i + 1]};
  }
  PLAIT_HOST_DEVICE void Set(int64_t i, Complex<T> z) const {
    parts[2 * i] = z.re;
    parts[2 * i + 1] = z.im;
  }
  PLAIT_HOST_DEVICE void Set(int64_t i, T x) const { parts[i] = x; }

  T* parts;
};

enum Kind { kReal = 1, kComplex = 2 };

/// The shape of as many numbers of another kind. What is unknown stays so.
Shape Recast(Shape shape, Kind from, Kind to) {
  if (!shape.has_rank()) return shape;
  PLAIT_CHECK(shape.rank() > 0, "the arrays must have an axis");
  int64_t& last = shape[shape.rank() - 1];
  if (last < 0) return shape;
  PLAIT_CHECK(last % from == 0, "the last axis of a complex array must have an even extent, got ",
              last);
  PLAIT_CHECK(last / from <= std::numeric_limits<int64_t>::max() / to, "the last axis is too long");
  last = last / from * to;
  return shape;
}

void TieKinds(Shapes& s, int input, Kind of_input, Kind of_output) {
  s.SetOut(0, Recast(s.in(input), of_input, of_output));
  s.SetIn(input, Recast(s.out(0), of_output, of_input));
}

Expr Conjugate(Expr z) { return Call("complex_conj", {z}); }
Expr Exchanged(Expr z) { return Call("complex_exchange", {z}); }
Expr FromReal(Expr x) { return Call("complex_from_real", {x}); }
Expr RealPart(Expr z) { return Call("complex_real", {z}); }

// Functions of one array.

enum class Function { kConjugate, kExchange, kFromReal, kRealPart, kAbsSquare, kSumOfParts };

constexpr Kind InputOf(Function function) {
  return function == Function::kFromReal ? kReal : kComplex;
}
constexpr Kind OutputOf(Function function) {
  return function < Function::kRealPart ? kComplex : kReal;
}

template <Function kFunction, typename T>
PLAIT_HOST_DEVICE auto Evaluate(Numbers<T> z, int64_t i) {
  if constexpr (kFunction == Function::kConjugate) return Complex<T>{z[i].re, -z[i].im};
  if constexpr (kFunction == Function::kExchange) return Complex<T>{z[i].im, z[i].re};
  if constexpr (kFunction == Function::kFromReal) return Complex<T>{z.parts[i], 0};
  if constexpr (kFunction == Function::kRealPart) return z[i].re;
  if constexpr (kFunction == Function::kAbsSquare) return z[i].re * z[i].re + z[i].im * z[i].im;
  if constexpr (kFunction == Function::kSumOfParts) return z[i].re + z[i].im;
}

template <Function kFunction, typename T>
void Apply(const KernelCall& k) {
  const Numbers<T> x{k.in[0].data<T>()};
  const Numbers<T> y{k.out[0].data<T>()};
  ForEach(
      k, k.out[0].size() / OutputOf(kFunction),
      PLAIT_BODY(int64_t i) { y.Set(i, Evaluate<kFunction>(x, i)); });
}

template <Function kFunction>
bool RegisterFunction(const char* name, const char* doc, Expr (*gradient)(Expr x, Expr dy)) {
  PLAIT_OP_BUILDER<NoParams>(name)
      .Doc(doc)
      .Input("data", InputOf(kFunction) == kReal ? "A real array."
                                                 : "An array whose last axis alternates (re, im).")
      .DTypes(kFloats)
      .InferShape([](const NoParams&, Shapes& s) {
        TieKinds(s, 0, InputOf(kFunction), OutputOf(kFunction));
      })
      .InPlace(0)
      .Gradient(
          [gradient](const NoParams&, Backward& b) -> Exprs { return {gradient(b.x(), b.dy())}; })
      .Dual([](const NoParams&, const KernelCall& k) {
        Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { Apply<kFunction, PLAIT_TYPE(tag)>(k); });
      });
  return true;
}

[[maybe_unused]] const bool kFunctions[] = {
    RegisterFunction<Function::kConjugate>("complex_conj", "The conjugates, (re, -im).",
                                           [](Expr, Expr dy) { return Conjugate(dy); }),
    RegisterFunction<Function::kExchange>("complex_exchange",
                                          "Exchanges the parts, giving (im, re).",
                                          [](Expr, Expr dy) { return Exchanged(dy); }),
    RegisterFunction<Function::kFromReal>("complex_from_real",
                                          "The complex numbers (x, 0). The last axis doubles.",
                                          [](Expr, Expr dy) { return RealPart(dy); }),
    RegisterFunction<Function::kRealPart>("complex_real", "The real parts. The last axis halves.",
                                          [](Expr, Expr dy) { return FromReal(dy); }),
    RegisterFunction<Function::kAbsSquare>(
        "complex_abs_square", "The squared magnitudes, re^2 + im^2. The last axis halves.",
        [](Expr z, Expr dy) {
          return Call("complex_mul", {z, dy * 2}, {{"operands", "cr"}});
        }),
    RegisterFunction<Function::kSumOfParts>(
        "complex_sum_parts", "The sums re + im. The last axis halves.",
        [](Expr, Expr dy) { return FromReal(dy) + Exchanged(FromReal(dy)); }),
};

// Products and quotients. A real operand has rules of its own, since 0 * inf would give NaN.

struct Times {
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(Complex<T> a, Complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(Complex<T> a, T b) {
    return {a.re * b, a.im * b};
  }
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(T a, Complex<T> b) {
    return Of(b, a);
  }
};

struct Over {
  /// Smith's method, which forms no square that could overflow.
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(Complex<T> a, Complex<T> b) {
    if (Abs(b.re) < Abs(b.im)) {  // Turning both by a right angle keeps the quotient.
      a = {a.im, -a.re};
      b = {b.im, -b.re};
    }
    const T slope = b.im == 0 ? 0 : b.im / b.re;
    return Of(Complex<T>{a.re + a.im * slope, a.im - a.re * slope}, b.re + b.im * slope);
  }
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(Complex<T> a, T b) {
    return {a.re / b, a.im / b};
  }
  template <typename T>
  PLAIT_HOST_DEVICE static Complex<T> Of(T a, Complex<T> b) {
    return Of(Complex<T>{a, 0}, b);
  }
};

struct OperandsParams : dmlc::Parameter<OperandsParams> {
  enum { kBothComplex, kRightReal, kLeftReal };

  int operands;
  PLAIT_PARAMS(OperandsParams) {
    DMLC_DECLARE_FIELD(operands)
        .add_enum("cc", kBothComplex)
        .add_enum("cr", kRightReal)
        .add_enum("rc", kLeftReal)
        .set_default(kBothComplex)
        .describe(
            "Which operands are complex and which real. A real one's last axis is half as long.");
  }

  Kind left() const { return operands == kLeftReal ? kReal : kComplex; }
  Kind right() const { return operands == kRightReal ? kReal : kComplex; }
};

template <typename Law, typename T>
void Combine(const OperandsParams& p, const KernelCall& k) {
  const Numbers<T> a{k.in[0].data<T>()};
  const Numbers<T> b{k.in[1].data<T>()};
  const Numbers<T> y{k.out[0].data<T>()};
  const int64_t count = k.out[0].size() / 2;
  if (p.left() == kReal) {
    ForEach(
        k, count, PLAIT_BODY(int64_t i) { y.Set(i, Law::Of(a.parts[i], b[i])); });
  } else if (p.right() == kReal) {
    ForEach(
        k, count, PLAIT_BODY(int64_t i) { y.Set(i, Law::Of(a[i], b.parts[i])); });
  } else {
    ForEach(
        k, count, PLAIT_BODY(int64_t i) { y.Set(i, Law::Of(a[i], b[i])); });
  }
}

/// z times or over the conjugate of `x`.
Expr WithConjugate(const char* op, Expr z, Expr x, Kind kind) {
  return kind == kReal ? Call(op, {z, x}, {{"operands", "cr"}}) : Call(op, {z, Conjugate(x)});
}

Exprs InTheirKinds(const OperandsParams& p, Expr left, Expr right) {
  return {p.left() == kReal ? RealPart(left) : left, p.right() == kReal ? RealPart(right) : right};
}

Exprs ProductGrad(const OperandsParams& p, Backward& b) {
  return InTheirKinds(p, WithConjugate("complex_mul", b.dy(), b.x(1), p.right()),
                      WithConjugate("complex_mul", b.dy(), b.x(0), p.left()));
}

Exprs QuotientGrad(const OperandsParams& p, Backward& b) {
  const Expr left = WithConjugate("complex_div", b.dy(), b.x(1), p.right());
  return InTheirKinds(p, left, -WithConjugate("complex_mul", left, b.y(), kComplex));
}

template <typename Law>
bool RegisterLaw(const char* name, const char* doc,
                 Exprs (*gradient)(const OperandsParams&, Backward&)) {
  PLAIT_OP_BUILDER<OperandsParams>(name)
      .Doc(doc)
      .Input("lhs", "The left operand, a. If complex, its last axis alternates (re, im).")
      .Input("rhs", "The right operand, b, with as many numbers.")
      .DTypes(kFloats)
      .InferShape([](const OperandsParams& p, Shapes& s) {
        TieKinds(s, 0, p.left(), kComplex);
        TieKinds(s, 1, p.right(), kComplex);
      })
      .InPlace(0)
      .InPlace(1)
      .Gradient(gradient)
      .Dual([](const OperandsParams& p, const KernelCall& k) {
        Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { Combine<Law, PLAIT_TYPE(tag)>(p, k); });
      });
  return true;
}

[[maybe_unused]] const bool kLaws[] = {
    RegisterLaw<Times>("complex_mul", "The complex products a * b.", ProductGrad),
    RegisterLaw<Over>("complex_div", "The complex quotients a / b.", QuotientGrad),
};

}  // namespace
}  // namespace plait::op
