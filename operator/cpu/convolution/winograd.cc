// A 4 x 4 tile of outputs takes 144 multiplications for each channel and filter. In Winograd's
// basis it takes one at each of 36 points, so convolution becomes 36 matrix products. A 2 x 2 tile
// takes 16 for 36: it saves less, but its transformed weights are under half the size. At a
// stride of 2, a 3 x 3 tile takes 49 for 81.

#include <vector>

#include "base/parallel.h"
#include "base/thread_pool.h"
#include "operator/cpu/convolution/algorithm.h"
#include "operator/cpu/convolution/slices.h"
#include "operator/cpu/convolution/winograd_transforms.h"
#include "operator/cpu/cuts.h"
#include "operator/cpu/grid.h"
#include "operator/cpu/prefetcher.h"
#include "operator/cpu/transpose.h"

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

/// Transformed kernels: for each block of output channels and each point, inputs x outputs.
template <typename T>
struct Kernels {
  static constexpr int64_t kBlock = kPanelMultiple;

  static int64_t Size(TileForm form, int64_t inputs, int64_t outputs) {
    return CeilDiv(outputs, kBlock) * PointMatrices<T>::Size(form.points(), inputs, kBlock);
  }
  PointMatrices<T> Block(int64_t first) const {
    return {data + Size(form, inputs, first), form.points(), inputs,
            std::min(kBlock, outputs - first), PointLayout::kPacked};
  }

  T* data;
  TileForm form;
  int64_t inputs;
  int64_t outputs;
};

/// Matrices in the calling thread's scratch memory.
template <typename T>
struct ScratchMatrices : ThreadScratch<T> {
  ScratchMatrices(int64_t side, int64_t rows, int64_t columns, PointLayout layout)
      : ThreadScratch<T>(PointMatrices<T>::Size(side, rows, columns)),
        view(this->data(), side, rows, columns, layout) {}

  const PointMatrices<T> view;
};

/// Lists the pixels under some tiles, as if those had this `side` and lay `down` lines lower.
template <typename T>
void Announce(const Images<T>& images, const Tiles& tiles, int64_t side, int64_t down,
              Prefetcher& upcoming) {
  const Rows<T> pixels{images.data, images.pixel};
  ForEachRun(
      tiles.first, tiles.first + tiles.count, tiles.across,
      [&](int64_t row, int64_t column, int64_t count, int64_t) {
        const int64_t top = row % tiles.down * side + down;
        const int64_t left = column * side;
        for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + side, images.height); ++y) {
          const int64_t line = row / tiles.down * images.height + y;
          upcoming.Add(pixels.From(line * images.width + left, 0),
                       std::clamp<int64_t>(images.width - left, 0, count * side), images.channels);
        }
      });
}

template <typename T>
void AnnounceOutputs(const Images<T>& images, const Tiles& tiles, Prefetcher& upcoming) {
  Announce(images, tiles, tiles.form.side, 0, upcoming);
}

/// The lines that the row of tiles above has not read, in images that are padded by `top`.
template <typename T>
void AnnounceInputs(const Images<T>& images, const Tiles& tiles, int64_t top,
                    Prefetcher& upcoming) {
  const int64_t step = tiles.form.side * tiles.form.stride();
  Announce(images, tiles, step, tiles.form.points() - step - top, upcoming);
}

/// At each point, (tiles x input channels) times (input channels x output channels). The points of
/// a stack make one deeper product.
template <typename T>
void MultiplyStacks(const Tiles& tiles, const PointMatrices<T>& data,
                    const PointMatrices<T>& weights, const PointMatrices<T>& sums,
                    Prefetcher& upcoming) {
  const TileForm form = tiles.form;
  const ThreadScratch<int64_t> rows(tiles.count);
  Grid{{tiles.count, data.row_step}}.Offsets(0, tiles.count, rows.data());
  // For each width of a stack. A lower stack takes the first part.
  const ThreadScratch<int64_t> memory(form.stride() * form.stride() * form.stride() * weights.rows);
  const Rows<int64_t> depths{memory.data(), form.stride() * form.stride() * weights.rows};
  for (int64_t across = 1; across <= form.stride(); ++across) {
    const Grid items{
        {form.stride(), data.side * data.point_step}, {across, data.point_step}, {weights.rows, 1}};
    items.Offsets(0, items.size(), depths[across - 1]);
  }
  for (int64_t i = 0; i < sums.side; ++i) {
    for (int64_t j = 0; j < sums.side; ++j) {
      const Stack stack = form.StackAt(i, j);
      const Panels<T> packed = weights.Packed(stack);
      Multiply<T>({data.Plain(stack.first).data, Span<const int64_t>(rows.data(), tiles.count),
                   Span<const int64_t>(depths[stack.across - 1], packed.depth)},
                  packed, sums.Plain(i * sums.side + j), {}, &upcoming);
    }
  }
}

