#pragma once

#include <cstdint>
#include <vector>

#include "io/image/image.h"
#include "io/image/taps.h"

namespace plait::io {

/// Eight-bit pixels with their channels first, in memory that someone else owns.
struct Planes {
  uint8_t* bytes;
  Size size;
  int channels;

  int64_t pixel_count() const { return size.width * size.height; }
  uint8_t* plane(int channel) const { return bytes + channel * pixel_count(); }
};

/// Crops, pads, resizes and mirrors an image in one pass. The arithmetic is on integers, so every
/// processor gives the same bytes. It keeps its memory from one image to the next.
class Resampler {
 public:
  /// Prepares for `Run`, and returns the pixels of the source that it will read.
  Region Plan(Size source, Size target, Stride x, Stride y, Filter filter, bool mirrors);
  /// Target pixels that lie outside the source get `fill`.
  void Run(const ImagePart& source, uint8_t fill, Planes target);

 private:
  Taps columns_;
  Taps rows_;
  std::vector<uint8_t> blended_;
  std::vector<uint8_t> lines_;
};

}  // namespace plait::io
