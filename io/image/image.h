#pragma once

#include <cstdint>
#include <memory>

namespace plait::io {

struct Size {
  int64_t width;
  int64_t height;
};

struct Region {
  int64_t left;
  int64_t top;
  int64_t width;
  int64_t height;
};

/// Eight-bit pixels, row by row from the top, with their channels last: grey, or red, green, blue.
class Image {
 public:
  static constexpr int64_t kMostPixels = int64_t{1} << 28;
  /// The bytes beyond the last pixel that a vector's load may touch.
  static constexpr int64_t kSlack = 64;

  Image() = default;
  /// Fails beyond `kMostPixels`. Leaves the pixels unwritten, so a header that overstates the size
  /// commits no memory.
  Image(int64_t height, int64_t width, int channels) { Reset(height, width, channels); }

  /// Becomes a new image, in the same memory if that suits.
  void Reset(int64_t height, int64_t width, int channels);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int channels() const { return channels_; }
  int64_t pixel_count() const { return height_ * width_; }

  uint8_t* row(int64_t y) { return bytes_.get() + y * width_ * channels_; }
  const uint8_t* row(int64_t y) const { return bytes_.get() + y * width_ * channels_; }

 private:
  int64_t height_ = 0;
  int64_t width_ = 0;
  int channels_ = 0;
  int64_t capacity_ = 0;
  std::unique_ptr<uint8_t[]> bytes_;
};

/// A rectangle of an image, and where it lies in the whole.
struct ImagePart {
  Image pixels;
  int64_t left = 0;
  int64_t top = 0;
};

/// Fails beyond `Image::kMostPixels`.
void RequireFewEnoughPixels(Size size);

/// Grey is the luma of ITU-R BT.601, which is also what a JPEG stores.
Image ToGrey(Image image);
Image ToRgb(Image image);

}  // namespace plait::io
