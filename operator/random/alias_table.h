#pragma once

// The alias method, which draws from any number of classes in constant time.

#include <cstdint>
#include <vector>

#include "base/arithmetic.h"

namespace plait::op {

/// One equally likely cell for each class. A draw below the cell's threshold gives that class, and
/// any other the cell's alternative.
struct AliasCells {
  /// The class for a draw from [0, 1).
  PLAIT_HOST_DEVICE int64_t operator()(double unit) const {
    const double place = unit * static_cast<double>(count);  // It never rounds up to the count.
    const auto cell = static_cast<int64_t>(place);
    return place - static_cast<double>(cell) < thresholds[cell] ? cell : alternatives[cell];
  }

  const double* thresholds;
  const int32_t* alternatives;
  int64_t count;
};

/// The cells of one distribution, in the host's memory.
struct AliasTable {
  /// Takes linear time. Fails, calling the weights `what`, unless each is finite and not negative,
  /// and one is positive.
  AliasTable(std::vector<double> weights, const char* what);

  int64_t size() const { return static_cast<int64_t>(chances.size()); }
  AliasCells cells() const { return {thresholds.data(), alternatives.data(), size()}; }

  /// The weights over their sum.
  std::vector<double> chances;
  std::vector<double> thresholds;
  std::vector<int32_t> alternatives;
};

}  // namespace plait::op
