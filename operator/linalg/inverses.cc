// Triangular solves, inverses and determinants.
//
// For all but the solve, a matrix that holds NaN or an infinity gives NaN throughout.

#include "operator/linalg/each_matrix.h"

namespace plait::op {
namespace {

template <typename T>
void Trsm(const TriangularParams& p, const KernelCall& k, int64_t index) {
  const Matrix<T> b(k.in[1], index);
  const Matrix<T> y(k.out[0], index);
  std::copy(b.begin(), b.end(), y.data);
  Lapack<T>::SolveTriangular(Matrix<T>(k.in[0], index).data, p.lower, p.transpose, p.rightside,
                             p.alpha.As<T>(), y.data, y.rows, y.columns);
}

PLAIT_OP(_linalg_trsm, TriangularParams)
    .Alias("linalg_trsm")
    .Doc("Solves A X = alpha B, or X A = alpha B, for triangular A. A singular A gives inf or NaN.")
    .Input("A", "A stack of square matrices, of which one triangle is read.")
    .Input("B", "As many matrices.")
    .DTypes(kFloats)
    .InferShape(TriangularShape)
    .Gradient([](const TriangularParams& p, Backward& b) -> Exprs {
      const Expr solved = Call("_linalg_trsm", {b.x(0), b.dy()}, WithTransposedA(p, 1));
      return {p.GradientOfA(solved, b.y(), -1), solved * p.alpha.As<double>()};
    })
    .OnHost(PLAIT_EACH_MATRIX(1, Trsm));

template <typename T>
void Inverse(const NoParams&, const KernelCall& k, int64_t index) {
  const Matrix<T> y(k.out[0], index);
  if (!y.Load(Matrix<T>(k.in[0], index))) return;
  const std::vector<int> swaps = Lapack<T>::Lu(y.data, y.rows);
  PLAIT_CHECK(Lapack<T>::InvertFromLu(y.data, y.rows, swaps), "matrix ", index, " is singular");
}

PLAIT_OP(_linalg_inverse, NoParams)
    .Alias("linalg_inverse")
    .Doc("The inverse of each matrix. A singular one is an error.")
    .Input("A", "A stack of square matrices.")
    .DTypes(kFloats)
    .InferShape(KeepsSquares<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Times(Flipped(b.y()), Times(b.dy(), Flipped(b.y())), -1)};
    })
    .OnHost(PLAIT_EACH_MATRIX(0, Inverse));

/// `fraction` times 2 to the `exponent`, so that no product on the way to it overflows.
struct Determinant {
  double Times(double factor) const { return std::scalbln(fraction * factor, exponent); }
  double Sign() const { return fraction == 0 ? 0 : fraction / std::abs(fraction); }
  double LogMagnitude() const {
    return std::log(std::abs(fraction)) + static_cast<double>(exponent) * std::log(2.0);
  }

  double fraction = 1;
  int64_t exponent = 0;
};

/// The LU factors of a square matrix, in `T`, in memory of their own.
template <typename T>
class LuFactors {
 public:
  template <typename From>
  explicit LuFactors(const Matrix<From>& a)
      : elements_(a.rows * a.rows), lu_(elements_.data(), a.rows, a.rows) {
    is_finite_ = lu_.Load(a);
    if (is_finite_ && a.rows > 0) swaps_ = Lapack<T>::Lu(lu_.data, a.rows);
  }

  Determinant determinant() const {
    if (!is_finite_) return {std::numeric_limits<double>::quiet_NaN()};
    Determinant product;
    for (int64_t i = 0; i < lu_.rows; ++i) {
      int shift = 0;
      const double pivot = swaps_[i] == i + 1 ? lu_(i, i) : -lu_(i, i);
      product.fraction = std::frexp(product.fraction * pivot, &shift);
      product.exponent += shift;
    }
    return product;
  }

  /// Changes each zero pivot by about a rounding error of `largest`.
  void MakeRegular(T largest) {
    const T tiny = std::max(largest * Limits::epsilon(), Limits::min());
    for (int64_t i = 0; i < lu_.rows; ++i) {
      if (lu_(i, i) == 0) lu_(i, i) = tiny;
    }
  }

  /// Uses up the factors, which must have no zero pivot.
  Matrix<T> Invert() {
    if (is_finite_) Lapack<T>::InvertFromLu(lu_.data, lu_.rows, swaps_);
    return lu_;
  }

