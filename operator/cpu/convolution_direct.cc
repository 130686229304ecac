// Convolution as a matrix product that is never written out. In a padded image, the item that
// output position p sees at (channel, tap) k lies at `positions[p] + taps[k]`, whatever the rank,
// stride and dilation.

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "operator/cpu/accumulate.h"
#include "operator/cpu/convolution.h"
#include "operator/cpu/grid.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

namespace plait::op {
namespace {

// A tile of the output. The positions are a multiple of every height of the micro-kernel.
constexpr int64_t kTilePositions = 192;
constexpr int64_t kTileFilters = 2 * kPanelMultiple;

/// The windows' first items, in padded images whose pixels are `pixel` items apart.
Grid Positions(const Window& w, Grid::Axis images, int64_t pixel = 1) {
  const int64_t line = w.width.padded() * pixel;
  return {images,
          {w.depth.output, w.depth.stride * w.height.padded() * line},
          {w.height.output, w.height.stride * line},
          {w.width.output, w.width.stride * pixel}};
}

/// A window's items, from its first.
Grid Taps(const Window& w, Grid::Axis channels, int64_t pixel = 1) {
  const int64_t line = w.width.padded() * pixel;
  return {channels,
          {w.depth.kernel, w.depth.dilate * w.height.padded() * line},
          {w.height.kernel, w.height.dilate * line},
          {w.width.kernel, w.width.dilate * pixel}};
}

/// Calls `body(pixel, padded_pixel)` with the start of each line of the input.
template <typename Body>
void ForEachLine(const Window& w, Body body) {
  for (int64_t z = 0; z < w.depth.input; ++z) {
    for (int64_t y = 0; y < w.height.input; ++y) {
      const int64_t padded_line = (z + w.depth.pad) * w.height.padded() + y + w.height.pad;
      body((z * w.height.input + y) * w.width.input, padded_line * w.width.padded() + w.width.pad);
    }
  }
}

/// The data as a matrix for each group, with a row for each position in each image.
template <typename T>
class Patches {
 public:
  Patches(const KernelCall& call, const ConvolutionShape& s, const T* x)
      : data_(Padded(call, s.window, s.batch * s.groups * s.channels, x)),
        group_size_(s.channels * s.window.padded()),
        positions_(Positions(s.window, {s.batch, s.groups * group_size_})),
        taps_(Taps(s.window, {s.channels, s.window.padded()}).Offsets()) {}

  const T* group(int64_t index) const { return data_ + index * group_size_; }
  const Grid& positions() const { return positions_; }
  const std::vector<int64_t>& taps() const { return taps_; }

 private:
  static const T* Padded(const KernelCall& call, const Window& w, int64_t planes, const T* x) {
    if (w.padded() == w.inputs()) return x;
    const Rows<const T> from{x, w.inputs()};
    const Rows<T> to{call.Scratch<T>(planes * w.padded()), w.padded()};
    ParallelFor(planes, GrainFor(w.padded()), [&](int64_t first, int64_t last) {
      std::fill(to[first], to[last], T(0));
      for (int64_t i = first; i < last; ++i) {
        ForEachLine(w, [&](int64_t pixel, int64_t padded_pixel) {
          std::copy_n(from[i] + pixel, w.width.input, to[i] + padded_pixel);
        });
      }
    });
    return to.data;
  }

  const T* data_;
  int64_t group_size_;
  Grid positions_;
  std::vector<int64_t> taps_;
};

/// Some consecutive filters or channels of one group.
struct Block {
  int64_t group;
  int64_t first;
  int64_t count;
};

std::vector<Block> Blocks(int64_t groups, int64_t extent, int64_t most) {
  std::vector<Block> blocks;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < extent; first += most) {
      blocks.push_back({group, first, std::min(most, extent - first)});
    }
  }
  return blocks;
}

/// A block's planes of the output, or of its gradient, in one image.
template <typename T>
Rows<T> OutputPlanes(const ConvolutionShape& s, T* y, int64_t image, const Block& block) {
  const Rows<T> planes{y, s.window.outputs()};
  return planes.From((image * s.groups + block.group) * s.filters + block.first, 0);
}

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
                panels(i), tile, {biases, 0});
    ForEachRun(first, first + count, s.window.outputs(),
               [&](int64_t image, int64_t position, int64_t length, int64_t done) {
                 Transpose<T>(tile.From(done, 0), length, block.count,
                              OutputPlanes(s, y, image, block).From(0, position));
               });
  });
}

// (taps x positions) times (positions x filters): the forward product with its tables exchanged.
// Where that gives too few tiles to share, the positions are cut into slices to be summed.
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
  const int64_t width = RoundUp(blocks[0].count, Lanes<T>());

  const int64_t slices = CeilDiv(positions, slice);
  const int64_t tile_size = std::min(taps, kTileTaps) * width;
  ParallelFor(tiles, [&](int64_t tile) {
    const Block& block = blocks[tile / tiles_per_block];
    const int64_t first_tap = tile % tiles_per_block * kTileTaps;
    const Span<const int64_t> rows(&patches.taps()[first_tap],
                                   std::min(kTileTaps, taps - first_tap));
    const ThreadScratch<T> memory(slices * tile_size);
    const Rows<T> partials{memory.data(), tile_size};
    ParallelFor(positions, slice, [&](int64_t first, int64_t last) {
      const Rows<T> sums{partials[first / slice], width};
      std::fill_n(sums.data, tile_size, T(0));
      const ThreadScratch<T> packed(Panels<T>::Size(kStep, block.count));
      for (; first < last; first += kStep) {
        const Panels<T> panels{packed.data(), std::min(kStep, last - first), block.count};
        ForEachRun(first, first + panels.depth, s.window.outputs(),
                   [&](int64_t image, int64_t position, int64_t length, int64_t done) {
                     panels.PackTransposed(OutputPlanes(s, dy, image, block).From(0, position),
                                           done, length);
                   });
        int64_t depths[kStep];
        patches.positions().Offsets(first, panels.depth, depths);
        Multiply<T>({patches.group(block.group), rows, Span<const int64_t>(depths, panels.depth)},
                    panels, sums, sums);
      }
    });
    SumIntoFirstRow(partials, slices, tile_size);
    const Rows<T> filters{dw + (block.group * s.filters + block.first) * taps, taps};
    Transpose<T>({partials[0], width}, rows.size(), block.count, filters.From(0, first_tap));
  });
}

// (positions x filters) times (filters x taps) is what each window gives back to its items. With
// the channels last, adding that into a padded image takes whole vectors at any stride.
template <typename T>
void DataGrad(const KernelCall& call, const ConvolutionShape& s, const T* dy, const T* weight,
              T* dx) {
  constexpr int64_t kBlockChannels = 32;
  constexpr int64_t kStep = 48;
  const Window& w = s.window;
  const std::vector<Block> blocks = Blocks(s.groups, s.channels, kBlockChannels);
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

    const int64_t channel = (image * s.groups + block.group) * s.channels + block.first;
    ForEachLine(w, [&](int64_t pixel, int64_t padded_pixel) {
      Transpose<T>({&sums[padded_pixel * block.count], block.count}, w.width.input, block.count,
                   {dx + channel * w.inputs() + pixel, w.inputs()});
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
