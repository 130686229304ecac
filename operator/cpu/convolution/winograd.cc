// A 4 x 4 tile of outputs takes 144 multiplications for each channel and filter. In Winograd's
// basis it takes one at each of 36 points, so convolution becomes 36 matrix products.

#include <vector>

#include "base/parallel.h"
#include "operator/cpu/convolution/algorithm.h"
#include "operator/cpu/convolution/slices.h"
#include "operator/cpu/convolution/winograd_tiles.h"
#include "operator/cpu/grid.h"

namespace plait::op {
namespace {

constexpr int64_t kTaps = 9;

template <typename T>
Images<T> Inputs(const ConvolutionShape& s, T* x) {
  return {x, s.channels, s.window.height.input, s.window.width.input};
}

template <typename T>
Images<T> Outputs(const ConvolutionShape& s, T* y) {
  return {y, s.filters, s.window.height.output, s.window.width.output};
}

template <typename T>
Tiles TilesOf(int64_t batch, const Images<T>& images) {
  const int64_t down = CeilDiv(images.height, kWinogradTile);
  const int64_t across = CeilDiv(images.width, kWinogradTile);
  return {down, across, 0, batch * down * across};
}

/// The 3 x 3 kernels from each input channel to each output channel.
template <typename T>
struct Kernels {
  const T* data;
  int64_t input_step;
  int64_t output_step;
  bool flipped;

