#pragma once

#include <string_view>

#include "io/image/image.h"

namespace plait::io {

/// What makes stored pixels upright: first the mirrors, and then the transposition.
struct Orientation {
  bool mirrors_left_right = false;
  bool mirrors_top_bottom = false;
  bool transposes = false;

  bool is_upright() const { return !mirrors_left_right && !mirrors_top_bottom && !transposes; }
};

/// Reads an EXIF block, from its TIFF header on. One that is damaged means no change, since the
/// pixels are still good.
Orientation ReadOrientation(std::string_view exif);

Image Upright(Image stored, Orientation orientation);

}  // namespace plait::io
