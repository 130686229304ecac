// Formulas of activations and their gradients. See `operator/elementwise/formula.h`.

struct Relu {
  static constexpr auto kDoc = "The rectifier, max(x, 0). NaN stays NaN.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Select(x < T(0), T(0), x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return Call("_relu_grad", {dy, y}); }
};
PLAIT_UNARY_OP(Relu, "relu");

struct ReluGrad {
  static constexpr auto kDoc = "Passes the gradient a back through relu, whose output was b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(b > T(0), a, T(0));
  }
  static Exprs Grad(Expr, Expr b, Expr, Expr dy) { return {Call("_relu_grad", {dy, b})}; }
};
PLAIT_BINARY_OP(ReluGrad, "_relu_grad");

struct Sigmoid : Lengthy {
  static constexpr auto kDoc = "The logistic function, 1 / (1 + exp(-x)).";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return T(1) / (T(1) + Exp(-x));
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return Call("_sigmoid_grad", {dy, y}); }
};
PLAIT_UNARY_OP(Sigmoid, "sigmoid _npx_sigmoid");

struct SigmoidGrad {
  static constexpr auto kDoc = "Passes the gradient a back through sigmoid, whose output was b.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a * b * (T(1) - b);
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    return {Call("_sigmoid_grad", {dy, b}), dy * a * (1 - b * 2)};
  }
};
PLAIT_BINARY_OP(SigmoidGrad, "_sigmoid_grad");

struct HyperbolicTangent {
  static constexpr auto kDoc = "The hyperbolic tangent.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Tanh(x);
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return Call("_tanh_grad", {dy, y}); }
};
PLAIT_UNARY_OP(HyperbolicTangent, "tanh");

struct TanhGrad {
  static constexpr auto kDoc = "Passes the gradient a back through tanh, whose output was b.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a * (T(1) - b * b);
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    return {Call("_tanh_grad", {dy, b}), dy * a * b * -2};
  }
};
PLAIT_BINARY_OP(TanhGrad, "_tanh_grad");

struct Softplus {
  static constexpr auto kDoc = "The smooth rectifier, log(1 + exp(x)).";
  static constexpr auto kTypes = kFloats;
  // Split at zero so that exp never overflows.
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Max(x, T(0)) + Log1p(Exp(-Abs(x)));
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("sigmoid", {x}); }
};
PLAIT_UNARY_OP(Softplus, "_softrelu");

struct Softsign {
  static constexpr auto kDoc = "A slowly saturating curve, x / (1 + |x|).";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return x / (T(1) + Abs(x));
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy / Call("square", {Call("abs", {x}) + 1}); }
};
PLAIT_UNARY_OP(Softsign, "softsign");

struct LeakyRelu {
  static constexpr auto kDoc = "The leaky rectifier: a where a > 0, and a * b elsewhere.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a > T(0), a, a * b);
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    return {dy * Call("_prelu_slope", {a, b}),
            dy * Call("_minimum_scalar", {a}, {{"scalar", "0"}})};
  }
};
PLAIT_BINARY_OP(LeakyRelu, nullptr, "_prelu", "_leaky_relu");

struct LeakyReluGrad {
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T dy, T x, T slope_below, T slope_above) {
    return dy * Select(x > T(0), slope_above, slope_below);
  }
};
PLAIT_FORMULA(LeakyReluGrad);

struct LeakyReluSlope {
  static constexpr auto kDoc = "1 where a > 0, and b elsewhere.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a > T(0), T(1), b);
  }
  static Exprs Grad(Expr a, Expr, Expr, Expr dy) { return {{}, dy - Call("_relu_grad", {dy, a})}; }
};
PLAIT_BINARY_OP(LeakyReluSlope, nullptr, "_prelu_slope");

struct Elu {
  static constexpr auto kDoc = "The exponential unit: a where a > 0, and b * expm1(a) elsewhere.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a > T(0), a, b * Expm1(a));
  }
  static Exprs Grad(Expr a, Expr b, Expr y, Expr dy) {
    return {dy * Call("_prelu_slope", {a, y + b})};
  }
};
PLAIT_BINARY_OP(Elu, nullptr, nullptr, "_elu");

struct Selu {
  static constexpr auto kDoc = "The exponential unit, scaled so as to keep mean 0 and variance 1.";
  static constexpr auto kTypes = kFloats;
  static constexpr double kAlpha = 1.6732632423543772;
  static constexpr double kScale = 1.0507009873554805;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return T(kScale) * Elu::Map(x, T(kAlpha));
  }
  static Expr Grad(Expr x, Expr y, Expr dy) {
    return dy * Call("_prelu_slope", {x, y * (1 / kScale) + kAlpha}) * kScale;
  }
};
PLAIT_UNARY_OP(Selu, "_selu");

struct Gelu {
  static constexpr auto kDoc = "x times the chance that a standard normal value is below x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Select(x < T(-kNormalRange), T(0), x * NormalCdf(x));
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return Call("_gelu_grad", {dy, x}); }
};
PLAIT_UNARY_OP(Gelu, "_gelu");

struct GeluGrad {
  static constexpr auto kDoc = "Passes the gradient a back through gelu, whose input was b.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a *
           (NormalCdf(b) + Select(Abs(b) > T(kNormalRange), T(0), b * Bell(b) * T(kNormalPeak)));
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    const Expr density = Call("exp", {b * b * -0.5}) * kNormalPeak;
    return {Call("_gelu_grad", {dy, b}), dy * a * density * (2 - b * b)};
  }
};
PLAIT_BINARY_OP(GeluGrad, "_gelu_grad");

struct HardSigmoid {
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x, T alpha, T beta) {
    return Min(Max(x * alpha + beta, T(0)), T(1));
  }
};
PLAIT_FORMULA(HardSigmoid);

struct SmoothL1 {
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x, T sigma) {
    const T slope = sigma * sigma;
    const T knee = T(1) / slope;
    return Select(Abs(x) > knee, Abs(x) - knee * T(0.5), x * slope * x * T(0.5));
  }
};
PLAIT_FORMULA(SmoothL1);

struct BinaryCrossEntropy {
  static constexpr auto kDoc = "-b log(a) - (1 - b) log(1 - a), where a term of weight 0 is 0.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    const T yes = Log(Select(b == T(0), T(1), a));
    const T no = Log1p(Select(b == T(1), T(0), -a));
    return (b - T(1)) * no - b * yes;
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    return {dy * (a - b) / (a * (1 - a)), dy * (Call("log1p", {-a}) - Call("log", {a}))};
  }
};
PLAIT_BINARY_OP(BinaryCrossEntropy, "_binary_cross_entropy");