template <typename T>
void Convolve(int64_t batch, const Images<const T>& x, int64_t top, int64_t left,
              const Kernels<T>& kernels, const Epilogue<T>& epilogue, const Images<T>& y) {
  constexpr int64_t kBlock = Kernels<T>::kBlock;
  const TileForm form = kernels.form;
  const Tiles all = Tiles::Covering(form, batch, y);
  // Weights too large for the cache are worth sharing among more tiles.
  const bool large = x.channels * y.channels > 128 * 128;
  const Cuts parts = Cuts::Even(all.count, large ? 36 : 26);
  // Few parts cannot keep the threads busy, so they share the work within each too.
  const bool shares = parts.count < 8;
  // If there is only one, each thread transforms it for itself. That costs less than to hand the
  // points, which are several times the image, from core to core.
  const int64_t blocks = CeilDiv(y.channels, kBlock);
  const int64_t threads = ThreadPool::Shared().size();
  const Cuts copies{blocks, parts.count == 1 ? std::min(blocks, threads) : 1};
  ParallelFor(parts.count * copies.count, [&](int64_t task) {
    const int64_t part = task / copies.count, copy = task % copies.count;
    const Tiles tiles = all.Part(parts.first(part), parts.size(part));
    const ScratchMatrices<T> data(form.points(), tiles.count, x.channels, PointLayout::kPlain);
    WinogradTransforms<T>::ReadInputs(x, top, left, tiles, data.view);

    ParallelFor(copies.size(copy), shares ? 1 : blocks, [&](int64_t i, int64_t last) {
      for (; i < last; ++i) {
        const int64_t first = (copies.first(copy) + i) * kBlock;
        const Images<T> block = y.Channels(first, kBlock);
        const Epilogue<T> ending = epilogue.From(0, first);
        const PointMatrices<T> weights = kernels.Block(first);
        Prefetcher upcoming;
        AnnounceOutputs(block, tiles, upcoming);
        if (const auto [addend, pixel] = ending.addend; addend != nullptr && addend != block.data) {
          AnnounceOutputs<const T>({addend, block.channels, y.height, y.width, pixel}, tiles,
                                   upcoming);
        }
        if (first + kBlock >= y.channels && ShareGoesOn(part, parts.count)) {
          AnnounceInputs(x, all.Part(parts.first(part + 1), parts.size(part + 1)), top, upcoming);
        }
        upcoming.Pace(weights.points() * tiles.count * x.channels * block.channels);

        const ScratchMatrices<T> sums(form.sums(), tiles.count, block.channels,
                                      PointLayout::kPlain);
        MultiplyStacks(tiles, data.view, weights, sums.view, upcoming);
        WinogradTransforms<T>::WriteOutputs(sums.view, tiles, ending, block);
      }
    });
  });
}

template <int kSide, typename T>
int64_t PackedSize(const ConvolutionShape& s) {
  return Kernels<T>::Size({kSide}, s.channels, s.filters);
}

// The vectors run along the filters, so a square of channels and filters is transposed first.
template <int kSide, typename T>
void Pack(const ConvolutionShape& s, const T* weight, T* packed) {
  constexpr int64_t kBlock = Kernels<T>::kBlock;
  const Rows<const T> filters{weight, kTaps * s.channels};
  ParallelFor(s.filters, kBlock, [&](int64_t first, int64_t last) {
    const PointMatrices<T> block = Kernels<T>{packed, {kSide}, s.channels, s.filters}.Block(first);
    const ThreadScratch<T> memory(kBlock * kTaps * kBlock);
    const Rows<T> channels{memory.data(), kTaps * kBlock};
    for (int64_t channel = 0; channel < s.channels; channel += kBlock) {
      const int64_t count = std::min(kBlock, s.channels - channel);
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        Transpose<T>(filters.From(first, tap * s.channels + channel), last - first, count,
                     channels.From(0, tap * kBlock));
      }
      WinogradTransforms<T>::ReadKernels({channels, kBlock, count, last - first}, {kSide},
                                         block.From(channel));
    }
  });
}

template <int kSide, typename T>
void Forward(const KernelCall&, const ConvolutionShape& s, const T* x, T* packed,
             const Epilogue<T>& epilogue, T* y) {
  Convolve<T>(s.batch, Inputs(s, x), s.window.height.pad, s.window.width.pad,
              {packed, {kSide}, s.channels, s.filters}, epilogue, Outputs(s, y));
}

// The gradient of the data is a convolution too, from the filters back to the channels, with each
// kernel turned half round.

template <int kSide, typename T>
int64_t PackedTurnedSize(const ConvolutionShape& s) {
  return Kernels<T>::Size({kSide}, s.filters, s.channels);
}

template <int kSide, typename T>
void PackTurned(const ConvolutionShape& s, const T* weight, T* packed) {
  const Rows<const T> last_taps{weight + (kTaps - 1) * s.channels, kTaps * s.channels};
  ParallelFor(s.channels, Kernels<T>::kBlock, [&](int64_t first, int64_t last) {
    WinogradTransforms<T>::ReadKernels(
        {last_taps.From(0, first), -s.channels, s.filters, last - first}, {kSide},
        Kernels<T>{packed, {kSide}, s.filters, s.channels}.Block(first));
  });
}

