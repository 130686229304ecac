#pragma once

// The decoders behind `DecodeImage`.
//
// Both libraries report a fault by a `longjmp`. Each decoder therefore calls its library only from
// a lambda that it hands to its `Try`, and no such lambda or callback holds an object that has a
// destructor.

#include <string_view>

#include "io/image/decode.h"
#include "io/image/image.h"
#include "io/image/orientation.h"

namespace plait::io {

/// Grey or RGB pixels, as they lie in the file.
struct StoredImage {
  Image image;
  Orientation orientation;
};

/// With `wants_grey`, it skips the colours where the file keeps them apart from the luma.
StoredImage DecodeJpeg(std::string_view bytes, bool wants_grey);
StoredImage DecodePng(std::string_view bytes);

/// Serves a request if the file is upright, and grey or YCbCr. Tells whether it did.
bool DecodeJpegPart(std::string_view bytes, const PartRequest& request, ImagePart& part);

}  // namespace plait::io
