#pragma once

// How the kernels that call LAPACK go through a stack: each matrix on one thread.

#include <algorithm>
#include <cmath>
#include <limits>

#include "operator/linalg/lapack.h"
#include "operator/linalg/matrices.h"

/// The kernel that calls `Function<T>(params, call, index)` for each matrix of input `input`, with
/// `T` float or double.
#define PLAIT_EACH_MATRIX(input, Function)                                                         \
  [](const auto& params, const ::plait::KernelCall& k) {                                           \
    ::plait::Dispatch<kReals>(k.in[0].dtype, [&](auto tag) {                                       \
      ::plait::op::ForEachMatrix(                                                                  \
          k.in[input].shape, [&](int64_t index) { Function<PLAIT_TYPE(tag)>(params, k, index); }); \
    });                                                                                            \
  }

namespace plait::op {

inline void ForEachMatrix(const Shape& shape, FunctionRef<void(int64_t)> body) {
  const MatrixStack stack(shape);
  // Even the smallest matrix costs a call into the library, which is worth hundreds of elements.
  const int64_t grain = GrainFor(256 + 8 * stack.rows * stack.columns);
  ParallelFor(stack.batch, grain, [&](int64_t first, int64_t last) {
    for (int64_t index = first; index < last; ++index) body(index);
  });
}

/// The first such element of a range that is not empty.
template <typename T>
T* LargestInMagnitude(T* first, T* last) {
  return std::max_element(first, last, [](T a, T b) { return std::abs(a) < std::abs(b); });
}

/// A view of one dense matrix.
template <typename T>
struct Matrix {
  Matrix(T* elements, int64_t rows, int64_t columns)
      : data(elements), rows(rows), columns(columns) {}
  /// Number `index` of a stack.
  Matrix(const Tensor& stack, int64_t index)
      : rows(MatrixStack(stack.shape).rows), columns(MatrixStack(stack.shape).columns) {
    data = stack.data<T>() + index * rows * columns;
  }

  T& operator()(int64_t i, int64_t j) const { return data[i * columns + j]; }
  T* begin() const { return data; }
  T* end() const { return data + rows * columns; }

  /// Takes the elements of `from`. LAPACK's answers for NaN and infinity differ between routines
  /// and versions, so if there is one, this returns false and leaves every element NaN.
  template <typename From>
  bool Load(const Matrix<From>& from) const {
    std::copy(from.begin(), from.end(), data);
    return Screen();
  }

  /// The same for one triangle, with zeros in the other.
  bool LoadTriangle(const Matrix& from, bool lower) const {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        (*this)(i, j) = (lower ? j <= i : j >= i) ? from(i, j) : 0;
      }
    }
    return Screen();
  }

  void Spoil() const { std::fill(begin(), end(), std::numeric_limits<T>::quiet_NaN()); }

  T* data;
  int64_t rows;
  int64_t columns;

 private:
  bool Screen() const {
    if (std::all_of(begin(), end(), [](T x) { return std::isfinite(x); })) return true;
    Spoil();
    return false;
  }
};

}  // namespace plait::op
