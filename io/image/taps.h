#pragma once

#include <cstdint>
#include <vector>

namespace plait::io {

/// The values are OpenCV's codes, and the kernels are its own too. Only `kArea` widens as an image
/// shrinks.
enum class Filter { kNearest, kLinear, kCubic, kArea, kLanczos };

/// Along one axis, target pixel i stands for the source from `origin + i * step` to one step on.
/// Source pixel j lies from j to j + 1.
struct Stride {
  double origin;
  double step;
};

/// The weighted source pixels that make each target pixel, along one axis.
struct Taps {
  static constexpr int kWeightBits = 14;
  /// The arrays run on to a multiple of this, so that vectors need no tail.
  static constexpr int64_t kPadding = 16;

  /// Fills this in, reusing its memory. `reverses` has the target run the other way.
  void Plan(Filter filter, Stride stride, int64_t source_size, int64_t target_size, bool reverses);

  /// The target pixels whose centres lie in the source. The arrays describe only these.
  int64_t first = 0;
  int64_t count = 0;
  /// The source pixels that they use: at least one.
  int64_t source_first = 0;
  int64_t source_count = 0;
  /// Each takes this many consecutive pixels, from its start, which counts from `source_first`.
  int64_t width = 0;
  std::vector<int32_t> starts;
  /// By tap, and then like `starts`. A pixel's weights sum to exactly 2^kWeightBits.
  std::vector<int16_t> weights;
};

}  // namespace plait::io
