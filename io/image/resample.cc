#include "io/image/resample.h"

#include <algorithm>

#include "base/simd.h"

#define HWY_TARGET_INCLUDE "io/image/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace plait::io::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Makes target row `y` of `rows`, still at the source's width, from the rows that start at `top`.
void BlendRows(const Taps& rows, int64_t y, const uint8_t* top, int64_t row_bytes, int64_t count,
               uint8_t* blended) {
  // A sample shifted left by 7, times a weight, leaves this many bits of fraction in 16.
  constexpr int kFraction = 7 + Taps::kWeightBits - 15;
  const hn::ScalableTag<int16_t> shorts;
  const hn::Rebind<uint8_t, decltype(shorts)> bytes;
  const int16_t* weights = rows.weights.data() + y;
  const int64_t width = rows.width;
  const auto between_taps = static_cast<int64_t>(rows.starts.size());
  for (int64_t i = 0; i < count; i += hn::Lanes(shorts)) {
    auto sum = hn::Set(shorts, 1 << (kFraction - 1));
    for (int64_t k = 0; k < width; ++k) {
      const auto samples = hn::PromoteTo(shorts, hn::LoadU(bytes, top + k * row_bytes + i));
      const auto weight = hn::Set(shorts, weights[k * between_taps]);
      sum = hn::Add(sum, hn::MulFixedPoint15(hn::ShiftLeft<7>(samples), weight));
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kFraction>(sum)), bytes, blended + i);
  }
}

/// Resamples a row of whole pixels to one line for each channel, each as long as `columns.starts`.
template <int kChannels>
void BlendColumnsOf(const Taps& columns, const uint8_t* row, uint8_t* lines) {
  const hn::CappedTag<int32_t, Taps::kPadding> ints;
  const hn::Rebind<int16_t, decltype(ints)> shorts;
  const hn::Rebind<uint8_t, decltype(ints)> bytes;
  const int32_t* starts = columns.starts.data();
  const int16_t* weights = columns.weights.data();
  const int64_t width = columns.width;
  const auto length = static_cast<int64_t>(columns.starts.size());
  const auto low_byte = hn::Set(ints, 0xFF);
  for (int64_t x = 0; x < length; x += hn::Lanes(ints)) {
    const auto offsets = hn::Mul(hn::LoadU(ints, starts + x), hn::Set(ints, kChannels));
    auto red = hn::Set(ints, 1 << (Taps::kWeightBits - 1));
    auto green = red;
    auto blue = red;
    for (int64_t k = 0; k < width; ++k) {
      // One gather of four bytes brings all of a pixel's channels.
      const auto* base = reinterpret_cast<const int32_t*>(row + k * kChannels);
      const auto pixels = hn::GatherOffset(ints, base, offsets);
      const auto weight = hn::PromoteTo(ints, hn::LoadU(shorts, weights + k * length + x));
      red = hn::Add(red, hn::Mul(hn::And(pixels, low_byte), weight));
      green = hn::Add(green, hn::Mul(hn::And(hn::ShiftRight<8>(pixels), low_byte), weight));
      blue = hn::Add(blue, hn::Mul(hn::And(hn::ShiftRight<16>(pixels), low_byte), weight));
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<Taps::kWeightBits>(red)), bytes, lines + x);
    if constexpr (kChannels == 3) {
      uint8_t* more = lines + length + x;
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<Taps::kWeightBits>(green)), bytes, more);
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<Taps::kWeightBits>(blue)), bytes,
                 more + length);
    }
  }
}

void BlendColumns(const Taps& columns, int channels, const uint8_t* row, uint8_t* lines) {
  channels == 1 ? BlendColumnsOf<1>(columns, row, lines) : BlendColumnsOf<3>(columns, row, lines);
}

}  // namespace plait::io::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::io {

Region Resampler::Plan(Size source, Size target, Stride x, Stride y, Filter filter, bool mirrors) {
  columns_.Plan(filter, x, source.width, target.width, mirrors);
  rows_.Plan(filter, y, source.height, target.height, /*reverses=*/false);
  return {columns_.source_first, rows_.source_first, columns_.source_count, rows_.source_count};
}

void Resampler::Run(const ImagePart& source, uint8_t fill, Planes target) {
  const int channels = target.channels;
  if (columns_.count * rows_.count < target.pixel_count()) {
    std::fill_n(target.bytes, channels * target.pixel_count(), fill);
  }
  if (columns_.count == 0) return;

  const auto blend_rows = PLAIT_SIMD(BlendRows);
  const auto blend_columns = PLAIT_SIMD(BlendColumns);
  const Image& pixels = source.pixels;
  const int64_t used_bytes = columns_.source_count * channels;
  const auto line_bytes = static_cast<int64_t>(columns_.starts.size());
  blended_.resize(used_bytes + Image::kSlack);
  lines_.resize(channels * line_bytes);
  for (int64_t y = 0; y < rows_.count; ++y) {
    const uint8_t* row = pixels.row(rows_.source_first + rows_.starts[y] - source.top) +
                         (columns_.source_first - source.left) * channels;
    if (rows_.width > 1) {
      blend_rows(rows_, y, row, pixels.width() * channels, used_bytes, blended_.data());
      row = blended_.data();
    }
    blend_columns(columns_, channels, row, lines_.data());
    const int64_t offset = (rows_.first + y) * target.size.width + columns_.first;
    for (int c = 0; c < channels; ++c) {
      std::copy_n(lines_.data() + c * line_bytes, columns_.count, target.plane(c) + offset);
    }
  }
}

}  // namespace plait::io
#endif
