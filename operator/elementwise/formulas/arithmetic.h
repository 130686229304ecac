// Formulas of arithmetic, bounds and rounding. See `operator/elementwise/formula.h`.

// Copies, broadcasts and fills become this when they are fused.
struct Identity {
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return x;
  }
};
PLAIT_FORMULA(Identity);

struct Negative {
  static constexpr auto kDoc = "Negation, -x.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return -x;
  }
  static Expr Grad(Expr, Expr, Expr dy) { return -dy; }
};
PLAIT_UNARY_OP(Negative, "negative");

struct Absolute {
  static constexpr auto kDoc = "Absolute value.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Abs(x);
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * Call("sign", {x}); }
};
PLAIT_UNARY_OP(Absolute, "abs");

struct Sign {
  static constexpr auto kDoc = "The sign of x: -1, 0 or 1.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Select(x > T(0), T(1), Select(x < T(0), T(-1), x));
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(Sign, "sign");

struct Square {
  static constexpr auto kDoc = "The square, x * x.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return x * x;
  }
  static Expr Grad(Expr x, Expr, Expr dy) { return dy * x * 2; }
};
PLAIT_UNARY_OP(Square, "square");

struct Reciprocal {
  static constexpr auto kDoc = "The reciprocal, 1 / x.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return T(1) / x;
  }
  static Expr Grad(Expr, Expr y, Expr dy) { return -dy * y * y; }
};
PLAIT_UNARY_OP(Reciprocal, "reciprocal");

struct Degrees {
  static constexpr auto kDoc = "Converts radians to degrees.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return x * T(180 / kPi);
  }
  static Expr Grad(Expr, Expr, Expr dy) { return dy * (180 / kPi); }
};
PLAIT_UNARY_OP(Degrees, "degrees");

struct Radians {
  static constexpr auto kDoc = "Converts degrees to radians.";
  static constexpr auto kTypes = kFloats;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return x * T(kPi / 180);
  }
  static Expr Grad(Expr, Expr, Expr dy) { return dy * (kPi / 180); }
};
PLAIT_UNARY_OP(Radians, "radians");

struct RoundDownwards {
  static constexpr auto kDoc = "The largest whole number that is not above x.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Floor(x);
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(RoundDownwards, "floor");

struct RoundUpwards {
  static constexpr auto kDoc = "The smallest whole number that is not below x.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Ceil(x);
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(RoundUpwards, "ceil");

struct RoundInwards {
  static constexpr auto kDoc = "Drops the fraction, which rounds towards zero.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Trunc(x);
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(RoundInwards, "trunc fix");

struct RoundHalvesOutwards {
  static constexpr auto kDoc = "The nearest whole number. Halves go away from zero.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Round(x);
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(RoundHalvesOutwards, "round");

struct RoundHalvesDownwards {
  static constexpr auto kDoc =
      "The nearest whole number. Halves go down, and not to even as in NumPy.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Select(x - Floor(x) <= Ceil(x) - x, Floor(x), Ceil(x));
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(RoundHalvesDownwards, "rint");

struct Addition {
  static constexpr auto kDoc = "The sum, a + b.";
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return a + b;
  }
  static Exprs Grad(Expr, Expr, Expr, Expr dy) { return {dy, dy}; }
};
PLAIT_BINARY_OP(Addition, "elemwise_add _add _plus _Plus", "broadcast_add broadcast_plus _npi_add",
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
PLAIT_BINARY_OP(Subtraction, "elemwise_sub _sub _minus _Minus",
                "broadcast_sub broadcast_minus _npi_subtract", "_minus_scalar _MinusScalar",
                "_rminus_scalar _RMinusScalar");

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
                "_mul_scalar _MulScalar _npi_multiply_scalar");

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

struct Clip {
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x, T low, T high) {
    return Select(x > high, high, Select(x < low, low, x));
  }
};
PLAIT_FORMULA(Clip);

struct ClipGrad {
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T dy, T x, T low, T high) {
    return Select(x > high, T(0), Select(x < low, T(0), dy));
  }
};
PLAIT_FORMULA(ClipGrad);
