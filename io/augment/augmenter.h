#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"
#include "io/augment/draws.h"
#include "io/augment/options.h"
#include "io/image/image.h"

namespace plait::io {

/// Turns image files into examples of one shape, with their channels first. Any number of threads
/// may use it at once.
class Augmenter {
 public:
  /// `mean_image` has the example's shape, or is empty to leave the means to the options.
  Augmenter(const AugmentOptions& options, const Shape& shape, DType dtype,
            std::vector<float> mean_image);

  Shape BatchShape(int64_t count) const { return {count, channels_, size_.height, size_.width}; }
  DType dtype() const { return dtype_; }

  /// `is_known_sound` says that the file has been through here before, which saves some decoding.
  void Make(std::string_view file, bool is_known_sound, Draws draws, std::byte* example) const;

 private:
  template <typename T>
  void Normalize(const uint8_t* samples, bool is_mirrored, Draws& draws, T* example) const;

  const AugmentOptions options_;
  const DType dtype_;
  int channels_;
  Size size_;
  /// As given, and mirrored.
  std::vector<float> mean_images_[2];
};

}  // namespace plait::io
