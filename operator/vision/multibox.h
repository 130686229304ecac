#pragma once

// What the operators that train and run SSD (Liu et al., 2016) share.

#include "operator/reals.h"
#include "operator/vision/rules.h"

namespace plait::op::vision {

constexpr auto kAnchorsDoc = "Corners, of shape (1, anchors, 4), as MultiBoxPrior gives them.";

/// Finishes the declaration of the attribute `variances`.
inline void AsVariances(AttrField<Reals>& field) {
  field.set_default({0.1, 0.1, 0.2, 0.2})
      .describe("The units of a box's code: of its moves in x and y, and of its two logarithms.");
}

template <typename Params>
void CheckVariances(const Params& p) {
  PLAIT_CHECK(p.variances.size() == 4, "variances must have 4 items, got ",
              FormatAttr(p.variances));
}

inline int64_t CountAnchors(const Shape& anchors) {
  CheckFits("anchor", anchors, {1, kAny, 4}, "1, anchors, corners");
  return anchors[1];
}

}  // namespace plait::op::vision
