// Formulas of the rarer mathematical functions. See `operator/elementwise/formula.h`.

struct CubeRoot : OneByOne {
  static constexpr auto kDoc = "The cube root.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::cbrt(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return dy / (y * y * 3); }
};
PLAIT_UNARY_OP(CubeRoot, "cbrt");

struct ReciprocalCubeRoot : OneByOne {
  static constexpr auto kDoc = "The reciprocal of the cube root.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return 1 / std::cbrt(x);
  }
  static Expr Grad(Expr x, Expr y, Expr dy) { return dy * y / (x * -3); }
};
PLAIT_UNARY_OP(ReciprocalCubeRoot, "rcbrt");

struct Hypotenuse : OneByOne {
  static constexpr auto kDoc = "sqrt(a * a + b * b), with no overflow on the way.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return std::hypot(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr y, Expr dy) { return {dy * (a / y), dy * (b / y)}; }
};
PLAIT_BINARY_OP(Hypotenuse, "_hypot _Hypot", "broadcast_hypot", "_hypot_scalar _HypotScalar");

struct DecimalLogarithm : OneByOne {
  static constexpr auto kDoc = "The logarithm to base 10.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::log10(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / x * (1 / Log(10.0)); }
};
PLAIT_UNARY_OP(DecimalLogarithm, "log10");

struct ArcSine : OneByOne {
  static constexpr auto kDoc = "The angle from -pi/2 to pi/2 whose sine is x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::asin(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("rsqrt", {(1 - x) * (x + 1)}); }
};
PLAIT_UNARY_OP(ArcSine, "arcsin");

struct ArcCosine : OneByOne {
  static constexpr auto kDoc = "The angle from 0 to pi whose cosine is x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::acos(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return -dy * Call("rsqrt", {(1 - x) * (x + 1)}); }
};
PLAIT_UNARY_OP(ArcCosine, "arccos");

struct HyperbolicSine : OneByOne {
  static constexpr auto kDoc = "The hyperbolic sine.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::sinh(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("cosh", {x}); }
};
PLAIT_UNARY_OP(HyperbolicSine, "sinh");

struct HyperbolicCosine : OneByOne {
  static constexpr auto kDoc = "The hyperbolic cosine.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::cosh(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("sinh", {x}); }
};
PLAIT_UNARY_OP(HyperbolicCosine, "cosh");

struct AreaSine : OneByOne {
  static constexpr auto kDoc = "The inverse of the hyperbolic sine.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::asinh(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) {
    return dy / Call("_hypot_scalar", {x}, {{"scalar", "1"}});
  }
};
PLAIT_UNARY_OP(AreaSine, "arcsinh");

struct AreaCosine : OneByOne {
  static constexpr auto kDoc = "The inverse of the hyperbolic cosine, from 0 upwards.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::acosh(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) {
    return dy * Call("rsqrt", {x + -1}) * Call("rsqrt", {x + 1});
  }
};
PLAIT_UNARY_OP(AreaCosine, "arccosh");

struct AreaTangent : OneByOne {
  static constexpr auto kDoc = "The inverse of the hyperbolic tangent.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::atanh(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / ((1 - x) * (x + 1)); }
};
PLAIT_UNARY_OP(AreaTangent, "arctanh");

struct InverseErrorFunction : OneByOne {
  static constexpr auto kDoc = "The inverse of erf.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return InverseErf(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return dy * Call("exp", {y * y}) * (kRootOfPi / 2); }
};
PLAIT_UNARY_OP(InverseErrorFunction, "erfinv");

struct GammaFunction : OneByOne {
  static constexpr auto kDoc = "The gamma function, which is (x - 1)! for a whole x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return std::tgamma(x);
  }
  static Expr Grad(Expr x, Expr y, Expr dy) { return dy * y * Call("_digamma", {x}); }
};
PLAIT_UNARY_OP(GammaFunction, "gamma");

struct LogGammaFunction : OneByOne {
  static constexpr auto kDoc = "The logarithm of the gamma function's magnitude.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return LogGamma(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("_digamma", {x}); }
};
PLAIT_UNARY_OP(LogGammaFunction, "gammaln");

struct DigammaFunction : OneByOne {
  static constexpr auto kDoc = "The derivative of gammaln; -inf at its poles.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Digamma(x);
  }
  static constexpr auto Grad = nullptr;
};
PLAIT_UNARY_OP(DigammaFunction, "_digamma");
