#include "io/image/decode.h"

#include <utility>

#include "base/error.h"
#include "io/image/formats.h"

namespace plait::io {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* format;

  bool Matches(std::string_view file) const {
    return file.size() > offset && file.substr(offset, bytes.size()) == bytes;
  }
};

// What often hides behind the name of a JPEG or a PNG.
constexpr Signature kOthers[] = {
    {0, "GIF8", "a GIF"},
    {0, "BM", "a BMP"},
    {0, "II*\0"sv, "a TIFF"},
    {0, "MM\0*"sv, "a TIFF"},
    {8, "WEBP", "a WebP"},
    {4, "ftyp", "an HEIF, an AVIF or a video"},
    {0, "<", "HTML or XML"},
    {0, "version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the file)"},
};

bool IsJpeg(std::string_view bytes) { return bytes.substr(0, 2) == "\xFF\xD8"; }

StoredImage DecodeByContents(std::string_view bytes, bool wants_grey) {
  if (IsJpeg(bytes)) return DecodeJpeg(bytes, wants_grey);
  if (bytes.substr(0, 4) == "\x89PNG") return DecodePng(bytes);
  PLAIT_CHECK(!bytes.empty(), "the image is empty");
  for (const Signature& other : kOthers) {
    PLAIT_CHECK(!other.Matches(bytes), "it is ", other.format, ", and not a JPEG or a PNG");
  }
  Fail("it is not a JPEG or a PNG");
}

}  // namespace

Image DecodeImage(std::string_view bytes, DecodeOptions options) {
  const int channels = options.channels;
  PLAIT_CHECK(channels == 0 || channels == 1 || channels == 3, "an image has 1 or 3 channels, but ",
              channels, " are asked for");
  auto [image, orientation] = DecodeByContents(bytes, channels == 1);
  if (channels == 1) image = ToGrey(std::move(image));
  if (options.upright) image = Upright(std::move(image), orientation);
  if (channels == 3) image = ToRgb(std::move(image));
  return std::move(image);
}

void DecodePart(std::string_view bytes, const PartRequest& request, ImagePart& part) {
  if (IsJpeg(bytes) && DecodeJpegPart(bytes, request, part)) return;
  part = {DecodeImage(bytes, {request.channels, /*upright=*/true})};
  request.choose({part.pixels.width(), part.pixels.height()});
}

}  // namespace plait::io
