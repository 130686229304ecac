#pragma once

#include "io/augment/draws.h"
#include "io/augment/options.h"
#include "io/image/image.h"

namespace plait::io {

struct Point {
  double x;
  double y;
};

/// An affine map. Pixel (i, j) lies from (i, j) to (i + 1, j + 1).
struct Affine {
  Point origin;
  /// The images of one step to the right, and of one step down.
  Point right;
  Point down;

  Point operator()(Point p) const {
    return {origin.x + p.x * right.x + p.y * down.x, origin.y + p.x * right.y + p.y * down.y};
  }
  bool keeps_axes() const { return right.y == 0 && down.x == 0 && right.x > 0 && down.y > 0; }
};

/// Where an example's pixels come from. All the steps make one map, so none needs its own pass.
struct Placement {
  /// The size of the source after `resize`.
  Size resized;
  /// From the example to the resized source.
  Affine map;
};

/// Draws the rotation, shear, scale and crop of one example.
Placement Place(const AugmentOptions& options, Size source, Size target, Draws& draws);

}  // namespace plait::io
