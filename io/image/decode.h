#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "io/image/image.h"

namespace plait::io {

struct DecodeOptions {
  /// 1 for grey, 3 for RGB, or 0 for whichever the file has.
  int channels = 0;
  /// Whether to turn and mirror the image as its EXIF orientation says.
  bool upright = true;
};

/// Decodes a JPEG or a PNG, told apart by their contents. Any thread may call it.
///
/// Alpha is dropped, a 16-bit sample gives its high byte, and colour profiles and gamma are
/// ignored. Fails, with the cause, if the image is cut off, damaged, too large or of another
/// format.
Image DecodeImage(std::string_view bytes, DecodeOptions options = {});

struct PartRequest {
  /// 1 or 3.
  int channels;
  /// Names the pixels that are needed, at least one, given the size of the upright image.
  FunctionRef<Region(Size)> choose;
  /// Whether these bytes have decoded before. The search for damage then ends with the region.
  bool is_known_sound;
};

/// Decodes a region and perhaps more, to the very pixels that `DecodeImage` gives there.
void DecodePart(std::string_view bytes, const PartRequest& request, ImagePart& part);

}  // namespace plait::io
