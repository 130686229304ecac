// Formulas of the common mathematical functions. See `operator/elementwise/formula.h`.

struct SquareRoot {
  static constexpr auto kDoc = "The square root.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Sqrt(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return dy / y * 0.5; }
};
PLAIT_UNARY_OP(SquareRoot, "sqrt");

struct ReciprocalSquareRoot {
  static constexpr auto kDoc = "The reciprocal of the square root.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return T(1) / Sqrt(x);
  }
  static Expr Grad(Expr x, Expr y, Expr dy) { return dy * y / x * -0.5; }
};
PLAIT_UNARY_OP(ReciprocalSquareRoot, "rsqrt");

struct Power {
  static constexpr auto kDoc = "a to the power b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Pow(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr y, Expr dy) {
    // At a = 0 the plain rules would give 0 * inf, for the slopes of a^0 and of 0^b.
    const Expr lower = b + Call("logical_not", {b}) + -1;
    return {dy * b * Call("broadcast_power", {a, lower}),
            dy * y * Call("log", {a + Call("logical_not", {a})})};
  }
};
PLAIT_BINARY_OP(Power, "_power _Power", "broadcast_power",
                "_power_scalar _PowerScalar _npi_power_scalar", "_rpower_scalar _RPowerScalar");

struct Exponential : Lengthy {
  static constexpr auto kDoc = "The exponential, e to the power x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Exp(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return dy * y; }
};
PLAIT_UNARY_OP(Exponential, "exp");

struct ExponentialMinusOne {
  static constexpr auto kDoc = "exp(x) - 1, with all its digits near 0.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Expm1(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("exp", {x}); }
};
PLAIT_UNARY_OP(ExponentialMinusOne, "expm1");

struct Logarithm {
  static constexpr auto kDoc = "The natural logarithm.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Log(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / x; }
};
PLAIT_UNARY_OP(Logarithm, "log");

struct BinaryLogarithm {
  static constexpr auto kDoc = "The logarithm to base 2.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Log2(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / x * (1 / Log(2.0)); }
};
PLAIT_UNARY_OP(BinaryLogarithm, "log2");

struct LogarithmOfOnePlus {
  static constexpr auto kDoc = "log(1 + x), with all its digits near 0.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Log1p(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / (x + 1); }
};
PLAIT_UNARY_OP(LogarithmOfOnePlus, "log1p");

struct Sine {
  static constexpr auto kDoc = "The sine of an angle in radians.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Sin(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("cos", {x}); }
};
PLAIT_UNARY_OP(Sine, "sin");

struct Cosine {
  static constexpr auto kDoc = "The cosine of an angle in radians.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Cos(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return -dy * Call("sin", {x}); }
};
PLAIT_UNARY_OP(Cosine, "cos");

struct Tangent {
  static constexpr auto kDoc = "The tangent of an angle in radians.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Tan(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return dy * (y * y + 1); }
};
PLAIT_UNARY_OP(Tangent, "tan");

struct ArcTangent {
  static constexpr auto kDoc = "The angle from -pi/2 to pi/2 whose tangent is x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Atan(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / (x * x + 1); }
};
PLAIT_UNARY_OP(ArcTangent, "arctan");

struct ErrorFunction {
  static constexpr auto kDoc = "Gauss's error function.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Erf(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("exp", {-x * x}) * (2 / kRootOfPi); }
};
PLAIT_UNARY_OP(ErrorFunction, "erf");
