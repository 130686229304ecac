#pragma once

#include <cstdint>
#include <vector>

#include "base/span.h"
#include "operator/sequence/offsets.h"

namespace plait::op::rnn {

/// The order in which a recurrence sweeps a packed batch of grids from one corner. Wave w holds,
/// of every grid, the cells that are w steps from that corner. Their predecessors are all in the
/// wave before, so a wave's cells can be computed together.
struct Wavefronts {
  /// `dims` has each grid's extents, and `rising` says of each axis whether the sweep starts at 0.
  /// Fails, naming the sequence, if its rows do not fill its grid.
  Wavefronts(const Offsets& offsets, const std::vector<int64_t>& dims, Span<const bool> rising);

  int64_t waves() const { return static_cast<int64_t>(starts.size()) - 1; }
  int64_t size(int64_t wave) const { return starts[wave + 1] - starts[wave]; }

  /// The packed rows, wave after wave. A cell's place within its wave is its slot.
  std::vector<int64_t> rows;
  /// Where in `rows` each wave starts, and then the end.
  std::vector<int64_t> starts;
  /// The size of the largest wave.
  int64_t slots = 0;
  /// For each packed row and axis: its predecessor's row, and its successor's slot; -1 for none.
  std::vector<int64_t> rows_before;
  std::vector<int64_t> slots_after;
};

}  // namespace plait::op::rnn
