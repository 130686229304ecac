#pragma once

// Gradients of an operator that is linear in each of two inputs, as products and convolutions are.
//
// The operator and its two gradient operators are the three derivatives of one trilinear form, so
// the gradients of each are the other two, and any order of derivative needs no more kernels.

#include <string>

#include "operator/registry.h"

namespace plait::op {

/// The names of such an operator and of its gradients. Those take (grad, lhs, rhs), and use only
/// the shape of the operand that they are the gradient of.
struct Bilinear {
  const char* forward;
  const char* lhs_grad;
  const char* rhs_grad;

  /// The gradient rule of `forward`, for attributes under which it takes the two operands alone.
  Exprs Gradient(Backward& b, const Attrs& attrs) const {
    return {Call(lhs_grad, {b.dy(), b.x(0), b.x(1)}, attrs),
            Call(rhs_grad, {b.dy(), b.x(0), b.x(1)}, attrs)};
  }

  /// The same, for an operator that adds a bias unless it is given `no_bias`.
  Exprs GradientWithoutBias(Backward& b) const {
    Attrs attrs = b.attrs();
    attrs["no_bias"] = FormatAttr(true);
    return Gradient(b, attrs);
  }

  /// Registers all of a gradient operator but its kernel. `params.ResultShape(lhs, rhs)` must give
  /// the shape of `forward`'s output, and fail if the operands do not fit.
  template <typename Params>
  OpBuilder<Params> DeclareLhsGrad() const {
    return DeclareGrad<Params>(lhs_grad, 1).Gradient([*this](const Params&, Backward& b) -> Exprs {
      return {Call(forward, {b.dy(), b.x(2)}, b.attrs()), Expr(),
              Call(rhs_grad, {b.x(0), b.dy(), b.x(2)}, b.attrs())};
    });
  }
  template <typename Params>
  OpBuilder<Params> DeclareRhsGrad() const {
    return DeclareGrad<Params>(rhs_grad, 2).Gradient([*this](const Params&, Backward& b) -> Exprs {
      return {Call(forward, {b.x(1), b.dy()}, b.attrs()),
              Call(lhs_grad, {b.x(0), b.x(1), b.dy()}, b.attrs())};
    });
  }

 private:
  template <typename Params>
  OpBuilder<Params> DeclareGrad(const char* name, int operand) const {
    const std::string doc =
        StrCat("The gradient of ", forward, "'s ", operand == 1 ? "first" : "second", " input.");
    return OpBuilder<Params>(name)
        .Doc(doc.c_str())
        .Input("grad", "The gradient of the output.")
        .Input("lhs", "The first input.", operand == 1 ? Port::kShapeOnly : Port::kValue)
        .Input("rhs", "The second input.", operand == 2 ? Port::kShapeOnly : Port::kValue)
        .DTypes(kFloats)
        .InferShape([operand](const Params& p, Shapes& s) {
          s.Tie(operand, 0);
          if (s.in(1).known() && s.in(2).known()) s.SetIn(0, p.ResultShape(s.in(1), s.in(2)));
        });
  }
};

}  // namespace plait::op
