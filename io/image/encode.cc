#include "io/image/encode.h"

#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "io/image/image.h"

// It needs <cstdio>.
#include <jpeglib.h>

namespace plait::io {
namespace {

/// The library reports a fault by a `longjmp`, so `Compress` holds nothing that has a destructor.
class JpegWriter {
 public:
  JpegWriter() {
    info_.client_data = this;
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<JpegWriter*>(info->client_data)->on_fault_, 1);
    };
  }
  ~JpegWriter() {
    // After a fault, only this brings `file_` up to date.
    if (info_.dest != nullptr) info_.dest->term_destination(&info_);
    jpeg_destroy_compress(&info_);
    std::free(file_);
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;

  std::string Write(const Pixels& pixels, int quality) {
    if (setjmp(on_fault_) != 0) Report();
    Compress(pixels, quality);
    return {reinterpret_cast<const char*>(file_), size_};
  }

 private:
  void Compress(const Pixels& pixels, int quality) {
    jpeg_create_compress(&info_);
    jpeg_mem_dest(&info_, &file_, &size_);
    info_.image_height = pixels.height;
    info_.image_width = pixels.width;
    info_.input_components = pixels.channels;
    info_.in_color_space = pixels.channels == 1   ? JCS_GRAYSCALE
                           : pixels.channels == 3 ? JCS_RGB
                                                  : JCS_EXT_RGBX;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, quality, /*force_baseline=*/TRUE);
    jpeg_start_compress(&info_, TRUE);
    for (int64_t y = 0; y < pixels.height; ++y) {
      auto* row = const_cast<uint8_t*>(pixels.bytes) + y * pixels.width * pixels.channels;
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
  }

  [[noreturn]] void Report() {
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message);
    Fail("cannot encode a JPEG: ", std::string_view(message));
  }

  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf on_fault_;
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

/// What could not be decoded again is refused.
void CheckShape(const Pixels& pixels) {
  PLAIT_CHECK(pixels.channels == 1 || pixels.channels == 3 || pixels.channels == 4,
              "an image to encode has 1, 3 or 4 channels, but this has ", pixels.channels);
  PLAIT_CHECK(
      pixels.height > 0 && pixels.width > 0 && pixels.height <= Image::kMostPixels / pixels.width,
      "an image to encode has from 1 to ", Image::kMostPixels, " pixels, but this is ",
      pixels.width, " by ", pixels.height);
}

}  // namespace

std::string EncodeJpeg(const Pixels& pixels, int quality) {
  CheckShape(pixels);
  return JpegWriter().Write(pixels, quality);
}

std::string EncodePng(const Pixels& pixels, bool is_hasty) {
  CheckShape(pixels);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = pixels.height;
  image.width = pixels.width;
  image.format = pixels.channels == 1   ? PNG_FORMAT_GRAY
                 : pixels.channels == 3 ? PNG_FORMAT_RGB
                                        : PNG_FORMAT_RGBA;
  image.flags = is_hasty ? PNG_IMAGE_FLAG_FAST : 0;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  PLAIT_CHECK(png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes, 0, nullptr),
              "cannot encode a PNG: ", std::string_view(image.message));
  file.resize(size);
  return file;
}

}  // namespace plait::io
