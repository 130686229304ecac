#pragma once

#include <cstdint>

#include "ndarray/ndarray.h"

namespace plait {

/// Under the codes that files use.
enum class Storage : int32_t { kDense, kRowSparse, kCsr };

/// An array that stores some of its rows, or a matrix that stores some entries of each row. All the
/// rest is zero. Its parts are dense arrays on one device.
struct SparseArray {
  Storage storage;
  Shape shape;
  /// The stored rows, or the entries' values.
  NDArray data;
  /// The rows' numbers, or the entries' columns: int64, and ascending (within each row).
  NDArray indices;
  /// For CSR: where each row's entries start, and then their end, as int64.
  NDArray indptr;
};

/// Waits for the indices, and fails, naming the row, unless the parts are as described above.
void CheckFormat(const SparseArray& array);

NDArray ToDense(const SparseArray& array);

}  // namespace plait
