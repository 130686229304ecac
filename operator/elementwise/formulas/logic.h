// Formulas that compare and choose. Any number but 0 is true. See `operator/elementwise/formula.h`.

struct Equal {
  static constexpr auto kDoc = "1 where a equals b, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a == b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(Equal, "_equal _Equal", "broadcast_equal", "_equal_scalar _EqualScalar");

struct NotEqual {
  static constexpr auto kDoc = "1 where a differs from b, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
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
  static constexpr auto kTypes = kAllTypes;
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
  static constexpr auto kTypes = kAllTypes;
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
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a < b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(Lesser, "_lesser _Lesser", "broadcast_lesser", "_lesser_scalar _LesserScalar");

struct LesserEqual {
  static constexpr auto kDoc = "1 where a <= b, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a <= b, T(1), T(0));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(LesserEqual, "_lesser_equal _Lesser_Equal", "broadcast_lesser_equal",
                "_lesser_equal_scalar _LesserEqualScalar");

struct LogicalNot {
  static constexpr auto kDoc = "1 where x is 0, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T x) {
    return Select(x == T(0), T(1), T(0));
  }
  static Expr Grad(Expr, Expr, Expr) { return {}; }
};
PLAIT_UNARY_OP(LogicalNot, "logical_not");

struct LogicalAnd {
  static constexpr auto kDoc = "1 where neither a nor b is 0, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a == T(0), T(0), NotEqual::Map(b, T(0)));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(LogicalAnd, "_logical_and _Logical_And", "broadcast_logical_and",
                "_logical_and_scalar _LogicalAndScalar");

struct LogicalOr {
  static constexpr auto kDoc = "0 where both a and b are 0, and 1 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return Select(a == T(0), NotEqual::Map(b, T(0)), T(1));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(LogicalOr, "_logical_or _Logical_Or", "broadcast_logical_or",
                "_logical_or_scalar _LogicalOrScalar");

struct LogicalXor {
  static constexpr auto kDoc = "1 where just one of a and b is 0, and 0 elsewhere.";
  static constexpr auto kTypes = kAllTypes;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T a, T b) {
    return NotEqual::Map(LogicalNot::Map(a), LogicalNot::Map(b));
  }
  static Exprs Grad(Expr, Expr, Expr, Expr) { return {}; }
};
PLAIT_BINARY_OP(LogicalXor, "_logical_xor _Logical_Xor", "broadcast_logical_xor",
                "_logical_xor_scalar _LogicalXorScalar");

// A fused `where` is the sum of these two. Adding -0 changes no number, not even a zero's sign.

struct IfTrue {
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T condition, T x) {
    return Select(condition == T(0), T(-T(0)), x);
  }
};
PLAIT_FORMULA(IfTrue);

struct IfFalse {
  static constexpr auto kTypes = kNumbers;
  template <typename T>
  PLAIT_HOST_DEVICE static T Map(T condition, T x) {
    return Select(condition == T(0), x, T(-T(0)));
  }
};
PLAIT_FORMULA(IfFalse);
