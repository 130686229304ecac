#pragma once

// Adding up rows of floats or doubles, in a fixed order.

#include <cstdint>

#include "base/span.h"
#include "operator/cpu/rows.h"

namespace plait::op {

/// Adds `length` items of each row i to those at `to + offsets[i]`. The places may overlap.
template <typename T>
void AddRowsAt(Rows<const T> from, int64_t length, T* to, Span<const int64_t> offsets);

/// Adds `from[i][j]` to `to[rows[i] + columns[j]]`. The columns' offsets must increase, and it is
/// fastest where they are consecutive.
template <typename T>
void AddItemsAt(Rows<const T> from, T* to, Span<const int64_t> rows, Span<const int64_t> columns);

}  // namespace plait::op
