#include "io/image/orientation.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace plait::io {
namespace {

constexpr uint32_t kOrientationTag = 0x0112;
constexpr uint32_t kLongType = 4;
constexpr uint64_t kEntryBytes = 12;

// By the tag's value, from 1.
constexpr Orientation kOrientations[] = {
    {false, false, false}, {true, false, false}, {true, true, false}, {false, true, false},
    {false, false, true},  {false, true, true},  {true, true, true},  {true, false, true},
};

/// The number of `size` bytes at `offset`, in the block's byte order; 0 beyond the block's end.
uint32_t NumberAt(std::string_view exif, uint64_t offset, int size) {
  if (offset + size > exif.size()) return 0;
  const bool is_big_endian = exif[0] == 'M';
  uint32_t number = 0;
  for (int i = 0; i < size; ++i) {
    number = number << 8 | static_cast<uint8_t>(exif[offset + (is_big_endian ? i : size - 1 - i)]);
  }
  return number;
}

template <int kChannels>
void CopyLine(const uint8_t* source, int64_t step, int64_t pixels, uint8_t* target) {
  for (int64_t x = 0; x < pixels; ++x) target = std::copy_n(source + x * step, kChannels, target);
}

}  // namespace

Orientation ReadOrientation(std::string_view exif) {
  if (NumberAt(exif, 2, 2) != 42) return {};  // TIFF's magic number.
  const uint64_t directory = NumberAt(exif, 4, 4);
  const uint32_t entries = NumberAt(exif, directory, 2);
  for (uint32_t i = 0; i < entries; ++i) {
    // An entry is a tag, a type, a count and a value, of 2, 2, 4 and 4 bytes.
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (NumberAt(exif, entry, 2) != kOrientationTag) continue;
    const bool is_long = NumberAt(exif, entry + 2, 2) == kLongType;
    const uint32_t value = NumberAt(exif, entry + 8, is_long ? 4 : 2);
    if (value >= 1 && value <= std::size(kOrientations)) return kOrientations[value - 1];
  }
  return {};
}

Image Upright(Image stored, Orientation orientation) {
  if (orientation.is_upright()) return stored;
  const auto [mirrors_left_right, mirrors_top_bottom, transposes] = orientation;

  // The stored pixel that belongs at the top left, and the bytes from it to its new neighbours.
  const int channels = stored.channels();
  int64_t height = stored.height();
  int64_t width = stored.width();
  const uint8_t* corner = stored.row(mirrors_top_bottom ? height - 1 : 0) +
                          (mirrors_left_right ? (width - 1) * channels : 0);
  int64_t right = mirrors_left_right ? -channels : channels;
  int64_t down = (mirrors_top_bottom ? -width : width) * channels;
  if (transposes) {
    std::swap(height, width);
    std::swap(right, down);
  }

  Image upright(height, width, channels);
  const auto copy_line = channels == 1 ? CopyLine<1> : CopyLine<3>;
  for (int64_t y = 0; y < height; ++y) copy_line(corner + y * down, right, width, upright.row(y));
  return upright;
}

}  // namespace plait::io
