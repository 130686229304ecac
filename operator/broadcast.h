#pragma once

#include "base/shape.h"

namespace plait::op {

/// The shape that two broadcast to, by NumPy's rules. Fails if there is none.
Shape BroadcastShape(const Shape& a, const Shape& b);

/// How to walk two operands in step with their broadcast result, in as few axes as possible.
struct BroadcastWalk {
  BroadcastWalk(const Shape& a, const Shape& b, const Shape& result);

  // Innermost axis first, and at least one. An operand's stride is 0 where it is stretched.
  Ints extents;
  Ints a_strides;
  Ints b_strides;
};

}  // namespace plait::op
