// The Cholesky, LQ and symmetric eigenvalue factorisations.
//
// A matrix that holds NaN or an infinity gives NaN throughout. The gradient of a symmetric input is
// symmetric: it is right for changes that keep the input so.

#include "operator/linalg/each_matrix.h"

namespace plait::op {
namespace {

struct CholeskyParams : dmlc::Parameter<CholeskyParams> {
  bool lower;
  PLAIT_PARAMS(CholeskyParams) {
    DMLC_DECLARE_FIELD(lower).set_default(true).describe(
        "With False, the factor is L' and the upper triangle is read.");
  }
};

/// A triangular factor, seen as the lower one, L, whichever triangle holds it.
struct LowerFactor {
  /// L^-1 x.
  Expr SolveLeft(Expr x) const { return Solve(x, /*rightside=*/false, !lower); }
  /// L'^-1 x.
  Expr SolveLeftTransposed(Expr x) const { return Solve(x, /*rightside=*/false, lower); }
  /// x L^-1.
  Expr SolveRight(Expr x) const { return Solve(x, /*rightside=*/true, !lower); }

  Expr Solve(Expr x, bool rightside, bool transpose) const {
    return Call("_linalg_trsm", {stored, x},
                {{"transpose", FormatAttr(transpose)},
                 {"rightside", FormatAttr(rightside)},
                 {"lower", FormatAttr(lower)}});
  }

  Expr stored;
  bool lower;
};

template <typename T>
void Potrf(const CholeskyParams& p, const KernelCall& k, int64_t index) {
  const Matrix<T> l(k.out[0], index);
  if (!l.LoadTriangle({k.in[0], index}, p.lower)) return;
  PLAIT_CHECK(Lapack<T>::Cholesky(l.data, l.rows, p.lower), "matrix ", index,
              " is not positive definite");
}

Exprs PotrfGradient(const CholeskyParams& p, Backward& b) {
  const LowerFactor l{b.y(), p.lower};
  const Expr core = Triangle(Times({b.y(), p.lower}, {b.dy(), !p.lower}, 0.5), true, 0.5);
  return {Mirrored(l.SolveRight(l.SolveLeftTransposed(core)))};
}

PLAIT_OP(_linalg_potrf, CholeskyParams)
    .Alias("linalg_potrf")
    .Doc("The Cholesky factor: the lower triangular L with a positive diagonal and A = L L'.")
    .Input("A", "A stack of symmetric positive definite matrices. One triangle is read.")
    .DTypes(kFloats)
    .InferShape(KeepsSquares<CholeskyParams>)
    .Gradient(PotrfGradient)
    .OnHost(PLAIT_EACH_MATRIX(0, Potrf));

template <typename T>
void Potri(const CholeskyParams& p, const KernelCall& k, int64_t index) {
  const Matrix<T> y(k.out[0], index);
  if (!y.LoadTriangle({k.in[0], index}, p.lower)) return;
  PLAIT_CHECK(Lapack<T>::InvertFromCholesky(y.data, y.rows, p.lower), "matrix ", index,
              " is singular: its diagonal holds a zero");
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t j = 0; j < i; ++j) p.lower ? y(j, i) = y(i, j) : y(i, j) = y(j, i);
  }
}

Exprs PotriGradient(const CholeskyParams& p, Backward& b) {
  const LowerFactor l{b.x(), p.lower};
  const Expr of_upper = l.SolveLeft(Times(Mirrored(b.dy()), b.y(), -1));
  return {Triangle(p.lower ? Transposed(of_upper) : of_upper, p.lower)};
}

PLAIT_OP(_linalg_potri, CholeskyParams)
    .Alias("linalg_potri")
    .Doc("The inverse of L L', from its Cholesky factor L.")
    .Input("A", "A stack of Cholesky factors. One triangle is read.")
    .DTypes(kFloats)
    .InferShape(KeepsSquares<CholeskyParams>)
    .Gradient(PotriGradient)
    .OnHost(PLAIT_EACH_MATRIX(0, Potri));

