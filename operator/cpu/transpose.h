#pragma once

#include <cstdint>

#include "operator/cpu/rows.h"

namespace plait::op {

/// Sets `to[j][i] = from[i][j]` for floats or doubles that do not overlap. Meant for tiles: it runs
/// on the calling thread, and is fastest when one side is short.
template <typename T>
void Transpose(Rows<const T> from, int64_t rows, int64_t columns, Rows<T> to);

}  // namespace plait::op
