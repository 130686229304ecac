#pragma once

#include <cstdint>
#include <string>

namespace plait::io {

/// Pixels that someone else owns, laid out as an `Image`'s. A fourth channel is alpha.
struct Pixels {
  const uint8_t* bytes;
  int64_t height;
  int64_t width;
  int channels;
};

/// `quality` is from 0 to 100. Alpha is dropped. Any thread may call these.
std::string EncodeJpeg(const Pixels& pixels, int quality);
/// With `is_hasty`, the file is larger and made sooner.
std::string EncodePng(const Pixels& pixels, bool is_hasty);

}  // namespace plait::io
