#include "operator/gradient.h"

#include "operator/op.h"

namespace plait {
namespace {

Expr WithScalar(std::string_view op, Expr a, double scalar) {
  return Call(op, {a}, {{"scalar", FormatAttr(scalar)}});
}

}  // namespace

Exprs Backward::Apply(std::string_view op, Span<const Expr> inputs, const Attrs& attrs) {
  return Apply(Op::Get(op), inputs, attrs);
}

Expr Call(std::string_view op, Span<const Expr> inputs, const Attrs& attrs) {
  return inputs[0].builder->Apply(op, inputs, attrs)[0];
}

Expr operator+(Expr a, Expr b) { return Call("broadcast_add", {a, b}); }
Expr operator-(Expr a, Expr b) { return Call("broadcast_sub", {a, b}); }
Expr operator*(Expr a, Expr b) { return Call("broadcast_mul", {a, b}); }
Expr operator/(Expr a, Expr b) { return Call("broadcast_div", {a, b}); }
Expr operator-(Expr a) { return Call("negative", {a}); }
Expr operator+(Expr a, double b) { return WithScalar("_plus_scalar", a, b); }
Expr operator*(Expr a, double b) { return WithScalar("_mul_scalar", a, b); }
Expr operator-(double a, Expr b) { return WithScalar("_rminus_scalar", b, a); }

}  // namespace plait
