#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "base/small_vector.h"

namespace plait::op {

/// Evenly spaced places in memory, numbered in row-major order: the source of the tables through
/// which the micro-kernel reads.
class Grid {
 public:
  struct Axis {
    int64_t count;
    int64_t step;
  };

  /// Takes at least one axis, the outermost first.
  Grid(std::initializer_list<Axis> axes);

  int64_t size() const;
  /// Writes the offsets of `count` places, from number `first` on.
  void Offsets(int64_t first, int64_t count, int64_t* offsets) const;
  std::vector<int64_t> Offsets() const;

 private:
  SmallVector<Axis, 4> axes_;
};

}  // namespace plait::op
