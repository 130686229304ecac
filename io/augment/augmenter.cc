#include "io/augment/augmenter.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "base/per_thread.h"
#include "io/augment/colour.h"
#include "io/augment/geometry.h"
#include "io/augment/warp.h"
#include "io/image/decode.h"
#include "io/image/resample.h"

namespace plait::io {
namespace {

constexpr DTypeSet kExampleTypes = kReals | SetOf({DType::kFloat16, DType::kUint8, DType::kInt8});

/// One thread's memory, which passes from image to image.
struct Workspace {
  ImagePart decoded;
  Resampler resampler;
  Image unwarped;
  Image example;
};

Planes AsPlanes(Image& memory, Size size, int channels) {
  memory.Reset(size.height, size.width, channels);
  return {memory.row(0), size, channels};
}

Filter ChooseFilter(int method, Stride x, Stride y, Draws& draws) {
  if (method == AugmentOptions::kRandomFilter) {
    return static_cast<Filter>(draws.Integer(0, static_cast<int>(Filter::kLanczos)));
  }
  if (method != AugmentOptions::kAutomaticFilter) return static_cast<Filter>(method);
  if (x.step > 1 && y.step > 1) return Filter::kArea;
  return x.step < 1 && y.step < 1 ? Filter::kCubic : Filter::kLinear;
}

/// Decodes what is needed of a file, and resamples that into `target`.
void DrawView(const AugmentOptions& options, std::string_view file, bool is_known_sound,
              bool mirrors, Draws& draws, Planes target) {
  Workspace& space = PerThread<Workspace>();
  Affine map{};
  Filter filter{};
  // A map that turns or shears reads from a resized copy of its footprint.
  Planes upright = target;
  const auto choose = [&](Size source) {
    const Placement placement = Place(options, source, target.size, draws);
    map = placement.map;
    Stride x{map.origin.x, map.right.x};
    Stride y{map.origin.y, map.down.y};
    if (!map.keeps_axes()) {
      const Region region = Footprint(map, placement.resized, target.size);
      upright = AsPlanes(space.unwarped, {region.width, region.height}, target.channels);
      x = {static_cast<double>(region.left), 1};
      y = {static_cast<double>(region.top), 1};
      map.origin = {map.origin.x - x.origin, map.origin.y - y.origin};
    }
    const auto before_resize = [](Stride stride, int64_t size, int64_t resized) {
      const double factor = static_cast<double>(size) / static_cast<double>(resized);
      return Stride{stride.origin * factor, stride.step * factor};
    };
    x = before_resize(x, source.width, placement.resized.width);
    y = before_resize(y, source.height, placement.resized.height);
    filter = ChooseFilter(options.inter_method, x, y, draws);
    return space.resampler.Plan(source, upright.size, x, y, filter, mirrors && map.keeps_axes());
  };
  DecodePart(file, {target.channels, choose, is_known_sound}, space.decoded);
  space.resampler.Run(space.decoded, options.fill_value, upright);
  if (map.keeps_axes()) return;
  if (mirrors) {
    map = {
        map({static_cast<double>(target.size.width), 0}), {-map.right.x, -map.right.y}, map.down};
  }
  Warp(upright, map, filter, target);
}

template <typename T, typename Mean>
[[gnu::noinline]] void NormalizePlane(const uint8_t* __restrict samples, int64_t count, Mean mean,
                                      float factor, float offset, T* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<T, uint8_t>) {
      out[i] = samples[i];
    } else if constexpr (std::is_same_v<T, int8_t>) {
      out[i] = static_cast<T>(std::clamp(samples[i] - std::round(mean(i)), -128.F, 127.F));
    } else {
      out[i] = static_cast<T>((samples[i] - mean(i)) * factor + offset);
    }
  }
}

}  // namespace

Augmenter::Augmenter(const AugmentOptions& options, const Shape& shape, DType dtype,
                     std::vector<float> mean_image)
    : options_(options), dtype_(dtype) {
  PLAIT_CHECK(shape.rank() == 3 && (shape[0] == 1 || shape[0] == 3) && shape[1] > 0 && shape[2] > 0,
              "data_shape must be (channels, height, width), with 1 or 3 channels, got ", shape);
  PLAIT_CHECK(Contains(kExampleTypes, dtype), "dtype must be ", kExampleTypes, ", got ", dtype);
  channels_ = static_cast<int>(shape[0]);
  size_ = {shape[2], shape[1]};
  RequireFewEnoughPixels(size_);
  PLAIT_CHECK(mean_image.empty() || static_cast<int64_t>(mean_image.size()) == shape.size(),
              "the mean image must have shape ", shape);
  mean_images_[0] = mean_image;
  for (auto row = mean_image.begin(); row != mean_image.end(); row += size_.width) {
    std::reverse(row, row + size_.width);
  }
  mean_images_[1] = std::move(mean_image);
}

void Augmenter::Make(std::string_view file, bool is_known_sound, Draws draws,
                     std::byte* example) const {
  const Planes image = AsPlanes(PerThread<Workspace>().example, size_, channels_);
  const bool mirrors = (draws.Coin() && options_.rand_mirror) || options_.mirror;
  DrawView(options_, file, is_known_sound, mirrors, draws, image);
  JitterColours(options_, image, draws);
  Dispatch<kExampleTypes>(dtype_, [&](auto tag) {
    Normalize(image.bytes, mirrors, draws, reinterpret_cast<PLAIT_TYPE(tag)*>(example));
  });
}

template <typename T>
void Augmenter::Normalize(const uint8_t* samples, bool is_mirrored, Draws& draws,
                          T* example) const {
  const double contrast = 1 + draws.Within(options_.max_random_contrast);
  const double illumination = draws.Within(options_.max_random_illumination);
  const std::vector<float>& mean_image = mean_images_[is_mirrored ? 1 : 0];
  const int64_t count = size_.width * size_.height;
  for (int c = 0; c < channels_; ++c) {
    const double scale = options_.scale / options_.deviation[c];
    const auto subtracting = [&](auto mean) {
      NormalizePlane(samples + c * count, count, mean, static_cast<float>(contrast * scale),
                     static_cast<float>(illumination * scale), example + c * count);
    };
    if (mean_image.empty()) {
      subtracting([mean = static_cast<float>(options_.mean[c])](int64_t) { return mean; });
    } else {
      subtracting([means = mean_image.data() + c * count](int64_t i) { return means[i]; });
    }
  }
}

}  // namespace plait::io
