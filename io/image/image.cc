#include "io/image/image.h"

#include <algorithm>

#include "base/error.h"

namespace plait::io {

Image::Image(int64_t height, int64_t width, int channels)
    : height_(height), width_(width), channels_(channels) {
  PLAIT_CHECK(width == 0 || height <= kMostPixels / width, "the image is ", width, " by ", height,
              ", which is more than the limit of ", kMostPixels, " pixels");
  bytes_.reset(new uint8_t[pixel_count() * channels]);
}

Image ToGrey(Image image) {
  if (image.channels() == 1) return image;
  Image grey(image.height(), image.width(), 1);
  const uint8_t* rgb = image.row(0);
  uint8_t* out = grey.row(0);
  for (int64_t i = 0; i < image.pixel_count(); ++i, rgb += 3) {
    // 0.299, 0.587 and 0.114, with 16 bits of fraction.
    out[i] = (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;
  }
  return grey;
}

Image ToRgb(Image image) {
  if (image.channels() == 3) return image;
  Image rgb(image.height(), image.width(), 3);
  const uint8_t* grey = image.row(0);
  uint8_t* out = rgb.row(0);
  for (int64_t i = 0; i < image.pixel_count(); ++i) out = std::fill_n(out, 3, grey[i]);
  return rgb;
}

}  // namespace plait::io
