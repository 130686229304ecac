#pragma once

#include "base/shape.h"
#include "operator/attr.h"

namespace plait::op {

/// The `tile_side` with which to pack the weight of a convolution that has these attributes, for
/// data that fits it and is not empty.
int PackedTileSide(const Attrs& attrs, const Shape& data);

}  // namespace plait::op
