#pragma once

// Checks of attributes that operators of several families have.

#include "operator/attr.h"

namespace plait::op {

inline void CheckShapeAttr(const Ints& shape) {
  PLAIT_CHECK(Shape(shape).known(), "the shape ", shape, " has a negative extent");
}

inline void CheckEpsAttr(const Scalar& eps) {
  PLAIT_CHECK(eps.As<double>() >= 0, "eps must not be negative, got ", plait::FormatAttr(eps));
}

}  // namespace plait::op
