#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <vector>

#include "base/error.h"
#include "io/image/formats.h"

// The first needs <cstdio>, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace plait::io {
namespace {

// Each scan is a pass over the whole image, and may take only a few bytes. Encoders write about
// ten.
constexpr int kMostScans = 500;
// Colours are interpolated between neighbours, so those at the sides of a crop are not exact.
constexpr int64_t kChromaReach = 4;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);

/// Inks are stored inverted, as Adobe's programs write them, so 255 is no ink.
void InksToRgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t c = 0; c < 3; ++c) *rgb++ = (inks[i + c] * inks[i + 3] + 127) / 255;
  }
}

class JpegReader {
 public:
  explicit JpegReader(std::string_view bytes)
      : begin_(reinterpret_cast<const uint8_t*>(bytes.data())), size_(bytes.size()) {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) { Of(info).Stop(); };
    errors_.emit_message = [](j_common_ptr info, int level) {
      if (level < 0 && !Of(info).IsWarningHarmless()) Of(info).Stop();
    };
    progress_.progress_monitor = [](j_common_ptr info) {
      if (Of(info).HasTooManyScans()) Of(info).Stop();
    };
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  StoredImage Read(bool wants_grey) {
    ReadHeader();
    if (wants_grey && info_.jpeg_color_space == JCS_YCbCr) info_.out_color_space = JCS_GRAYSCALE;
    const int channels = info_.out_color_space == JCS_GRAYSCALE ? 1 : 3;
    StoredImage stored{Image(info_.image_height, info_.image_width, channels), FindOrientation()};
    ReadRows(stored.image);
    return stored;
  }

  bool ReadPart(const PartRequest& request, ImagePart& part) {
    ReadHeader();
    const bool has_luma =
        info_.jpeg_color_space == JCS_YCbCr || info_.jpeg_color_space == JCS_GRAYSCALE;
    if (!has_luma || !FindOrientation().is_upright()) return false;
    const Size size{info_.image_width, info_.image_height};
    RequireFewEnoughPixels(size);
    const Region region = request.choose(size);

    info_.out_color_space = request.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    JDIMENSION left = std::max<int64_t>(region.left - kChromaReach, 0);
    JDIMENSION width = std::min(region.left + region.width + kChromaReach, size.width) - left;
    Try([&] {
      jpeg_start_decompress(&info_);
      jpeg_crop_scanline(&info_, &left, &width);  // It widens the range to whole blocks.
    });
    part.left = left;
    part.top = region.top;
    part.pixels.Reset(region.height + 1, width, request.channels);
    Try([&] {
      if (region.top > 0) jpeg_skip_scanlines(&info_, region.top);
      for (int64_t y = 0; y < region.height; ++y) ReadRow(part.pixels.row(y));
      if (!request.is_known_sound) ReadToTheEnd(part.pixels.row(region.height));
    });
    return true;
  }

 private:
  static JpegReader& Of(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  template <typename Calls>
  void Try(Calls calls) {
    if (setjmp(on_fault_) != 0) Report();
    calls();
  }

  [[noreturn]] void Stop() { std::longjmp(on_fault_, 1); }

  [[noreturn]] void Report() {
    PLAIT_CHECK(errors_.msg_code != JWRN_JPEG_EOF, "the JPEG is cut off after ", size_, " bytes");
    PLAIT_CHECK(!HasTooManyScans(), "the JPEG has more than ", kMostScans, " scans");
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message);
    Fail("cannot decode the JPEG: ", std::string_view(message));
  }

  void ReadHeader() {
    Try([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, begin_, size_);
      jpeg_save_markers(&info_, kExifMarker, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    PLAIT_CHECK(info_.jpeg_color_space != JCS_UNKNOWN, "cannot decode the JPEG: its ",
                info_.num_components, " components are not grey, colour or CMYK");
  }

  bool HasTooManyScans() const { return info_.input_scan_number > kMostScans; }

  /// After most warnings the library makes up pixels. These are the quirks of cameras and editors.
  bool IsWarningHarmless() const {
    switch (errors_.msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return true;
      case JWRN_EXTRANEOUS_DATA:
        return info_.input_scan_number == 0 || AreSkippedBytesPadding();
      default:
        return false;
    }
  }

  /// Zeros after a scan are padding. Anything else is left over because the scan was misread.
  bool AreSkippedBytesPadding() const {
    const uint8_t* end = info_.src->next_input_byte;
    const auto count = std::min<ptrdiff_t>(errors_.msg_parm.i[0], end - begin_);
    return std::all_of(end - count, end, [](uint8_t byte) { return byte == 0; });
  }

  Orientation FindOrientation() const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker; marker = marker->next) {
      const std::string_view text(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (text.substr(0, kExifPrefix.size()) == kExifPrefix) {
        return ReadOrientation(text.substr(kExifPrefix.size()));
      }
    }
    return {};
  }

  void ReadRow(JSAMPROW row) { jpeg_read_scanlines(&info_, &row, 1); }

  /// Most damage shows only at the end of the scan. A skip to the very end would decode nothing.
  void ReadToTheEnd(JSAMPROW spare_row) {
    const JDIMENSION rest = info_.output_height - info_.output_scanline;
    if (rest > 1) jpeg_skip_scanlines(&info_, rest - 1);
    if (rest > 0) ReadRow(spare_row);
    jpeg_finish_decompress(&info_);
  }

  void ReadRows(Image& image) {
    std::vector<uint8_t> inks(info_.out_color_space == JCS_CMYK ? image.width() * 4 : 0);
    Try([&] {
      jpeg_start_decompress(&info_);
      for (int64_t y = 0; y < image.height(); ++y) {
        ReadRow(inks.empty() ? image.row(y) : inks.data());
        if (!inks.empty()) InksToRgb(inks, image.row(y));
      }
      jpeg_finish_decompress(&info_);
    });
  }

  const uint8_t* const begin_;
  const size_t size_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_fault_;
};

}  // namespace

StoredImage DecodeJpeg(std::string_view bytes, bool wants_grey) {
  return JpegReader(bytes).Read(wants_grey);
}

bool DecodeJpegPart(std::string_view bytes, const PartRequest& request, ImagePart& part) {
  return JpegReader(bytes).ReadPart(request, part);
}

}  // namespace plait::io
