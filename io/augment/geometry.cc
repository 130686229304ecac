#include "io/augment/geometry.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"

namespace plait::io {
namespace {

constexpr int kCropAttempts = 10;

/// A rectangle whose edges may fall inside pixels.
struct Window {
  Point corner;
  Point extent;
};

Point ToPoint(Size size) {
  return {static_cast<double>(size.width), static_cast<double>(size.height)};
}

Size WithShorterSide(Size size, int64_t side) {
  const int64_t shorter = std::min(size.width, size.height);
  return {size.width * side / shorter, size.height * side / shorter};
}

/// Stretches, turns and shears an image about its centre. Returns the canvas that it then lies on,
/// and the map from there back to the image.
std::pair<Size, Affine> Distort(const AugmentOptions& o, Size image, Draws& draws) {
  const double scale = draws.Uniform(o.min_random_scale, o.max_random_scale);
  const double ratio =
      o.random_resized_crop ? 1 : draws.Uniform(o.min_aspect_ratio, o.max_aspect_ratio);
  const double shear = draws.Within(o.max_shear_ratio);
  const int64_t degrees =
      o.rotate != -1 ? o.rotate : draws.Integer(-o.max_rotate_angle, o.max_rotate_angle);
  const double angle = static_cast<double>(degrees % 360) * (M_PI / 180);
  const double cos = std::cos(angle);
  const double sin = std::sin(angle);
  const double wider = 2 * scale / (1 + ratio);
  const double taller = wider * ratio;

  const auto side = [&](int64_t length) {
    const double scaled = std::max(scale * static_cast<double>(length), 1.0);
    return static_cast<int64_t>(std::clamp(scaled, o.min_img_size, o.max_img_size));
  };
  const Size canvas{side(image.width) + 2 * int64_t{o.pad},
                    side(image.height) + 2 * int64_t{o.pad}};
  Affine back{{0, 0},
              {cos / wider, sin / taller},
              {(-cos * shear - sin) / wider, (cos - sin * shear) / taller}};
  const Point far_corner = back(ToPoint(canvas));
  back.origin = {(ToPoint(image).x - far_corner.x) / 2, (ToPoint(image).y - far_corner.y) / 2};
  return {canvas, back};
}

Window Position(Size crop, Size canvas, bool at_random, Draws& draws) {
  const auto offset = [&](int64_t spare) {
    return at_random ? draws.Integer(0, spare) : spare / 2;
  };
  return {ToPoint({offset(canvas.width - crop.width), offset(canvas.height - crop.height)}),
          ToPoint(crop)};
}

std::optional<Size> DrawAreaAndAspect(const AugmentOptions& o, Size canvas, Draws& draws) {
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const Point whole = ToPoint(canvas);
    const double area = draws.Uniform(o.min_random_area, o.max_random_area) * whole.x * whole.y;
    const double ratio = draws.Uniform(o.min_aspect_ratio, o.max_aspect_ratio);
    Size crop{std::llround(std::sqrt(area * ratio)), std::llround(std::sqrt(area / ratio))};
    if (draws.Coin()) std::swap(crop.width, crop.height);
    const bool fits = crop.width <= canvas.width && crop.height <= canvas.height;
    if (fits && crop.width > 0 && crop.height > 0) return crop;
  }
  return std::nullopt;
}

/// A crop of the target's own size, from a canvas that is first enlarged if it is too small.
Window PlainCrop(Size canvas, Size target, bool at_random, Draws& draws) {
  Size large = canvas;
  if (large.height < target.height) {
    large = {large.width * target.height / large.height, target.height};
  }
  if (large.width < target.width) {
    large = {target.width, large.height * target.width / large.width};
  }
  const auto [corner, extent] = Position(target, large, at_random, draws);
  const Point step{ToPoint(canvas).x / ToPoint(large).x, ToPoint(canvas).y / ToPoint(large).y};
  return {{corner.x * step.x, corner.y * step.y}, {extent.x * step.x, extent.y * step.y}};
}

Window Crop(const AugmentOptions& o, Size canvas, Size target, Draws& draws) {
  const bool varies = o.min_random_area != 1 || o.max_random_area != 1 || o.min_aspect_ratio != 1 ||
                      o.max_aspect_ratio != 1;
  if (o.random_resized_crop && varies) {
    if (const auto crop = DrawAreaAndAspect(o, canvas, draws)) {
      return Position(*crop, canvas, /*at_random=*/true, draws);
    }
  } else if (o.max_crop_size > 0) {
    PLAIT_CHECK(o.max_crop_size <= std::min(canvas.width, canvas.height), "the image is ",
                canvas.width, " by ", canvas.height, ", which is less than max_crop_size, ",
                o.max_crop_size);
    const int64_t side = draws.Integer(o.min_crop_size, o.max_crop_size);
    return Position({side, side}, canvas, o.rand_crop, draws);
  }
  return PlainCrop(canvas, target, o.rand_crop, draws);
}

}  // namespace

Placement Place(const AugmentOptions& options, Size source, Size target, Draws& draws) {
  const Size resized = options.resize > 0 ? WithShorterSide(source, options.resize) : source;
  const auto [canvas, back] = Distort(options, resized, draws);
  const auto [corner, extent] = Crop(options, canvas, target, draws);
  const Point step{extent.x / ToPoint(target).x, extent.y / ToPoint(target).y};
  return {resized,
          {back(corner),
           {back.right.x * step.x, back.right.y * step.x},
           {back.down.x * step.y, back.down.y * step.y}}};
}

}  // namespace plait::io
