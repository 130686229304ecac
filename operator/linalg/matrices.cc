#include "operator/linalg/matrices.h"

#include "operator/elementwise/formula.h"

namespace plait::op {

MatrixStack::MatrixStack(const Shape& shape) {
  const int rank = shape.rank();
  PLAIT_CHECK(rank >= 2, "a stack of matrices must have at least 2 axes, got ", shape);
  batch = shape.Product(0, rank - 2);
  rows = shape[rank - 2];
  columns = shape[rank - 1];
}

int64_t SideOf(const Shape& shape) {
  const MatrixStack a(shape);
  PLAIT_CHECK(a.rows == a.columns, "the matrices must be square, got ", a.rows, " by ", a.columns);
  return a.rows;
}

Shape PerMatrixShape(const Shape& shape) {
  SideOf(shape);
  return shape.rank() == 2 ? Shape{1} : Extents(shape, 0, shape.rank() - 2);
}

Tensor Dense(const KernelCall& k, const Strided& view, DType dtype) {
  Tensor dense = k.Scratch(view.shape, dtype);
  Copy(k, view, dense);
  return dense;
}

void Scale(const KernelCall& k, const Tensor& x, Scalar factor, const Tensor& y) {
  static const Formula& multiplication = Formula::Named("Multiplication");
  if (y.size() > 0) multiplication.Map(k, x, factor, y);
}

Expr Transposed(Expr a) { return Call("SwapAxis", {a}, {{"dim1", "-2"}, {"dim2", "-1"}}); }

Expr Mirrored(Expr a) { return a + Transposed(a); }

Expr Triangle(Expr a, bool lower, double diagonal) {
  return Call("_triangle", {a}, {{"lower", FormatAttr(lower)}, {"diagonal", FormatAttr(diagonal)}});
}

Expr Times(Factor a, Factor b, Scalar alpha, int64_t axis) {
  return Call("_linalg_gemm2", {a.matrix, b.matrix},
              {{"transpose_a", FormatAttr(a.is_transposed)},
               {"transpose_b", FormatAttr(b.is_transposed)},
               {"alpha", FormatAttr(alpha)},
               {"axis", FormatAttr(axis)}});
}

Expr TriangularParams::GradientOfA(Expr grad, Expr operand, Scalar factor) const {
  // Transposing A transposes its gradient, which swaps the two.
  const auto [first, second] =
      rightside != transpose ? std::pair(operand, grad) : std::pair(grad, operand);
  return Triangle(Times({first, rightside}, {second, !rightside}, factor), lower);
}

void TriangularShape(const TriangularParams& p, Shapes& s) {
  s.Tie(1, 0);
  if (!s.in(1).known()) return;
  const MatrixStack b(s.in(1));
  const int rank = s.in(1).rank();
  const int64_t side = p.rightside ? b.columns : b.rows;
  s.SetIn(0, WithExtent(WithExtent(s.in(1), rank - 2, side), rank - 1, side));
}

Attrs WithTransposedA(const TriangularParams& p, Scalar alpha) {
  return {{"transpose", FormatAttr(!p.transpose)},
          {"rightside", FormatAttr(p.rightside)},
          {"lower", FormatAttr(p.lower)},
          {"alpha", FormatAttr(alpha)}};
}

}  // namespace plait::op
