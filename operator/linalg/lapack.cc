#include "operator/linalg/lapack.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "base/error.h"
#include "operator/cpu/blas.h"

static_assert(std::is_same_v<blasint, int>, "Plait needs the OpenBLAS with 32-bit indices");

// OpenBLAS has these Fortran routines, but installs no header for them. Arguments are passed by
// address, and the lengths of the strings follow.
#define PLAIT_DECLARE_LAPACK(s, T)                                                               \
  void s##potrf_(const char*, const int&, T*, const int&, int&, size_t);                         \
  void s##potri_(const char*, const int&, T*, const int&, int&, size_t);                         \
  void s##geqrf_(const int&, const int&, T*, const int&, T*, T*, const int&, int&);              \
  void s##orgqr_(const int&, const int&, const int&, T*, const int&, T*, T*, const int&, int&);  \
  void s##getrf_(const int&, const int&, T*, const int&, int*, int&);                            \
  void s##getri_(const int&, T*, const int&, const int*, T*, const int&, int&);                  \
  void s##syevd_(const char*, const char*, const int&, T*, const int&, T*, T*, const int&, int*, \
                 const int&, int&, size_t, size_t)

extern "C" {
PLAIT_DECLARE_LAPACK(s, float);
PLAIT_DECLARE_LAPACK(d, double);
}

// LAPACK reads by columns, so it sees every matrix transposed: a lower triangle as an upper one,
// and L Q as Q R.

namespace plait::op {
namespace {

/// The columns of workspace that let the blocked routines run at full speed.
constexpr int64_t kBlock = 64;

int Narrow(int64_t count) {
  PLAIT_CHECK(count <= std::numeric_limits<int>::max(),
              "the matrices are too large for LAPACK's 32-bit indices");
  return static_cast<int>(count);
}

const char* Half(bool lower) { return lower ? "U" : "L"; }

}  // namespace

template <typename T>
bool Lapack<T>::Cholesky(T* a, int64_t side, bool lower) {
  const int n = Narrow(side);
  int fault = 0;
  Routine<T>(spotrf_, dpotrf_)(Half(lower), n, a, n, fault, 1);
  return fault == 0;
}

template <typename T>
bool Lapack<T>::InvertFromCholesky(T* a, int64_t side, bool lower) {
  const int n = Narrow(side);
  int fault = 0;
  Routine<T>(spotri_, dpotri_)(Half(lower), n, a, n, fault, 1);
  return fault == 0;
}

template <typename T>
void Lapack<T>::Lq(T* a, int64_t rows, int64_t columns, T* l) {
  const int m = Narrow(columns);
  const int n = Narrow(rows);
  const int room = Narrow(rows * kBlock);
  std::vector<T> reflectors(n);
  std::vector<T> work(room);
  int fault = 0;
  Routine<T>(sgeqrf_, dgeqrf_)(m, n, a, m, reflectors.data(), work.data(), room, fault);
  for (int64_t i = 0; i < rows; ++i) {
    std::fill_n(std::copy_n(a + i * columns, i + 1, l + i * rows), rows - i - 1, T(0));
  }
  Routine<T>(sorgqr_, dorgqr_)(m, n, n, a, m, reflectors.data(), work.data(), room, fault);
}

template <typename T>
bool Lapack<T>::Eigenvectors(T* a, int64_t side, T* values) {
  const int n = Narrow(side);
  const int room = Narrow(side * (2 * side + kBlock));
  const int index_room = 5 * n + 3;
  std::vector<T> work(room);
  std::vector<int> indices(index_room);
  int fault = 0;
  Routine<T>(ssyevd_, dsyevd_)("V", Half(true), n, a, n, values, work.data(), room, indices.data(),
                               index_room, fault, 1, 1);
  return fault == 0;
}

template <typename T>
void Lapack<T>::SolveTriangular(const T* a, bool lower, bool transposed, bool on_right, T alpha,
                                T* b, int64_t rows, int64_t columns) {
  const int m = Narrow(rows);
  const int n = Narrow(columns);
  Routine<T>(cblas_strsm, cblas_dtrsm)(CblasRowMajor, on_right ? CblasRight : CblasLeft,
                                       lower ? CblasLower : CblasUpper, Order(transposed),
                                       CblasNonUnit, m, n, alpha, a, on_right ? n : m, b, n);
}

template <typename T>
std::vector<int> Lapack<T>::Lu(T* a, int64_t side) {
  const int n = Narrow(side);
  std::vector<int> swaps(n);
  int first_zero_pivot = 0;
  Routine<T>(sgetrf_, dgetrf_)(n, n, a, n, swaps.data(), first_zero_pivot);
  return swaps;
}

template <typename T>
bool Lapack<T>::InvertFromLu(T* a, int64_t side, const std::vector<int>& swaps) {
  const int n = Narrow(side);
  const int room = Narrow(side * kBlock);
  std::vector<T> work(room);
  int fault = 0;
  Routine<T>(sgetri_, dgetri_)(n, a, n, swaps.data(), work.data(), room, fault);
  return fault == 0;
}

template struct Lapack<float>;
template struct Lapack<double>;

}  // namespace plait::op
