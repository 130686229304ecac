#pragma once

// Parts of shape and gradient rules that several families use.

#include <algorithm>
#include <string_view>

#include "base/shape.h"
#include "operator/gradient.h"

namespace plait::op {

inline bool AllKnown(Span<const Shape> shapes) {
  return std::all_of(shapes.begin(), shapes.end(), [](const Shape& x) { return x.known(); });
}

/// Applies an operator that takes the output's gradient, then the forward call's inputs, and the
/// same attributes.
inline Exprs ApplyGradient(std::string_view op, Backward& b) {
  Exprs inputs = {b.dy()};
  for (int i = 0; i < b.num_inputs(); ++i) inputs.push_back(b.x(i));
  return b.Apply(op, inputs, b.attrs());
}

}  // namespace plait::op
