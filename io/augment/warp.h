#pragma once

#include "io/augment/geometry.h"
#include "io/image/resample.h"

namespace plait::io {

/// The pixels that `Warp` needs of an image of size `source`. It may reach one beyond each edge.
Region Footprint(const Affine& map, Size source, Size target);

/// Sets each pixel of `target` from where `map` sends it in `source`, which is at least 2 by 2.
/// Beyond the source its edges go on. Any filter but the nearest is taken as linear.
void Warp(Planes source, const Affine& map, Filter filter, Planes target);

}  // namespace plait::io
