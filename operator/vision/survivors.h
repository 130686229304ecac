#pragma once

#include <cstdint>
#include <vector>

#include "operator/vision/box.h"

namespace plait::op::vision {

/// Greedy non-maximum suppression, for floats or doubles. It is offered boxes from the best down.
template <typename T>
class Survivors {
 public:
  /// Keeps `box` and returns true, unless its overlap with one that was kept exceeds `threshold`.
  bool Admit(const Box<T>& box, T threshold);

  /// The kept boxes side by side, so that vectors compare several at once. Unused lanes are empty.
  struct Group {
    static constexpr int kSize = 16;
    T left[kSize], top[kSize], right[kSize], bottom[kSize], area[kSize];
  };

 private:
  std::vector<Group> groups_;
  int64_t count_ = 0;
};

}  // namespace plait::op::vision
