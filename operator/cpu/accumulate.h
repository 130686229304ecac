#pragma once

// Adding up rows of floats or doubles, in a fixed order.

#include <cstdint>

#include "base/span.h"
#include "operator/cpu/rows.h"

namespace plait::op {

/// Adds `length` items of each row i to those at `to + offsets[i]`. The places may overlap.
template <typename T>
void AddRowsAt(Rows<const T> from, int64_t length, T* to, Span<const int64_t> offsets);

/// Adds the other rows to the first of `count`, on all free threads.
template <typename T>
void SumIntoFirstRow(Rows<T> rows, int64_t count, int64_t length);

}  // namespace plait::op
