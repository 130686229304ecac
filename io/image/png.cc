#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "io/image/formats.h"

namespace plait::io {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  StoredImage Read() {
    if (info_ == nullptr) throw std::bad_alloc();
    Try([&] { ReadHeader(); });
    const bool has_colour = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0;
    Image image(png_get_image_height(png_, info_), png_get_image_width(png_, info_),
                has_colour ? 3 : 1);
    Try([&] { ReadRows(image); });
    return {std::move(image), FindOrientation()};
  }

 private:
  [[noreturn]] static void OnError(png_structp png, const char* message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.message_, sizeof(reader.message_), "%s", message);
    png_longjmp(png, 1);
  }

  /// Warnings are about what lies beside the pixels.
  static void OnWarning(png_structp /*png*/, const char* /*message*/) {}

  static void OnRead(png_structp png, png_bytep target, size_t count) {
    auto& reader = *static_cast<PngReader*>(png_get_io_ptr(png));
    reader.is_cut_off_ = count > reader.bytes_.size() - reader.position_;
    if (reader.is_cut_off_) png_longjmp(png, 1);
    std::memcpy(target, reader.bytes_.data() + reader.position_, count);
    reader.position_ += count;
  }

  template <typename Calls>
  void Try(Calls calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) Report();
    calls();
  }

  [[noreturn]] void Report() const {
    PLAIT_CHECK(!is_cut_off_, "the PNG is cut off after ", bytes_.size(), " bytes");
    Fail("cannot decode the PNG: ", std::string_view(message_));
  }

  void ReadHeader() {
    png_set_read_fn(png_, this, OnRead);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `Image` has the limit.
    // Of the optional chunks only EXIF is read, so text and profiles are never inflated.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);
  }

  void ReadRows(Image& image) {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height(); ++y) png_read_row(png_, image.row(y), nullptr);
    }
    png_read_end(png_, info_);  // The last checksum is here, and EXIF may be.
  }

  Orientation FindOrientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return ReadOrientation({reinterpret_cast<const char*>(exif), size});
  }

  const std::string_view bytes_;
  size_t position_ = 0;
  bool is_cut_off_ = false;
  char message_[200] = "";
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage DecodePng(std::string_view bytes) { return PngReader(bytes).Read(); }

}  // namespace plait::io
