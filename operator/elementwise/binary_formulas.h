// Formulas of two operands, written as those in `unary_formulas.h` are. The names after each are
// its `BinaryNames`: for equal shapes, for broadcasting, for a scalar b and for a scalar a.

struct Addition {
  static constexpr auto kDoc = "The sum, a + b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a + b;
  }
  static Exprs Grad(Expr, Expr, Expr, Expr dy) { return {dy, dy}; }
};
PLAIT_BINARY_OP(Addition, "elemwise_add _add _plus _Plus", "broadcast_add broadcast_plus",
                "_plus_scalar _PlusScalar");

struct Subtraction {
  static constexpr auto kDoc = "The difference, a - b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a - b;
  }
  static Exprs Grad(Expr, Expr, Expr, Expr dy) { return {dy, -dy}; }
};
PLAIT_BINARY_OP(Subtraction, "elemwise_sub _sub _minus _Minus", "broadcast_sub broadcast_minus",
                "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar");

struct Multiplication {
  static constexpr auto kDoc = "The product, a * b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a * b;
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) { return {dy * b, dy * a}; }
};
PLAIT_BINARY_OP(Multiplication, "elemwise_mul _mul _Mul", "broadcast_mul",
                "_mul_scalar _MulScalar");

struct Division {
  static constexpr auto kDoc = "The quotient, a / b. Integers truncate, and give 0 where b is 0.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Divide(a, b);
  }
  static Exprs Grad(Expr, Expr b, Expr y, Expr dy) { return {dy / b, -dy * y / b}; }
};
PLAIT_BINARY_OP(Division, "elemwise_div _div _Div", "broadcast_div", "_div_scalar _DivScalar",
                "_rdiv_scalar _RDivScalar");

struct Remainder {
  static constexpr auto kDoc = "The remainder of a / b, with the sign of b; 0 where b is 0.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Mod(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr y, Expr dy) { return {dy, dy * (y - a) / b}; }
};
PLAIT_BINARY_OP(Remainder, "_mod _Mod", "broadcast_mod", "_mod_scalar _ModScalar",
                "_rmod_scalar _RModScalar");

struct Power {
  static constexpr auto kDoc = "a to the power b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Pow(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr y, Expr dy) {
    return {dy * b * Call("broadcast_power", {a, b + -1}), dy * y * Call("log", {a})};
  }
};
PLAIT_BINARY_OP(Power, "_power _Power", "broadcast_power", "_power_scalar _PowerScalar",
                "_rpower_scalar _RPowerScalar");

struct Maximum {
  static constexpr auto kDoc = "The larger of a and b; NaN if either is.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Max(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    const Expr a_wins = Call("broadcast_greater_equal", {a, b});
    return {dy * a_wins, dy * (1 - a_wins)};
  }
};
PLAIT_BINARY_OP(Maximum, "_maximum _Maximum", "broadcast_maximum",
                "_maximum_scalar _MaximumScalar");

struct Minimum {
  static constexpr auto kDoc = "The smaller of a and b; NaN if either is.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Min(a, b);
  }
  static Exprs Grad(Expr a, Expr b, Expr, Expr dy) {
    const Expr a_wins = Call("broadcast_lesser_equal", {a, b});
    return {dy * a_wins, dy * (1 - a_wins)};
  }
};
PLAIT_BINARY_OP(Minimum, "_minimum _Minimum", "broadcast_minimum",
                "_minimum_scalar _MinimumScalar");

struct Equal {
  static constexpr auto kDoc = "1 where a equals b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a == b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(Equal, "_equal _Equal", "broadcast_equal", "_equal_scalar _EqualScalar");

struct NotEqual {
  static constexpr auto kDoc = "1 where a differs from b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a != b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(NotEqual, "_not_equal _Not_Equal", "broadcast_not_equal",
                "_not_equal_scalar _NotEqualScalar");

struct Greater {
  static constexpr auto kDoc = "1 where a > b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a > b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(Greater, "_greater _Greater", "broadcast_greater",
                "_greater_scalar _GreaterScalar");

struct GreaterEqual {
  static constexpr auto kDoc = "1 where a >= b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a >= b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(GreaterEqual, "_greater_equal _Greater_Equal", "broadcast_greater_equal",
                "_greater_equal_scalar _GreaterEqualScalar");

struct Lesser {
  static constexpr auto kDoc = "1 where a < b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a < b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(Lesser, "_lesser _Lesser", "broadcast_lesser", "_lesser_scalar _LesserScalar");

struct LesserEqual {
  static constexpr auto kDoc = "1 where a <= b, and 0 elsewhere.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a <= b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(LesserEqual, "_lesser_equal _Lesser_Equal", "broadcast_lesser_equal",
                "_lesser_equal_scalar _LesserEqualScalar");

// The gradients of the common activations, each in one pass over memory.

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
