#include "io/image/image.h"

#include <algorithm>

#include "base/error.h"

namespace plait::io {

void RequireFewEnoughPixels(Size size) {
  PLAIT_CHECK(size.width == 0 || size.height <= Image::kMostPixels / size.width, "the image is ",
              size.width, " by ", size.height, ", which is more than the limit of ",
              Image::kMostPixels, " pixels");
}

void Image::Reset(int64_t height, int64_t width, int channels) {
  constexpr int64_t kMostSpareBytes = int64_t{32} << 20;
  RequireFewEnoughPixels({width, height});
  const int64_t needed = height * width * channels + kSlack;
  if (needed > capacity_ || capacity_ - needed > kMostSpareBytes) {
    bytes_.reset(new uint8_t[needed]);
    capacity_ = needed;
  }
  height_ = height;
  width_ = width;
  channels_ = channels;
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
