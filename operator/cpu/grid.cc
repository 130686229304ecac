#include "operator/cpu/grid.h"

#include "operator/cpu/rows.h"

namespace plait::op {

// Axes that continue one another merge, so that runs are long.
Grid::Grid(std::initializer_list<Axis> axes) {
  for (const Axis& axis : axes) {
    if (axes_.empty()) {
      axes_.push_back(axis);
    } else if (axes_.back().count == 1 || axes_.back().step == axis.count * axis.step) {
      axes_.back() = {axes_.back().count * axis.count, axis.step};
    } else if (axis.count != 1) {
      axes_.push_back(axis);
    }
  }
}

int64_t Grid::size() const {
  int64_t size = 1;
  for (const Axis& axis : axes_) size *= axis.count;
  return size;
}

void Grid::Offsets(int64_t first, int64_t count, int64_t* offsets) const {
  if (count == 0) return;
  const Axis inner = axes_.back();
  const auto fill = [&](int64_t row, int64_t column, int64_t length, int64_t done) {
    int64_t offset = column * inner.step;
    for (size_t axis = axes_.size() - 1; row != 0; row /= axes_[axis].count) {
      --axis;
      offset += row % axes_[axis].count * axes_[axis].step;
    }
    for (int64_t i = 0; i < length; ++i, offset += inner.step) offsets[done + i] = offset;
  };
  ForEachRun(first, first + count, inner.count, fill);
}

std::vector<int64_t> Grid::Offsets() const {
  std::vector<int64_t> offsets(size());
  Offsets(0, size(), offsets.data());
  return offsets;
}

}  // namespace plait::op