  /// Packs those for `to.columns()` output channels from `first` on.
  void Pack(int64_t first, const PointMatrices<T>& to) const {
    const int64_t width = RoundUp(to.columns(), Lanes<T>());
    const ThreadScratch<T> memory(kTaps * width);
    const Rows<T> taps{memory.data(), width};
    std::fill(taps[0], taps[kTaps], T(0));
    const Cells<const T> cells = flipped ? Cells<const T>{taps[kTaps - 1], -3 * width, -width}
                                         : Cells<const T>{taps[0], 3 * width, width};
    for (int64_t i = 0; i < to.rows(); ++i) {
      Transpose<T>({data + i * input_step + first * output_step, output_step}, to.columns(), kTaps,
                   taps);
      to.TransformIn(WinogradTransform::kWeight, cells, i);
    }
  }
};

// At each point, (tiles x input channels) times (input channels x output channels).
template <typename T>
void Convolve(const KernelCall& call, int64_t batch, const Images<const T>& x, int64_t top,
              int64_t left, const Kernels<T>& kernels, const T* bias, const Images<T>& y) {
  constexpr int64_t kBlock = kPanelMultiple;
  // What is added at the point (1, 1) reaches every output of a tile unchanged.
  constexpr int64_t kBiasPoint = 7;
  const int64_t block_size = PointMatrices<T>::Size(x.channels, kBlock);
  const Rows<T> packed{call.Scratch<T>(CeilDiv(y.channels, kBlock) * block_size), block_size};
  const auto weights = [&](int64_t first) -> PointMatrices<T> {
    return {packed[first / kBlock], x.channels, std::min(kBlock, y.channels - first),
            PointLayout::kPacked};
  };
  ParallelFor(y.channels, kBlock,
              [&](int64_t first, int64_t) { kernels.Pack(first, weights(first)); });

  // Weights too large for the cache are worth sharing among more tiles.
  const bool large = x.channels * y.channels > 128 * 128;
  const int64_t step = large ? 48 : 24;
  const Tiles all = TilesOf(batch, y);
  const std::vector<int64_t> rows = Grid{{step, RoundUp(x.channels, Lanes<T>())}}.Offsets();
  const std::vector<int64_t> depths = Grid{{x.channels, 1}}.Offsets();
  ParallelFor(all.count, step, [&](int64_t first_tile, int64_t) {
    const Tiles tiles = all.Part(first_tile, step);
    const ThreadScratch<T> data_memory(PointMatrices<T>::Size(tiles.count, x.channels));
    const PointMatrices<T> data{data_memory.data(), tiles.count, x.channels, PointLayout::kPlain};
    ReadTiles<T>(WinogradTransform::kData, x, top, left, tiles, data);

    ParallelFor(y.channels, large ? kBlock : y.channels, [&](int64_t first, int64_t last) {
      const ThreadScratch<T> memory(PointMatrices<T>::Size(tiles.count, kBlock));
      for (; first < last; first += kBlock) {
        const PointMatrices<T> block = weights(first);
        const PointMatrices<T> products{memory.data(), tiles.count, block.columns(),
                                        PointLayout::kPlain};
        T biases[kBlock] = {};
        if (bias != nullptr) std::copy_n(bias + first, block.columns(), biases);
        for (int64_t point = 0; point < kWinogradPoints; ++point) {
          Multiply<T>({data.Plain(point).data, Span(rows.data(), tiles.count), depths},
                      block.Packed(point), products.Plain(point),
                      point == kBiasPoint ? Addend<T>::PerColumn(biases) : Addend<T>());
        }
        WriteTiles<T>(products, tiles, y.Channels(first, kBlock));
      }
    });
  });
}

template <typename T>
void Forward(const KernelCall& call, const ConvolutionShape& s, const T* x, const T* weight,
             const T* bias, T* y) {
  Convolve<T>(call, s.batch, Inputs(s, x), s.window.height.pad, s.window.width.pad,
              {weight, kTaps, s.channels * kTaps, /*flipped=*/false}, bias, Outputs(s, y));
}

// The gradient of the data is a convolution too, from the filters back to the channels.
template <typename T>
void DataGrad(const KernelCall& call, const ConvolutionShape& s, const T* dy, const T* weight,
              T* dx) {
  Convolve<T>(call, s.batch, Outputs(s, dy), 2 - s.window.height.pad, 2 - s.window.width.pad,
              {weight, s.channels * kTaps, kTaps, /*flipped=*/true}, nullptr, Inputs(s, dx));
}

// At each point, (channels x tiles) times (tiles x filters). The result has a row of filters for
// each channel and tap.
template <typename T>
void SumOverTiles(const Window& w, const Images<const T>& x, const Images<const T>& dy,
                  const Tiles& all, Rows<T> result) {
  constexpr int64_t kStep = 32;
  const ThreadScratch<T> sum_memory(PointMatrices<T>::Size(x.channels, dy.channels));
  const ThreadScratch<T> data_memory(PointMatrices<T>::Size(kStep, x.channels));
  const ThreadScratch<T> grad_memory(PointMatrices<T>::Size(kStep, dy.channels));
  const PointMatrices<T> sums{sum_memory.data(), x.channels, dy.channels, PointLayout::kPlain};
  const std::vector<int64_t> rows = Grid{{x.channels, 1}}.Offsets();
  const std::vector<int64_t> depths = Grid{{kStep, RoundUp(x.channels, Lanes<T>())}}.Offsets();
  for (int64_t first = 0; first < all.count; first += kStep) {
    const Tiles tiles = all.Part(first, kStep);
    const PointMatrices<T> data{data_memory.data(), tiles.count, x.channels, PointLayout::kPlain};
    const PointMatrices<T> grad{grad_memory.data(), tiles.count, dy.channels, PointLayout::kPacked};
    ReadTiles<T>(WinogradTransform::kData, x, w.height.pad, w.width.pad, tiles, data);
    ReadTiles<T>(WinogradTransform::kOutputGrad, dy, 0, 0, tiles, grad);
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      const Rows<T> sum = sums.Plain(point);
      Multiply<T>({data.Plain(point).data, rows, Span(depths.data(), tiles.count)},
                  grad.Packed(point), sum, first > 0 ? Addend<T>::Matrix(sum) : Addend<T>());
    }
  }
  for (int64_t i = 0; i < x.channels; ++i) {
    sums.TransformOut(WinogradTransform::kWeightGrad, i,
                      {result[i * kTaps], 3 * result.stride, result.stride});
  }
}

template <typename T>
void WeightGrad(const KernelCall&, const ConvolutionShape& s, const T* dy, const T* x, T* dw) {
  constexpr int64_t kBlock = 128;
  constexpr int64_t kEnoughTasks = 32;
  constexpr int64_t kLeastTiles = 128;
  const Tiles all = TilesOf(s.batch, Outputs(s, dy));
  const int64_t across = CeilDiv(s.filters, kBlock);
  const int64_t blocks = CeilDiv(s.channels, kBlock) * across;
  const int64_t slices = std::min(CeilDiv(kEnoughTasks, blocks), CeilDiv(all.count, kLeastTiles));
  const int64_t slice = CeilDiv(all.count, slices);
  ParallelFor(blocks, [&](int64_t block) {
    const int64_t channel = block / across * kBlock;
    const int64_t filter = block % across * kBlock;
    const Images<const T> data = Inputs(s, x).Channels(channel, kBlock);
    const Images<const T> grad = Outputs(s, dy).Channels(filter, kBlock);
    const Rows<T> filters{dw, s.channels * kTaps};
    SumSlicesTransposed<T>(CeilDiv(all.count, slice), data.channels * kTaps, grad.channels,
                           filters.From(filter, channel * kTaps), [&](int64_t i, Rows<T> sums) {
                             SumOverTiles(s.window, data, grad, all.Part(i * slice, slice), sums);
                           });
  });
}

}  // namespace

template <typename T>
ConvolutionAlgorithm<T> WinogradConvolution() {
  return {Forward<T>, DataGrad<T>, WeightGrad<T>};
}

template ConvolutionAlgorithm<float> WinogradConvolution();
template ConvolutionAlgorithm<double> WinogradConvolution();

}  // namespace plait::op
