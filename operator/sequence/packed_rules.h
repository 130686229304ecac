#pragma once

// What the registrations of operators on packed rows have in common.

#include "operator/axes.h"
#include "operator/inference.h"

namespace plait::op {

constexpr auto kPackedDataDoc = "The T rows of B sequences, one sequence after another.";
constexpr auto kPackedOffsetsDoc = "The first row of each sequence, and then T. Of any dtype.";

/// The extent of the first axis, which may be unknown. Fails, calling the array `what`, on a
/// scalar.
inline int64_t CountRows(const Shape& x, const char* what = "data") {
  if (!x.has_rank()) return Shape::kUnknown;
  PLAIT_CHECK(x.rank() > 0, what, " must have at least one axis");
  return x[0];
}

/// `x` with another number of rows. An unknown rank stays unknown.
inline Shape WithRows(const Shape& x, int64_t rows, const char* what = "data") {
  CountRows(x, what);
  return x.has_rank() ? WithExtent(x, 0, rows) : x;
}

/// The shape of the offsets of `count` sequences, which may be unknown.
inline Shape OffsetsShape(int64_t count) { return {count == Shape::kUnknown ? count : count + 1}; }

/// The first output has the first input's dtype. Offsets are left alone: were they to follow
/// 16-bit data, they could not count its rows.
template <typename Params>
void TypeOfData(const Params&, Types& t) {
  t.Tie(0, 0);
}

}  // namespace plait::op
