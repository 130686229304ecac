#pragma once

#include "io/augment/draws.h"
#include "io/augment/options.h"
#include "io/image/resample.h"

namespace plait::io {

/// Jitters brightness, contrast and saturation in a random order, then hue, saturation and
/// lightness, and then adds PCA noise. Each step rounds and clamps. Grey stays grey.
void JitterColours(const AugmentOptions& options, Planes image, Draws& draws);

}  // namespace plait::io
