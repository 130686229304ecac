#pragma once

// LAPACK's routines, on one dense matrix of floats or doubles that is stored by rows, on the
// calling thread. Elements must be finite, and extents positive.

#include <cstdint>
#include <vector>

namespace plait::op {

template <typename T>
struct Lapack {
  /// Overwrites one triangle of a symmetric matrix with its Cholesky factor. Returns false if the
  /// matrix is not positive definite.
  static bool Cholesky(T* a, int64_t side, bool lower);

  /// Overwrites a Cholesky factor with that triangle of the inverse of the matrix that it came
  /// from. Returns false if its diagonal holds a zero.
  static bool InvertFromCholesky(T* a, int64_t side, bool lower);

  /// Factors `a`, which is no taller than wide, as L Q. Leaves Q in `a`, and L in `l`.
  static void Lq(T* a, int64_t rows, int64_t columns, T* l);

  /// Overwrites a symmetric matrix, given by its lower triangle, with its eigenvectors as rows, in
  /// the ascending order of `values`. Returns false if they do not converge.
  static bool Eigenvectors(T* a, int64_t side, T* values);

  /// Overwrites `b` with alpha times its product with the inverse of triangular `a`. This one takes
  /// any elements.
  static void SolveTriangular(const T* a, bool lower, bool transposed, bool on_right, T alpha, T* b,
                              int64_t rows, int64_t columns);

  /// Overwrites `a` with its LU factors, whose pivots are on the diagonal. Returns the row that
  /// each step swapped in, counting from 1.
  static std::vector<int> Lu(T* a, int64_t side);

  /// Overwrites LU factors with the inverse. Returns false if a pivot is zero.
  static bool InvertFromLu(T* a, int64_t side, const std::vector<int>& swaps);
};

extern template struct Lapack<float>;
extern template struct Lapack<double>;

}  // namespace plait::op
