// The loops have no branches, so that the compiler makes vectors of them.

#include "io/augment/colour.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace plait::io {
namespace {

using Rgb = std::array<float, 3>;

constexpr Rgb kLuma = {0.299F, 0.587F, 0.114F};

// The principal components of ImageNet's pixels, and their standard deviations.
constexpr Rgb kComponents[] = {
    {-0.5675F, -0.5808F, -0.5836F}, {0.7192F, -0.0045F, -0.6948F}, {0.4009F, -0.8140F, 0.4203F}};
constexpr float kDeviations[] = {55.46F, 4.794F, 1.148F};

uint8_t ToByte(float value) {
  const auto rounded = static_cast<int>(value + 0.5F);  // NOLINT(bugprone-incorrect-roundings)
  return std::min(std::max(rounded, 0), 255);
}

float Luma(Rgb p) { return kLuma[0] * p[0] + kLuma[1] * p[1] + kLuma[2] * p[2]; }

void MapPlane(Planes image, int channel, float factor, float offset) {
  uint8_t* samples = image.plane(channel);
  for (int64_t i = 0, count = image.pixel_count(); i < count; ++i) {
    samples[i] = ToByte(samples[i] * factor + offset);
  }
}

/// Applies a function from `Rgb` to `Rgb` to three planes.
template <typename Function>
[[gnu::noinline]] void MapPixels(uint8_t* __restrict red, uint8_t* __restrict green,
                                 uint8_t* __restrict blue, int64_t count, Function function) {
  for (int64_t i = 0; i < count; ++i) {
    const Rgb pixel = function(Rgb{1.F * red[i], 1.F * green[i], 1.F * blue[i]});
    red[i] = ToByte(pixel[0]);
    green[i] = ToByte(pixel[1]);
    blue[i] = ToByte(pixel[2]);
  }
}

void ScaleBrightness(Planes image, float factor) {
  for (int c = 0; c < image.channels; ++c) MapPlane(image, c, factor, 0);
}

void ScaleContrast(Planes image, float factor) {
  Rgb mean;
  for (int c = 0; c < 3; ++c) {
    const uint8_t* samples = image.plane(c % image.channels);
    const int64_t sum = std::accumulate(samples, samples + image.pixel_count(), int64_t{0});
    mean[c] = static_cast<float>(sum) / static_cast<float>(image.pixel_count());
  }
  for (int c = 0; c < image.channels; ++c) MapPlane(image, c, factor, (1 - factor) * Luma(mean));
}

void ScaleSaturation(Planes image, float factor) {
  if (image.channels == 1) return;
  MapPixels(image.plane(0), image.plane(1), image.plane(2), image.pixel_count(), [factor](Rgb p) {
    const float grey = (1 - factor) * Luma(p);
    return Rgb{p[0] * factor + grey, p[1] * factor + grey, p[2] * factor + grey};
  });
}

// Unlike a comparison, these cannot trap, so they do not keep a loop from becoming vectors.
float Min(float a, float b) { return (a + b - std::abs(a - b)) / 2; }
float Max(float a, float b) { return (a + b + std::abs(a - b)) / 2; }
float Clamp(float x, float low, float high) { return Min(Max(x, low), high); }

/// Hue is in sixths of a turn, from -3 to 3. Saturation goes up to 1, and lightness to 255.
void ShiftHsl(Planes image, float hue_shift, float saturation_shift, float lightness_shift) {
  if (image.channels == 1) return MapPlane(image, 0, 1, Clamp(lightness_shift, -255, 255));
  constexpr float kTiny = 1e-6F;
  MapPixels(image.plane(0), image.plane(1), image.plane(2), image.pixel_count(), [=](Rgb p) {
    const float high = Max(Max(p[0], p[1]), p[2]);
    const float low = Min(Min(p[0], p[1]), p[2]);
    // How far the colour is from red round the hexagon of hues, and then on which side.
    const float from_red = (high - p[0] + p[1] + p[2] - 2 * low) / (high - low + kTiny);
    const float hue = std::copysign(from_red, p[1] - p[2]) + hue_shift;
    const auto most_chroma = [](float lightness) { return 255 - std::abs(2 * lightness - 255); };
    const float saturation = (high - low) / (most_chroma((high + low) / 2) + kTiny);
    const float lightness = Clamp((high + low) / 2 + lightness_shift, 0, 255);
    const float chroma = Clamp(saturation + saturation_shift, 0, 1) * most_chroma(lightness);
    const auto channel = [&](float own_hue) {
      const float turns = (hue - own_hue + 15) / 6;
      const float distance =
          6 * std::abs(turns - static_cast<float>(static_cast<int>(turns)) - 0.5F);
      return lightness + chroma * Clamp(1.5F - distance, -0.5F, 0.5F);
    };
    return Rgb{channel(0), channel(2), channel(4)};
  });
}

void AddPcaNoise(Planes image, double strength, Draws& draws) {
  Rgb shift{};
  for (int k = 0; k < 3; ++k) {
    const auto amount = static_cast<float>(strength * draws.Normal()) * kDeviations[k];
    for (int c = 0; c < 3; ++c) shift[c] += amount * kComponents[k][c];
  }
  for (int c = 0; c < image.channels; ++c) {
    MapPlane(image, c, 1, image.channels == 1 ? Luma(shift) : shift[c]);
  }
}

}  // namespace

void JitterColours(const AugmentOptions& o, Planes image, Draws& draws) {
  std::pair<void (*)(Planes, float), double> steps[] = {{ScaleBrightness, o.brightness},
                                                        {ScaleContrast, o.contrast},
                                                        {ScaleSaturation, o.saturation}};
  for (int i = 2; i > 0; --i) std::swap(steps[i], steps[draws.Integer(0, i)]);
  for (const auto& [scale, bound] : steps) {
    if (bound > 0) scale(image, static_cast<float>(1 + draws.Within(bound)));
  }
  if (o.random_h > 0 || o.random_s > 0 || o.random_l > 0) {
    // As in OpenCV, a turn of hue is 180.
    const auto hue = static_cast<float>(std::remainder(draws.Within(o.random_h), 180) / 30);
    const auto saturation = static_cast<float>(draws.Within(o.random_s) / 255);
    ShiftHsl(image, hue, saturation, static_cast<float>(draws.Within(o.random_l)));
  }
  if (o.pca_noise > 0) AddPcaNoise(image, o.pca_noise, draws);
}

}  // namespace plait::io