template <int kSide, typename T>
void DataGrad(const KernelCall&, const ConvolutionShape& s, const T* dy, T* packed,
              const Epilogue<T>& epilogue, T* dx) {
  Convolve<T>(s.batch, Outputs(s, dy), 2 - s.window.height.pad, 2 - s.window.width.pad,
              {packed, {kSide}, s.filters, s.channels}, epilogue, Inputs(s, dx));
}

// At each point, (filters x tiles) times (tiles x channels). The result has a row of channels for
// each filter and tap.
template <typename T>
void SumOverTiles(const Window& w, const Images<const T>& x, const Images<const T>& dy,
                  const Tiles& all, Rows<T> result) {
  const Cuts parts = Cuts::Even(all.count, 48);
  const int64_t side = all.form.points();
  const ScratchMatrices<T> sums(side, dy.channels, x.channels, PointLayout::kPlain);
  const std::vector<int64_t> rows = Grid{{dy.channels, 1}}.Offsets();
  const std::vector<int64_t> depths =
      Grid{{parts.most(), RoundUp(dy.channels, Lanes<T>())}}.Offsets();
  for (int64_t part = 0; part < parts.count; ++part) {
    const Tiles tiles = all.Part(parts.first(part), parts.size(part));
    const ScratchMatrices<T> data(side, tiles.count, x.channels, PointLayout::kPacked);
    const ScratchMatrices<T> grad(side, tiles.count, dy.channels, PointLayout::kPlain);
    WinogradTransforms<T>::ReadInputs(x, w.height.pad, w.width.pad, tiles, data.view);
    WinogradTransforms<T>::ReadOutputGrads(dy, tiles, grad.view);
    Prefetcher upcoming;
    if (part + 1 < parts.count) {
      const Tiles next = all.Part(parts.first(part + 1), parts.size(part + 1));
      AnnounceInputs(x, next, w.height.pad, upcoming);
      AnnounceOutputs(dy, next, upcoming);
      upcoming.Pace(sums.view.points() * tiles.count * x.channels * dy.channels);
    }
    for (int64_t point = 0; point < sums.view.points(); ++point) {
      const Rows<T> sum = sums.view.Plain(point);
      Multiply<T>({grad.view.Plain(point).data, rows, Span(depths.data(), tiles.count)},
                  data.view.Packed(point), sum, part > 0 ? Epilogue<T>::Adding(sum) : Epilogue<T>(),
                  &upcoming);
    }
  }
  WinogradTransforms<T>::WriteKernelGrads(
      sums.view, {{result.data, kTaps * result.stride}, result.stride, dy.channels, x.channels});
}

template <typename T>
void WeightGrad(const KernelCall&, const ConvolutionShape& s, const T* dy, const T* x, T* dw) {
  // The sums of a block of channels and one of filters should stay near the second-level cache.
  const int64_t channel_step = EvenPart(s.channels, 96), filter_step = EvenPart(s.filters, 96);
  constexpr int64_t kEnoughTasks = 16;
  constexpr int64_t kLeastTiles = 128;
  const Tiles all = Tiles::Covering({4}, s.batch, Outputs(s, dy));
  const int64_t across = CeilDiv(s.channels, channel_step);
  const int64_t blocks = CeilDiv(s.filters, filter_step) * across;
  const int64_t slices = std::min(CeilDiv(kEnoughTasks, blocks), CeilDiv(all.count, kLeastTiles));
  const int64_t slice = CeilDiv(all.count, slices);
  ParallelFor(blocks, [&](int64_t block) {
    const int64_t filter = block / across * filter_step;
    const int64_t channel = block % across * channel_step;
    const Images<const T> data = Inputs(s, x).Channels(channel, channel_step);
    const Images<const T> grad = Outputs(s, dy).Channels(filter, filter_step);
    const Rows<T> taps = Rows<T>{dw, s.channels}.From(filter * kTaps, channel);
    const auto sum_slice = [&](int64_t i, Rows<T> sums) {
      SumOverTiles(s.window, data, grad, all.Part(i * slice, slice), sums);
    };
    const auto store = [&](Rows<const T> total, int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) std::copy_n(total[i], data.channels, taps[first + i]);
    };
    SumSlices<T>(CeilDiv(all.count, slice), grad.channels * kTaps, data.channels, sum_slice, store);
  });
}

template <int kSide, typename T>
ConvolutionAlgorithm<T> WithTilesOf() {
  return {{PackedSize<kSide, T>, Pack<kSide, T>, Forward<kSide, T>},
          {PackedTurnedSize<kSide, T>, PackTurned<kSide, T>, DataGrad<kSide, T>},
          WeightGrad<T>};
}

}  // namespace

template <typename T>
ConvolutionAlgorithm<T> WinogradConvolution(int side) {
  if (side != 3) return side == 4 ? WithTilesOf<4, T>() : WithTilesOf<2, T>();
  ConvolutionAlgorithm<T> strided = DirectConvolution<T>();
  strided.forward = {PackedSize<3, T>, Pack<3, T>, Forward<3, T>};
  return strided;
}

template ConvolutionAlgorithm<float> WinogradConvolution(int);
template ConvolutionAlgorithm<double> WinogradConvolution(int);

}  // namespace plait::op