void GelqfShape(const NoParams&, Shapes& s) {
  s.Tie(0, 0);
  if (!s.in(0).known()) return;
  const MatrixStack a(s.in(0));
  PLAIT_CHECK(a.rows <= a.columns, "the matrices must have no more rows than columns, got ", a.rows,
              " by ", a.columns);
  s.SetOut(1, WithExtent(s.in(0), s.in(0).rank() - 1, a.rows));
}

template <typename T>
void Gelqf(const NoParams&, const KernelCall& k, int64_t index) {
  const Matrix<T> q(k.out[0], index);
  const Matrix<T> l(k.out[1], index);
  if (!q.Load(Matrix<T>(k.in[0], index))) return l.Spoil();
  Lapack<T>::Lq(q.data, q.rows, q.columns, l.data);
}

Exprs GelqfGradient(const NoParams&, Backward& b) {
  const Expr q = b.y(0);
  const Expr l = b.y(1);
  const Expr core = Times(Flipped(l), b.dy(1)) - Times(b.dy(0), Flipped(q));
  const Expr symmetric = Mirrored(Triangle(core, true, 0.5));
  return {LowerFactor{l, true}.SolveLeftTransposed(b.dy(0) + Times(symmetric, q))};
}

PLAIT_OP(_linalg_gelqf, NoParams)
    .Alias("linalg_gelqf")
    .Doc("Factors each matrix as A = L Q, and gives Q and then L.")
    .Input("A", "A stack of matrices with no more rows than columns.")
    .Output("output0", "Q, of A's shape, whose rows are orthonormal.")
    .Output("output1", "L, which is square and lower triangular.")
    .DTypes(kFloats)
    .InferShape(GelqfShape)
    .Gradient(GelqfGradient)
    .OnHost(PLAIT_EACH_MATRIX(0, Gelqf));

void SyevdShape(const NoParams&, Shapes& s) {
  s.Tie(0, 0);
  if (!s.in(0).known()) return;
  SideOf(s.in(0));
  s.SetOut(1, Extents(s.in(0), 0, s.in(0).rank() - 1));
}

template <typename T>
void Syevd(const NoParams&, const KernelCall& k, int64_t index) {
  const Matrix<T> u(k.out[0], index);
  const Matrix<T> values(k.out[1].data<T>() + index * u.rows, 1, u.rows);
  if (!u.LoadTriangle({k.in[0], index}, /*lower=*/true)) return values.Spoil();
  PLAIT_CHECK(Lapack<T>::Eigenvectors(u.data, u.rows, values.data), "the eigenvalues of matrix ",
              index, " did not converge");

  for (T* row = u.begin(); row != u.end(); row += u.columns) {
    if (*LargestInMagnitude(row, row + u.columns) >= 0) continue;
    std::transform(row, row + u.columns, row, std::negate());
  }
}

Exprs SyevdGradient(const NoParams&, Backward& b) {
  const Expr u = b.y(0);
  Expr core = Call("_linalg_makediag", {b.dy(1)});
  if (b.has_dy(0)) {
    const Expr gaps = Call("expand_dims", {b.y(1)}, {{"axis", "-1"}}) -
                      Call("expand_dims", {b.y(1)}, {{"axis", "-2"}});
    // Vectors of equal eigenvalues may turn among themselves freely, so that has no gradient.
    const Expr ties = Call("_equal_scalar", {gaps}, {{"scalar", "0"}});
    const Expr turns = Times(b.dy(0), Flipped(u), 0.5) * (1 - ties) / (gaps + ties);
    core = core + Mirrored(turns);
  }
  return {Times(Times(Flipped(u), core), u)};
}

PLAIT_OP(_linalg_syevd, NoParams)
    .Doc("Factors each symmetric matrix as A = U' diag(L) U, and gives U and then L.")
    .Input("A", "A stack of symmetric matrices. The lower triangle is read.")
    .Output("output0", "U: the eigenvectors, as rows. The largest element of each is positive.")
    .Output("output1", "L: the eigenvalues, in ascending order.")
    .DTypes(kFloats)
    .InferShape(SyevdShape)
    .Gradient(SyevdGradient)
    .OnHost(PLAIT_EACH_MATRIX(0, Syevd));

}  // namespace
}  // namespace plait::op
