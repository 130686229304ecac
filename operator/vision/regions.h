#pragma once

// What the operators that pool regions of interest share.

#include "operator/vision/rules.h"
#include "operator/vision/sampling.h"

namespace plait::op::vision {

constexpr auto kFeaturesDoc = "Feature maps, of shape (batch, channels, height, width).";
constexpr auto kRegionsDoc =
    "Of shape (regions, 5): an index into the batch, then left, top, right and bottom. A region "
    "whose index is outside the batch gives zeros.";
constexpr auto kScaleDoc = "Multiplies a region's coordinates to give those of the data.";
constexpr auto kBinsDoc = "The rows and columns of bins.";

/// The most samples that an attribute may ask for along the side of a bin.
constexpr int kMostSamples = 64;

inline void CheckRegions(const Shape& data, const Shape& rois) {
  CheckImages("data", data);
  CheckFits("rois", rois, {kAny, 5}, "regions, an index and four coordinates");
}

/// The images that regions choose from.
struct Batch {
  explicit Batch(const Shape& data)
      : plane(Plane::Of(data)), count(data[0]), step(data.Product(1, 4)) {}

  /// Where the image that a region names starts in the data, or -1 if there is none.
  template <typename T>
  PLAIT_HOST_DEVICE int64_t Find(T index) const {
    return index > -1 && Convert<int64_t>(index) < count ? Convert<int64_t>(index) * step : -1;
  }

  Plane plane;
  int64_t count;
  int64_t step;
};

/// The pixels from `begin` to just before `end`, along one axis.
struct Pixels {
  /// Those that lie in the image, of all from `from` to `to`, which are whole numbers or NaN.
  template <typename T>
  PLAIT_HOST_DEVICE static Pixels Between(T from, T to, int64_t extent) {
    const int64_t begin = Min(Max<int64_t>(Convert<int64_t>(from), 0), extent);
    return {begin, Min(Max(Convert<int64_t>(to), begin), extent)};
  }

  int64_t begin;
  int64_t end;
};

/// A rectangle of whole pixels in one plane of the data.
struct Bin {
  PLAIT_HOST_DEVICE int64_t area() const {
    return start < 0 ? 0 : (rows.end - rows.begin) * (columns.end - columns.begin);
  }

  /// Calls `visit(offset)` for each pixel, by rows.
  template <typename Visit>
  PLAIT_HOST_DEVICE void ForEachPixel(Plane plane, Visit visit) const {
    if (area() == 0) return;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      for (int64_t x = columns.begin; x < columns.end; ++x) visit(start + y * plane.width + x);
    }
  }

  /// Where the plane starts, or -1 if there is none.
  int64_t start;
  Pixels rows;
  Pixels columns;
};

}  // namespace plait::op::vision
