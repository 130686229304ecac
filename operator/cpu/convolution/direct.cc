// The products whose vectors run along the filters or the channels. They are full at any stride,
// at the price of transposing to and from planes.

#include "operator/cpu/accumulate.h"
#include "operator/cpu/convolution/patches.h"
#include "operator/cpu/convolution/slices.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

namespace plait::op {
namespace {

// A tile of the output. The positions are a multiple of every height of the micro-kernel.
constexpr int64_t kTilePositions = 192;
constexpr int64_t kTileFilters = 2 * kPanelMultiple;

// (positions x taps) times (taps x filters), transposed into planes a tile at a time.
template <typename T>
void Forward(const KernelCall& call, const ConvolutionShape& s, const T* x, const T* weight,
             const T* bias, T* y) {
  const Patches<T> patches(call, s, x);
  const int64_t depth = s.channels * s.window.taps();
  const std::vector<Block> blocks = Blocks(s.groups, s.filters, kTileFilters);
  const auto num_blocks = static_cast<int64_t>(blocks.size());
  const int64_t block_size = Panels<T>::Size(depth, blocks[0].count);
  const Rows<T> packed{call.Scratch<T>(num_blocks * block_size), block_size};
  const auto panels = [&](int64_t i) { return Panels<T>{packed[i], depth, blocks[i].count}; };
  const auto first_filter = [&](int64_t i) {
    return blocks[i].group * s.filters + blocks[i].first;
  };
  ParallelFor(num_blocks, [&](int64_t i) {
    panels(i).PackTransposed({weight + first_filter(i) * depth, depth}, 0, depth);
  });

  const int64_t positions = patches.positions().size();
  ParallelFor(CeilDiv(positions, kTilePositions) * num_blocks, [&](int64_t task) {
    const int64_t i = task % num_blocks;
    const Block& block = blocks[i];
    const int64_t first = task / num_blocks * kTilePositions;
    const int64_t count = std::min(kTilePositions, positions - first);
    int64_t rows[kTilePositions];
    patches.positions().Offsets(first, count, rows);
    T biases[kTileFilters] = {};
    if (bias != nullptr) std::copy_n(bias + first_filter(i), block.count, biases);

    const int64_t width = RoundUp(block.count, Lanes<T>());
    const ThreadScratch<T> memory(count * width);
    const Rows<T> tile{memory.data(), width};
    Multiply<T>({patches.group(block.group), Span<const int64_t>(rows, count), patches.taps()},
                panels(i), tile, Addend<T>::PerColumn(biases));
    ForEachRun(first, first + count, s.window.outputs(),
               [&](int64_t image, int64_t position, int64_t length, int64_t done) {
                 Transpose<T>(tile.From(done, 0), length, block.count,
                              OutputPlanes(s, y, image, block).From(0, position));
               });
  });
}

// (taps x positions) times (positions x filters): the forward product with its tables exchanged.
template <typename T>
void WeightGrad(const KernelCall& call, const ConvolutionShape& s, const T* dy, const T* x, T* dw) {
  constexpr int64_t kTileTaps = 576;
  constexpr int64_t kStep = 256;
  constexpr int64_t kEnoughTasks = 64;
  const Patches<T> patches(call, s, x);
  const int64_t taps = s.channels * s.window.taps();
  const int64_t positions = patches.positions().size();
  const std::vector<Block> blocks = Blocks(s.groups, s.filters, kTileFilters);
  const int64_t tiles_per_block = CeilDiv(taps, kTileTaps);
  const int64_t tiles = static_cast<int64_t>(blocks.size()) * tiles_per_block;
  const int64_t slice = RoundUp(CeilDiv(positions, CeilDiv(kEnoughTasks, tiles)), kStep);

  ParallelFor(tiles, [&](int64_t tile) {
    const Block& block = blocks[tile / tiles_per_block];
    const int64_t first_tap = tile % tiles_per_block * kTileTaps;
    const int64_t height = std::min(kTileTaps, taps - first_tap);
    const auto sum_slice = [&](int64_t index, Rows<T> sums) {
      const ThreadScratch<T> packed(Panels<T>::Size(kStep, block.count));
      const int64_t last = std::min(positions, (index + 1) * slice);
      Addend<T> earlier;
      for (int64_t first = index * slice; first < last; first += kStep) {
        const Panels<T> panels{packed.data(), std::min(kStep, last - first), block.count};
        ForEachRun(first, first + panels.depth, s.window.outputs(),
                   [&](int64_t image, int64_t position, int64_t length, int64_t done) {
                     panels.PackTransposed(OutputPlanes(s, dy, image, block).From(0, position),
                                           done, length);
                   });
        int64_t depths[kStep];
        patches.positions().Offsets(first, panels.depth, depths);
        Multiply<T>({patches.group(block.group), Span(&patches.taps()[first_tap], height),
                     Span<const int64_t>(depths, panels.depth)},
                    panels, sums, earlier);
        earlier = Addend<T>::Matrix(sums);
      }
    };
    const Rows<T> filters{dw + (block.group * s.filters + block.first) * taps, taps};
    SumSlicesTransposed<T>(CeilDiv(positions, slice), height, block.count,
                           filters.From(0, first_tap), sum_slice);
  });
}

// (positions x filters) times (filters x taps) is what each window gives back to its items. With
// the channels last, adding that into a padded image takes whole vectors at any stride.
template <typename T>
void DataGrad(const KernelCall& call, const ConvolutionShape& s, const T* dy, const T* weight,
              T* dx) {
  constexpr int64_t kStep = 48;
  const Window& w = s.window;
  // A thread holds a block's whole image, so large images go in narrow blocks.
  const std::vector<Block> blocks = Blocks(s.groups, s.channels, w.padded() > kGrain ? 8 : 32);
  const auto num_blocks = static_cast<int64_t>(blocks.size());
  const int64_t block_size = Panels<T>::Size(s.filters, w.taps() * blocks[0].count);
  const Rows<T> packed{call.Scratch<T>(num_blocks * block_size), block_size};
  const auto panels = [&](int64_t i) {
    return Panels<T>{packed[i], s.filters, w.taps() * blocks[i].count};
  };
  ParallelFor(num_blocks, [&](int64_t i) {
    const Block& block = blocks[i];
    const ThreadScratch<T> row(w.taps() * block.count);
    for (int64_t filter = 0; filter < s.filters; ++filter) {
      const int64_t channel = (block.group * s.filters + filter) * s.channels + block.first;
      Transpose<T>({weight + channel * w.taps(), w.taps()}, block.count, w.taps(),
                   {row.data(), block.count});
      panels(i).Pack({row.data(), 0}, filter, 1);
    }
  });

  const std::vector<int64_t> rows = Grid{{kStep, 1}}.Offsets();
  const std::vector<int64_t> filters = Grid{{s.filters, w.outputs()}}.Offsets();
  ParallelFor(s.batch * num_blocks, [&](int64_t task) {
    const int64_t image = task / num_blocks;
    const Block& block = blocks[task % num_blocks];
    const Panels<T> weights = panels(task % num_blocks);
    const Grid positions = Positions(w, {1, 0}, block.count);
    const ThreadScratch<int64_t> taps(w.taps());
    Taps(w, {1, 0}, block.count).Offsets(0, w.taps(), taps.data());

    const ThreadScratch<T> sums(w.padded() * block.count);
    std::fill_n(sums.data(), w.padded() * block.count, T(0));
    const int64_t width = RoundUp(weights.columns, Lanes<T>());
    const ThreadScratch<T> memory(kStep * width);
    const Rows<T> shares{memory.data(), width};
    const T* grad = OutputPlanes(s, dy, image, {block.group, 0, s.filters}).data;
    // Undilated, the taps along a line are adjacent and make one run.
    const int64_t run = w.width.dilate == 1 ? w.width.kernel : 1;
    for (int64_t first = 0; first < w.outputs(); first += kStep) {
      const int64_t count = std::min(kStep, w.outputs() - first);
      Multiply<T>({grad + first, Span(rows.data(), count), filters}, weights, shares);
      int64_t windows[kStep];
      positions.Offsets(first, count, windows);
      for (int64_t tap = 0; tap < w.taps(); tap += run) {
        AddRowsAt<T>(shares.From(0, tap * block.count), run * block.count, sums.data() + taps[tap],
                     Span<const int64_t>(windows, count));
      }
    }

    ForEachLine(w, [&](int64_t pixel, int64_t padded_pixel) {
      Transpose<T>({&sums[padded_pixel * block.count], block.count}, w.width.input, block.count,
                   InputPlanes(s, dx, image, block).From(0, pixel));
    });
  });
}

}  // namespace

template <typename T>
ConvolutionAlgorithm<T> DirectConvolution() {
  return {Forward<T>, DataGrad<T>, WeightGrad<T>};
}

template ConvolutionAlgorithm<float> DirectConvolution();
template ConvolutionAlgorithm<double> DirectConvolution();

}  // namespace plait::op
