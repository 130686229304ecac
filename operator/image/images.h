#pragma once

#include <cmath>

#include "base/dtype.h"
#include "base/shape.h"

namespace plait::op {

/// The dtypes in which pixels are computed with, and those that kernels see once halves are
/// widened.
constexpr DTypeSet kPixels = kFloats | SetOf({DType::kUint8});
constexpr DTypeSet kWidePixels = kReals | SetOf({DType::kUint8});

/// The type that arithmetic on elements of type `T` is done in.
template <typename T>
using Level = std::conditional_t<std::is_same_v<T, double>, double, float>;

constexpr auto kImagesDoc = "An image of shape (height, width, channels), or a batch of them.";

/// One image with its channels last, or a batch of them.
struct Images {
  explicit Images(const Shape& shape) : is_batch(shape.rank() == 4) {
    PLAIT_CHECK(shape.rank() == 3 || is_batch,
                "the shape must be (height, width, channels), or that after a batch axis, got ",
                shape);
    count = is_batch ? shape[0] : 1;
    height = shape[shape.rank() - 3];
    width = shape[shape.rank() - 2];
    channels = shape[shape.rank() - 1];
  }

  int64_t pixels() const { return height * width; }

  void CheckColors() const {
    PLAIT_CHECK(channels == 1 || channels == 3, "images must have 1 or 3 channels, got ", channels);
  }

  /// The shape of as many arrays of three axes.
  Shape Each(int64_t first, int64_t second, int64_t third) const {
    return is_batch ? Shape{count, first, second, third} : Shape{first, second, third};
  }

  bool is_batch;
  int64_t count;
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// The nearest value of a byte's range, with any fraction dropped. Floats have no bounds.
template <typename T>
PLAIT_HOST_DEVICE inline Level<T> Saturate(Level<T> x) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    // Clamping an integer takes no branch that the pixels would make hard to predict.
    const int whole = std::abs(x) < 1e9F ? static_cast<int>(x) : x > 0 ? 255 : 0;
    const int above = whole > 0 ? whole : 0;
    x = static_cast<float>(above < 255 ? above : 255);
  }
  return x;
}

/// What to add before `Saturate` so that it rounds.
template <typename T>
constexpr float kRounding = std::is_same_v<T, uint8_t> ? 0.5F : 0;

}  // namespace plait::op
