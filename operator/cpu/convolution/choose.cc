#include <algorithm>

#include "base/arithmetic.h"
#include "operator/cpu/convolution/algorithm.h"
#include "operator/cpu/convolution/winograd_tiles.h"

namespace plait::op {
namespace {

// Measured costs, in the time of one multiply-add inside the micro-kernel.
constexpr double kMovePixel = 12;       // One channel of one pixel, padded or stored.
constexpr double kTransformPoint = 12;  // One point of one channel's tile, made or taken back.
constexpr double kPackWeight = 20;      // One item of a packed weight, made and written.
constexpr double kFetchWeight = 16;     // The same, read from main memory.

/// Whether vectors fill better across the groups than within one.
bool HasThinGroups(const ConvolutionShape& s) {
  const int64_t pairs = s.channels * s.filters;
  return s.groups > 1 && (pairs == 1 || (pairs <= 32 && s.groups >= 4));
}

bool Suits(const ConvolutionShape& s, TileForm form) {
  const auto fits = [&](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == form.stride() && axis.dilate == 1;
  };
  const Window& w = s.window;
  return s.groups == 1 && w.depth.padded() == 1 && fits(w.height) && fits(w.width);
}

/// The work of a 3 x 3 convolution.
struct Work {
  double products;
  double images;   ///< The cost of moving or transforming them.
  double weights;  ///< The items of the packed weight.

  /// Fetching the weights overlaps the products, though not perfectly.
  double PassCost(Packing packing) const {
    const double fetching = kFetchWeight * weights;
    return std::max(products, fetching) + std::min(products, fetching) / 4 + images +
           (packing == Packing::kEachTime ? kPackWeight * weights : 0);
  }
  /// Its sums never leave the cache.
  double WeightGradCost() const { return products + images + kPackWeight * weights; }
};

Work DirectWork(const ConvolutionShape& s) {
  const auto weights = static_cast<double>(9 * s.channels * s.filters);
  const auto outputs = static_cast<double>(s.batch * s.window.outputs());
  return {outputs * weights, outputs * kMovePixel * static_cast<double>(s.channels + s.filters),
          weights};
}

Work WinogradWork(const ConvolutionShape& s, TileForm form) {
  const Window& w = s.window;
  const auto points = static_cast<double>(form.points() * form.points());
  const auto sums = static_cast<double>(form.sums() * form.sums());
  const auto weights = points * static_cast<double>(s.channels * s.filters);
  const double planes = points * static_cast<double>(RoundUp(s.channels, 8)) +
                        sums * static_cast<double>(RoundUp(s.filters, 8));
  const auto tiles = static_cast<double>(s.batch * CeilDiv(w.height.output, form.side) *
                                         CeilDiv(w.width.output, form.side));
  return {tiles * weights, tiles * planes * kTransformPoint, weights};
}

}  // namespace

int FastestTileSide(const ConvolutionShape& s, Packing packing) {
  int best = 0;
  double least = DirectWork(s).PassCost(packing);
  for (const int side : {4, 3, 2}) {
    if (!Suits(s, {side})) continue;
    if (const double cost = WinogradWork(s, {side}).PassCost(packing); cost < least) {
      best = side;
      least = cost;
    }
  }
  return best;
}

template <typename T>
ConvolutionAlgorithm<T> ConvolutionWithTiles(const ConvolutionShape& s, int side) {
  if (side != 0) return WinogradConvolution<T>(side);
  if (HasThinGroups(s)) return DepthwiseConvolution<T>();
  return s.is_pointwise() ? PointwiseConvolution<T>() : DirectConvolution<T>();
}

template <typename T>
ConvolutionAlgorithm<T> FastestConvolution(const ConvolutionShape& s) {
  ConvolutionAlgorithm<T> best = ConvolutionWithTiles<T>(s, FastestTileSide(s, Packing::kEachTime));
  if (Suits(s, {4})) {
    const bool tiles_win = WinogradWork(s, {4}).WeightGradCost() < DirectWork(s).WeightGradCost();
    best.weight_grad = ConvolutionWithTiles<T>(s, tiles_win ? 4 : 0).weight_grad;
  }
  return best;
}

template ConvolutionAlgorithm<float> ConvolutionWithTiles(const ConvolutionShape&, int);
template ConvolutionAlgorithm<double> ConvolutionWithTiles(const ConvolutionShape&, int);
template ConvolutionAlgorithm<float> FastestConvolution(const ConvolutionShape&);
template ConvolutionAlgorithm<double> FastestConvolution(const ConvolutionShape&);

}  // namespace plait::op
