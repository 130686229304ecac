#pragma once

// The two ways in which a node states a shape. In MXNet's usual one, an extent of 0 is unknown and
// so is the rank of `()`. In a file marked `is_np_shape`, both mean what they say.

#include <string>

#include "symbolic/symbol.h"

namespace plait {

/// The note on a node whose stated shape means what it says. Files have the mark in its place.
constexpr const char* kNumpyShapeNote = "__is_np_shape__";

/// The attribute that states the shape of the node's output, or null if it has none.
const char* ShapeKey(const Node& node);

/// What that attribute says. Unknown if there is none.
Shape StatedShape(const Node& node);

}  // namespace plait
