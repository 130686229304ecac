// The start of every fused kernel's source. cmake/FusedPrelude.cmake joins it with the headers that
// define the formulas, leaving out their includes: NVRTC has no standard library, so what they use
// of it is here.

using int8_t = signed char;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;

// NVRTC has the maths functions and `memcpy` in the global namespace.
#define std

template <typename T>
constexpr bool is_integral_v = T(0.5) == T(0);
template <typename T>
constexpr bool is_signed_v = T(-1) < T(0);

constexpr int kFloats = 0;
constexpr int kNumbers = 0;
constexpr int kAllTypes = 0;

#define PLAIT_FORMULA(...)
#define PLAIT_UNARY_OP(...)
#define PLAIT_BINARY_OP(...)

// Gradient rules build graphs. This makes each a template that is never instantiated.
struct Expr;
struct Exprs;
#define Grad(...)                          \
  *NoGrad();                               \
  template <typename Expr, typename Exprs> \
  static Exprs Unused(__VA_ARGS__)
