#pragma once

// The gradient of a table, at a cost that follows the rows that were read and not the table.
//
// A gradient rule says what the whole of it is, with an operator that adds up rows by their ids. A
// backward pass that is asked for rows holds such calls back. They then run on a table of just the
// rows that any of them names.

#include "ndarray/invoke.h"

namespace plait {

/// A call that has not run, and whose one output is part of a gradient.
struct GradientTerm {
  /// One that is there already.
  static GradientTerm Of(const NDArray& whole);

  OperationPtr operation;
  NDArrays inputs;
};

struct RowGradient {
  NDArray rows;
  /// The rows' numbers, ascending. If this is no array, they are the whole table's.
  NDArray ids;
};

/// Whether the operation adds up rows by their ids.
bool SumsRows(const Operation& operation);

/// The sum of the terms for a table that is `like` this. It is whole unless each `SumsRows`. This
/// waits for the ids, but not for the rows.
RowGradient SumTerms(const NDArray& like, Span<const GradientTerm> terms);

}  // namespace plait
