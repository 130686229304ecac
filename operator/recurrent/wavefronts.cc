#include "operator/recurrent/wavefronts.h"

#include <algorithm>

namespace plait::op::rnn {
namespace {

void CheckGrid(const Ints& extents, int64_t sequence, int64_t rows) {
  double cells = 1;  // Exact up to any number of rows, and it cannot wrap.
  for (const int64_t extent : extents) {
    PLAIT_CHECK(extent >= 0, "dims must not be negative, but sequence ", sequence, " has ",
                extents);
    cells = extent == 0 ? 0 : cells * static_cast<double>(extent);
  }
  PLAIT_CHECK(cells == static_cast<double>(rows), "sequence ", sequence, " has ", rows,
              " rows, which do not make a grid of dims ", extents);
}

/// Steps to the next cell in row-major order.
void Advance(Ints& position, const Ints& extents) {
  for (size_t axis = position.size(); axis-- > 0;) {
    if (++position[axis] < extents[axis]) return;
    position[axis] = 0;
  }
}

}  // namespace

Wavefronts::Wavefronts(const Offsets& offsets, const std::vector<int64_t>& dims,
                       Span<const bool> rising)
    : rows(offsets.rows()), starts{0} {
  const auto axes = static_cast<int64_t>(rising.size());
  rows_before.assign(offsets.rows() * axes, -1);
  slots_after = rows_before;

  std::vector<int64_t> wave_of(offsets.rows());
  std::vector<int64_t> slot_of(offsets.rows());
  std::vector<int64_t> sizes;
  for (int64_t sequence = 0; sequence < offsets.count(); ++sequence) {
    const Ints extents(dims.begin() + sequence * axes, dims.begin() + (sequence + 1) * axes);
    CheckGrid(extents, sequence, offsets.length(sequence));
    Ints position(axes, 0);
    for (int64_t row = offsets.first(sequence); row < offsets.first(sequence + 1); ++row) {
      int64_t wave = 0;
      for (int64_t axis = axes - 1, stride = 1; axis >= 0; stride *= extents[axis--]) {
        const int64_t steps = rising[axis] ? position[axis] : extents[axis] - 1 - position[axis];
        if (steps > 0) rows_before[row * axes + axis] = rising[axis] ? row - stride : row + stride;
        wave += steps;
      }
      if (wave >= static_cast<int64_t>(sizes.size())) sizes.resize(wave + 1);
      wave_of[row] = wave;
      slot_of[row] = sizes[wave]++;
      Advance(position, extents);
    }
  }

  for (const int64_t size : sizes) {
    starts.push_back(starts.back() + size);
    slots = std::max(slots, size);
  }
  for (int64_t row = 0; row < offsets.rows(); ++row) {
    rows[starts[wave_of[row]] + slot_of[row]] = row;
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t before = rows_before[row * axes + axis];
      if (before >= 0) slots_after[before * axes + axis] = slot_of[row];
    }
  }
}

}  // namespace plait::op::rnn
