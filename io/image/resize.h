#pragma once

#include "io/image/image.h"
#include "io/image/taps.h"
#include "ndarray/ndarray.h"

namespace plait::io {

/// Resizes, as an engine task, a uint8 image on the CPU of shape (height, width, 1 or 3).
///
/// It has the filters of the operator `_image_resize` and is faster, but rounds to bytes between
/// the two axes.
NDArray Resize(const NDArray& image, Size size, Filter filter);

}  // namespace plait::io