 private:
  using Limits = std::numeric_limits<T>;

  std::vector<T> elements_;
  Matrix<T> lu_;
  std::vector<int> swaps_;
  bool is_finite_;
};

// The cofactors are the determinant times the transposed inverse. When both come from the same
// factors, the errors of a tiny pivot cancel, so a singular matrix needs only to be nudged.
template <typename T>
void Cofactors(const NoParams&, const KernelCall& k, int64_t index) {
  const Matrix<T> a(k.in[0], index);
  const Matrix<T> y(k.out[0], index);
  LuFactors<double> factors(a);
  factors.MakeRegular(std::abs(*LargestInMagnitude(a.begin(), a.end())));
  const Determinant determinant = factors.determinant();
  const Matrix<double> inverse = factors.Invert();
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t j = 0; j < y.rows; ++j) y(i, j) = static_cast<T>(determinant.Times(inverse(j, i)));
  }
}

Exprs CofactorsGradient(const NoParams&, Backward& b) {
  const Expr inverse = Call("_linalg_inverse", {b.x()});
  const Expr overlap = Call("sum", {b.dy() * b.y()}, {{"axis", "(-2, -1)"}, {"keepdims", "True"}});
  return {overlap * Transposed(inverse) - Times(Flipped(inverse), Times(Flipped(b.dy()), b.y()))};
}

PLAIT_OP(_cofactors, NoParams)
    .Doc("The cofactors of each matrix, which are the gradient of its determinant.")
    .Input("A", "A stack of square matrices, which may be singular.")
    .DTypes(kFloats)
    .InferShape(KeepsSquares<NoParams>)
    .Gradient(CofactorsGradient)
    .OnHost(PLAIT_EACH_MATRIX(0, Cofactors));

void NumbersShape(const NoParams&, Shapes& s) {
  if (!s.in(0).known()) return;
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOut(i, PerMatrixShape(s.in(0)));
}

/// Each of `matrices` times its number.
Expr Weighted(Expr matrices, Expr numbers) {
  const Attrs last = {{"axis", "-1"}};
  const Expr weights = Call("expand_dims", {Call("expand_dims", {numbers}, last)}, last);
  return Call("reshape_like", {matrices * weights, matrices});  // A lone matrix gained an axis.
}

template <typename T>
void Det(const NoParams&, const KernelCall& k, int64_t index) {
  const LuFactors<T> factors(Matrix<T>(k.in[0], index));
  k.out[0].data<T>()[index] = static_cast<T>(factors.determinant().Times(1));
}

PLAIT_OP(_linalg_det, NoParams)
    .Alias("linalg_det")
    .Doc("The determinant of each matrix.")
    .Input("A", "A stack of square matrices.")
    .Output("output0", "The determinants. A lone matrix gives shape (1,).")
    .DTypes(kFloats)
    .InferShape(NumbersShape)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Weighted(Call("_cofactors", {b.x()}), b.dy())};
    })
    .OnHost(PLAIT_EACH_MATRIX(0, Det));

template <typename T>
void Slogdet(const NoParams&, const KernelCall& k, int64_t index) {
  const Determinant determinant = LuFactors<T>(Matrix<T>(k.in[0], index)).determinant();
  k.out[0].data<T>()[index] = static_cast<T>(determinant.Sign());
  k.out[1].data<T>()[index] = static_cast<T>(determinant.LogMagnitude());
}

PLAIT_OP(_linalg_slogdet, NoParams)
    .Alias("linalg_slogdet")
    .Doc("The sign of each determinant and the logarithm of its magnitude, which cannot overflow.")
    .Input("A", "A stack of square matrices.")
    .Output("output0", "The signs; 0 for a singular matrix. A lone matrix gives shape (1,).")
    .Output("output1", "The logarithms; -inf for a singular matrix, which has no gradient.")
    .DTypes(kFloats)
    .InferShape(NumbersShape)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      if (!b.has_dy(1)) return {};
      return {Weighted(Transposed(Call("_linalg_inverse", {b.x()})), b.dy(1))};
    })
    .OnHost(PLAIT_EACH_MATRIX(0, Slogdet));

}  // namespace
}  // namespace plait::op
