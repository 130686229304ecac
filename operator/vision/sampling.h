#pragma once

// Reading images between their pixels, for dual sources.
//
// Samplers, pooled regions and deformable windows all make each result a weighted sum of the pixels
// of one channel. An operator says which pixels and what weights; `Gather` computes the sums, and
// `Spread` is its transpose, which gives the data's gradient.

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/vision/unroll.h"

namespace plait::op::vision {

/// The size of one channel of one image, in pixels.
struct Plane {
  static Plane Of(const Shape& images) { return {images[2], images[3]}; }

  PLAIT_HOST_DEVICE int64_t area() const { return height * width; }

  int64_t height;
  int64_t width;
};

template <typename T>
struct Point {
  T y;
  T x;
};

/// A weighted sum of elements of one channel.
template <typename T, int kCount>
struct Terms {
  PLAIT_HOST_DEVICE T Sum(const T* channel) const {
    T sum = weight[0] * channel[offset[0]];
    PLAIT_DUAL_UNROLL
    for (int i = 1; i < kCount; ++i) sum += weight[i] * channel[offset[i]];
    return sum;
  }
  /// The transpose of `Sum`.
  PLAIT_HOST_DEVICE void Spread(T value, T* channel) const {
    PLAIT_DUAL_UNROLL
    for (int i = 0; i < kCount; ++i) AddTo(channel[offset[i]], weight[i] * value);
  }

  int64_t offset[kCount];
  T weight[kCount];
};

/// The two pixels that a coordinate lies between. One outside the line has no weight.
template <typename T>
struct Neighbours {
  /// `at` is at least -1 and less than `extent`, which is positive.
  PLAIT_HOST_DEVICE static Neighbours Of(T at, int64_t extent) {
    if (at < 0) return {{0, 0}, {0, at + 1}, {0, 1}};
    const auto low = static_cast<int64_t>(at);
    const T past = at - T(low);
    if (low >= extent - 1) return {{extent - 1, extent - 1}, {1 - past, 0}, {-1, 0}};
    return {{low, low + 1}, {1 - past, past}, {-1, 1}};
  }

  int64_t pixel[2];
  T weight[2];
  /// The weights' derivatives.
  T slope[2];
};

/// A bilinear reading of a plane that zeros surround. Pixels lie at whole coordinates. Any point is
/// safe: one that is far away or NaN reads nothing.
template <typename T>
struct Sample {
  PLAIT_HOST_DEVICE static Sample Nothing() { return {{-2, -2}}; }

  /// Reads the nearest point that lies among the pixels.
  PLAIT_HOST_DEVICE static Sample Clamped(Plane plane, Point<T> at) {
    const Point<T> last{T(plane.height - 1), T(plane.width - 1)};
    return {{Min(Max(at.y, T(0)), last.y), Min(Max(at.x, T(0)), last.x)},
            {T(at.y >= 0 && at.y < last.y), T(at.x >= 0 && at.x < last.x)}};
  }

  PLAIT_HOST_DEVICE bool Touches(Plane plane) const {
    return at.y >= -1 && at.y < T(plane.height) && at.x >= -1 && at.x < T(plane.width) &&
           plane.area() > 0;
  }

  /// Gives `add` the sample's terms, times `factor`, for the plane that begins at `start`.
  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Plane plane, int64_t start, T factor, Add add) const {
    if (!Touches(plane)) return;
    const auto y = Neighbours<T>::Of(at.y, plane.height), x = Neighbours<T>::Of(at.x, plane.width);
    Terms<T, 4> terms;
    PLAIT_DUAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      terms.offset[i] = start + y.pixel[i / 2] * plane.width + x.pixel[i % 2];
      terms.weight[i] = factor * y.weight[i / 2] * x.weight[i % 2];
    }
    add(terms);
  }

  Point<T> at;
  /// How fast `at` follows the point that was asked for.
  Point<T> rate = {1, 1};
};

/// Whether a coordinate is within `margin` of a line of `extent` pixels.
template <typename T>
PLAIT_HOST_DEVICE bool IsNear(T coordinate, int64_t extent, T margin) {
  return coordinate >= -margin && coordinate <= T(extent - 1) + margin;
}

/// One place in a result, for all the channels of a set.
struct Site {
  int64_t outer;
  int64_t set;
  int64_t inner;
};

/// The most channels that one call of a body handles. They share the work of locating their pixels,
/// but a GPU needs many threads more than it needs that.
#ifdef PLAIT_GPU_SIDE
constexpr int kLanes = 4;
#else
constexpr int kLanes = 32;
#endif

/// Up to `kLanes` channels of one site.
struct Block {
  /// Calls `visit(lane, where its channel starts in the data, where its result is)`.
  template <typename Visit>
  PLAIT_HOST_DEVICE void ForEachLane(Visit visit) const {
    for (int lane = 0; lane < kLanes && lane < size; ++lane) {
      visit(lane, in + lane * in_step, out + lane * out_step);
    }
  }

