#pragma once

// The matrix product under convolution and small products, for floats and doubles. The left operand
// is read where it lies, through tables; the right one is packed. All runs on the calling thread.

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/span.h"
#include "operator/cpu/rows.h"

namespace plait::op {

/// The items in one vector of the instruction set in use.
template <typename T>
int64_t Lanes();

/// A matrix whose item (i, k) is `data[rows[i] + depths[k]]`. That describes any strided matrix,
/// and also the windows of a padded image.
template <typename T>
struct Indexed {
  const T* data;
  Span<const int64_t> rows;
  Span<const int64_t> depths;
};

/// A multiple of a panel's width with every instruction set: a place to cut a packed matrix.
constexpr int64_t kPanelMultiple = 32;

/// A view of a `depth` x `columns` matrix, cut into panels two vectors wide that lie one after
/// another. The lanes beyond the last column hold zeros.
template <typename T>
struct Panels {
  T* data;
  int64_t depth;
  int64_t columns;

  static int64_t Width() { return 2 * Lanes<T>(); }
  /// The items that a packed matrix takes.
  static int64_t Size(int64_t depth, int64_t columns) { return depth * RoundUp(columns, Width()); }

  /// At most `count` columns, from one that starts a panel.
  Panels Columns(int64_t first, int64_t count) const {
    return {data + first * depth, depth, std::min(count, columns - first)};
  }

  /// Sets item (first + k, j) to `from[k][j]`, for `count` values of k.
  void Pack(Rows<const T> from, int64_t first, int64_t count) const;
  /// Sets item (first + k, j) to `from[j][k]`, for `count` values of k.
  void PackTransposed(Rows<const T> from, int64_t first, int64_t count) const;
};

/// Sets `c = a b + addend`, where the depth is at least 1. The addend may be null, `c` itself, or a
/// bias with stride 0. Rows of both must have room for a whole number of vectors.
template <typename T>
void Multiply(const Indexed<T>& a, const Panels<T>& b, Rows<T> c, Rows<const T> addend = {});

}  // namespace plait::op
