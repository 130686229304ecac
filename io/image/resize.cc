#include "io/image/resize.h"

#include <cstring>
#include <vector>

#include "base/error.h"
#include "io/image/resample.h"

namespace plait::io {
namespace {

Stride Across(int64_t source, int64_t target) {
  return {0, static_cast<double>(source) / static_cast<double>(target)};
}

void Interleave(Planes rgb, uint8_t* __restrict pixels) {
  const int64_t count = rgb.pixel_count();
  for (int64_t i = 0; i < count; ++i) {
    for (int c = 0; c < 3; ++c) pixels[3 * i + c] = rgb.bytes[c * count + i];
  }
}

void ResizeNow(const Tensor& from, const Tensor& to, Filter filter) {
  const Size source{from.shape[1], from.shape[0]};
  const Size target{to.shape[1], to.shape[0]};
  const auto channels = static_cast<int>(from.shape[2]);
  // The resampler reads a little past the last pixel, which only an `Image` allows.
  ImagePart part{Image(source.height, source.width, channels)};
  std::memcpy(part.pixels.row(0), from.address, from.nbytes());

  Resampler resampler;
  resampler.Plan(source, target, Across(source.width, target.width),
                 Across(source.height, target.height), filter, /*mirrors=*/false);
  if (channels == 1) return resampler.Run(part, 0, {to.data<uint8_t>(), target, channels});
  std::vector<uint8_t> memory(to.nbytes());
  const Planes planes{memory.data(), target, channels};
  resampler.Run(part, 0, planes);
  Interleave(planes, to.data<uint8_t>());
}

}  // namespace

NDArray Resize(const NDArray& image, Size size, Filter filter) {
  const Shape& shape = image.shape();
  PLAIT_CHECK(image.dtype() == DType::kUint8 && image.device().is_host() && shape.rank() == 3 &&
                  (shape[2] == 1 || shape[2] == 3) && shape.size() > 0,
              "expected a uint8 image on the CPU with 1 or 3 channels, got the shape ", shape);
  PLAIT_CHECK(size.width > 0 && size.height > 0, "cannot resize an image to ", size.width, " by ",
              size.height);
  RequireFewEnoughPixels({shape[1], shape[0]});
  RequireFewEnoughPixels(size);

  NDArray resized =
      NDArray::Empty({size.height, size.width, shape[2]}, DType::kUint8, image.device());
  TaskOptions options;
  options.name = "resize image";
  options.bytes = image.nbytes() + resized.nbytes();
  Engine::Default().Push([=] { ResizeNow(image.tensor(), resized.tensor(), filter); },
                         {image.var()}, {resized.var()}, options);
  return resized;
}

}  // namespace plait::io