  Site site;
  int64_t size;
  int64_t in, in_step;
  int64_t out, out_step;
};

/// A result of shape (outer, sets, channels, inner). The channels of a set read the same pixels.
struct Sites {
  /// For a loop over blocks. Two rows read no channel in common.
  LoopBounds blocks() const { return {sets * CeilDiv(channels, kLanes), outer * inner}; }
  /// About how many elements the call for one block touches.
  int64_t block_work() const { return 16 * Min<int64_t>(kLanes, channels); }

  PLAIT_HOST_DEVICE Block BlockAt(int64_t row, int64_t column) const {
    const int64_t per_set = CeilDiv(channels, kLanes), first = row % per_set * kLanes;
    const int64_t which = outer == 1 ? 0 : column / inner;
    const Site site{which, row / per_set, column - which * inner};
    return {
        site, Min<int64_t>(kLanes, channels - first), In(site, first), in_step, Out(site, first),
        inner};
  }
  PLAIT_HOST_DEVICE int64_t In(Site site, int64_t channel) const {
    return (site.set * channels + channel) * in_step;
  }
  PLAIT_HOST_DEVICE int64_t Out(Site site, int64_t channel) const {
    return ((site.outer * sets + site.set) * channels + channel) * inner + site.inner;
  }

  int64_t outer;
  int64_t sets;
  int64_t channels;
  int64_t inner;
  /// The distance in the data from what one channel reads to what the next does.
  int64_t in_step;
};

// A map has `sites`, and a method `AddTerms(site, add)` that calls `add` with `Terms` until it has
// the site's whole sum. Offsets count from `Sites::In`.

template <typename T, typename Map>
void Gather(const KernelCall& k, const Map& map, const Tensor& data, const Tensor& result) {
  if (data.size() == 0) return Fill(k, result, 0);
  const T* x = data.data<T>();
  T* y = result.data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t column) {
    const Block block = map.sites.BlockAt(row, column);
    // Clearing every lane would take longer than the sums of a few channels do.
    T sums[kLanes];
    bool has_terms = false;
    map.AddTerms(block.site, [&](const auto terms) {
      block.ForEachLane([&](int lane, int64_t in, int64_t) {
        T& sum = sums[lane];
        sum = (has_terms ? sum : 0) + terms.Sum(x + in);
      });
      has_terms = true;
    });
    block.ForEachLane([&](int lane, int64_t, int64_t out) { y[out] = has_terms ? sums[lane] : 0; });
  };
  ForEach(k, map.sites.blocks(), body, map.sites.block_work());
}

template <typename T, typename Map>
void Spread(const KernelCall& k, const Map& map, const Tensor& result_grad,
            const Tensor& data_grad) {
  if (data_grad.size() == 0) return;
  Fill(k, data_grad, 0);
  const T* dy = result_grad.data<T>();
  T* dx = data_grad.data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t column) {
    const Block block = map.sites.BlockAt(row, column);
    map.AddTerms(block.site, [&](const auto terms) {
      block.ForEachLane([&](int, int64_t in, int64_t out) { terms.Spread(dy[out], dx + in); });
    });
  };
  Scatter(k, map.sites.blocks(), body, map.sites.block_work());
}

/// How a loss changes with a factor on a sample, and with its point.
template <typename T>
struct SampleGrad {
  T factor = 0;
  Point<T> point = {0, 0};
};

/// For a sample that is a term of each channel of `site`. `data` is moved on to its plane.
template <typename T>
PLAIT_HOST_DEVICE SampleGrad<T> GradOf(const Sample<T>& sample, Plane plane, const Sites& sites,
                                       Site site, const T* data, const T* dy) {
  SampleGrad<T> grad;
  if (!sample.Touches(plane)) return grad;
  const auto y = Neighbours<T>::Of(sample.at.y, plane.height);
  const auto x = Neighbours<T>::Of(sample.at.x, plane.width);
  T sums[4] = {};
  for (int64_t c = 0; c < sites.channels; ++c) {
    const T* channel = data + sites.In(site, c);
    PLAIT_DUAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      sums[i] += dy[sites.Out(site, c)] * channel[y.pixel[i / 2] * plane.width + x.pixel[i % 2]];
    }
  }
  PLAIT_DUAL_UNROLL
  for (int i = 0; i < 4; ++i) {
    grad.factor += sums[i] * y.weight[i / 2] * x.weight[i % 2];
    grad.point.y += sums[i] * y.slope[i / 2] * x.weight[i % 2] * sample.rate.y;
    grad.point.x += sums[i] * y.weight[i / 2] * x.slope[i % 2] * sample.rate.x;
  }
  return grad;
}

}  // namespace plait::op::vision
