#pragma once

// What the `linalg` operators share. Each takes stacks of matrices, held in the last two axes.

#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {

struct MatrixStack {
  /// Fails if there are fewer than two axes.
  explicit MatrixStack(const Shape& shape);

  int64_t batch;
  int64_t rows;
  int64_t columns;
};

/// The side of square matrices. Fails on any other shape.
int64_t SideOf(const Shape& shape);

/// The shape of one number for each square matrix. As in MXNet, a lone matrix gives (1,).
Shape PerMatrixShape(const Shape& shape);

/// The rule of an operator that maps square matrices to others of their size.
template <typename Params>
void KeepsSquares(const Params&, Shapes& s) {
  s.TieAll();
  if (s.in(0).known()) SideOf(s.in(0));
}

/// The elements of `view`, laid out densely in scratch memory.
Tensor Dense(const KernelCall& k, const Strided& view, DType dtype);

/// Sets `y`, which may be `x`, to `x` times `factor`.
void Scale(const KernelCall& k, const Tensor& x, Scalar factor, const Tensor& y);

// The vocabulary of the gradient rules.

Expr Transposed(Expr a);
/// `a` plus its transpose.
Expr Mirrored(Expr a);
/// One triangle of `a`, with the diagonal times `diagonal`, and zeros elsewhere.
Expr Triangle(Expr a, bool lower, double diagonal = 1);

/// A factor of a product, which may be read transposed at no cost.
struct Factor {
  Factor(Expr matrix, bool is_transposed = false) : matrix(matrix), is_transposed(is_transposed) {}
  Factor Flipped() const { return {matrix, !is_transposed}; }

  Expr matrix;
  bool is_transposed;
};

inline Factor Flipped(Expr a) { return {a, true}; }

/// `alpha a b`, for matrices whose rows lie along `axis`.
Expr Times(Factor a, Factor b, Scalar alpha = 1, int64_t axis = -2);

/// The attributes of `trmm` and `trsm`, which apply a triangular matrix A to a general one, B.
struct TriangularParams : dmlc::Parameter<TriangularParams> {
  bool transpose;
  bool rightside;
  bool lower;
  Scalar alpha;
  PLAIT_PARAMS(TriangularParams) {
    DMLC_DECLARE_FIELD(transpose).set_default(false).describe("Transposes A first.");
    DMLC_DECLARE_FIELD(rightside).set_default(false).describe("Puts A to the right of B.");
    DMLC_DECLARE_FIELD(lower).set_default(true).describe("Reads A's lower triangle, or its upper.");
    DMLC_DECLARE_FIELD(alpha).set_default(1).describe("Multiplies the result.");
  }

  /// The gradient of A in `factor` times its product with `operand`, given that of the product.
  Expr GradientOfA(Expr grad, Expr operand, Scalar factor) const;
};

void TriangularShape(const TriangularParams& p, Shapes& s);

/// The attributes of the same call with A transposed.
Attrs WithTransposedA(const TriangularParams& p, Scalar alpha);

}  // namespace plait::op
