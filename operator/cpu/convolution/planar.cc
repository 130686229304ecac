// The products whose vectors run along the positions. Nothing is transposed and the weights are
// read where they lie, which suits shallow products and those with few filters or channels.

#include "operator/cpu/accumulate.h"
#include "operator/cpu/convolution/patches.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"

namespace plait::op {
namespace {

constexpr int64_t kMostPositions = 1024;

/// How many positions of one image make a tile, when each takes `items` of scratch memory.
int64_t TilePositions(const Window& w, int64_t items) {
  const int64_t most = std::clamp(kGrain / items, 2 * kPanelMultiple, kMostPositions);
  return RoundUp(CeilDiv(w.outputs(), CeilDiv(w.outputs(), most)), kPanelMultiple);
}

// (filters x taps) times (taps x positions), straight into the output.
template <typename T>
void Forward(const KernelCall& call, const ConvolutionShape& s, const T* x, const T* weight,
             const T* bias, T* y) {
  constexpr int64_t kTileFilters = 288;
  const Patches<T> patches(call, s, x);
  const int64_t depth = s.channels * s.window.taps();
  const int64_t outputs = s.window.outputs();
  const std::vector<Block> blocks = Blocks(s.groups, s.filters, kTileFilters);
  const std::vector<int64_t> rows = Grid{{blocks[0].count, depth}}.Offsets();
  const std::vector<int64_t> depths = Grid{{depth, 1}}.Offsets();
  const int64_t step = TilePositions(s.window, depth);
  const int64_t steps = CeilDiv(outputs, step);
  const auto num_blocks = static_cast<int64_t>(blocks.size());

  ParallelFor(s.batch * num_blocks * steps, [&](int64_t task) {
    const int64_t image = task / steps / num_blocks;
    const Block& block = blocks[task / steps % num_blocks];
    const int64_t first = task % steps * step;
    const int64_t count = std::min(step, outputs - first);
    int64_t windows[kMostPositions];
    patches.positions().Offsets(image * outputs + first, count, windows);
    const ThreadScratch<T> packed(Panels<T>::Size(depth, count));
    const Panels<T> panels{packed.data(), depth, count};
    panels.PackTransposed(
        {patches.group(block.group), Span<const int64_t>(windows, count), patches.taps()});

    const int64_t filter = block.group * s.filters + block.first;
    const Indexed<T> filters{weight + filter * depth, Span(rows.data(), block.count), depths};
    MultiplyExactly<T>(filters, panels, OutputPlanes(s, y, image, block).From(0, first),
                       bias != nullptr ? Addend<T>::PerRow(bias + filter) : Addend<T>());
  });
}

// (taps x filters) times (filters x positions) is what each window gives back to its items.
template <typename T>
void DataGrad(const KernelCall&, const ConvolutionShape& s, const T* dy, const T* weight, T* dx) {
  constexpr int64_t kTileTaps = 144;
  const Window& w = s.window;
  const std::vector<Block> blocks = Blocks(s.groups, s.channels, CeilDiv(kTileTaps, w.taps()));
  const std::vector<int64_t> taps = Taps(w, {blocks[0].count, w.padded()}).Offsets();
  const std::vector<int64_t> rows = Grid{{blocks[0].count * w.taps(), 1}}.Offsets();
  const std::vector<int64_t> filters = Grid{{s.filters, s.channels * w.taps()}}.Offsets();
  const std::vector<int64_t> positions = Positions(w, {1, 0}).Offsets();
  const int64_t step = TilePositions(w, s.filters + blocks[0].count * w.taps());
  const auto num_blocks = static_cast<int64_t>(blocks.size());
  const bool has_padding = w.padded() != w.inputs();

  ParallelFor(s.batch * num_blocks, [&](int64_t task) {
    const int64_t image = task / num_blocks;
    const Block& block = blocks[task % num_blocks];
    const int64_t height = block.count * w.taps();
    const Indexed<T> weights{
        weight + (block.group * s.filters * s.channels + block.first) * w.taps(),
        Span(rows.data(), height), filters};
    const Rows<const T> grad = OutputPlanes(s, dy, image, {block.group, 0, s.filters});
    const Rows<T> planes = InputPlanes(s, dx, image, block);

    const ThreadScratch<T> padded(has_padding ? block.count * w.padded() : 0);
    const Rows<T> sums = has_padding ? Rows<T>{padded.data(), w.padded()} : planes;
    std::fill(sums[0], sums[block.count], T(0));
    const ThreadScratch<T> packed(Panels<T>::Size(s.filters, step));
    const ThreadScratch<T> shares(height * step);
    for (int64_t first = 0; first < w.outputs(); first += step) {
      const Panels<T> panels{packed.data(), s.filters, std::min(step, w.outputs() - first)};
      panels.Pack(grad.From(0, first), 0, s.filters);
      Multiply<T>(weights, panels, {shares.data(), step});
      AddItemsAt<T>({shares.data(), step}, sums.data, Span(taps.data(), height),
                    Span(&positions[first], panels.columns));
    }
    for (int64_t i = 0; has_padding && i < block.count; ++i) {
      ForEachLine(w, [&](int64_t pixel, int64_t padded_pixel) {
        std::copy_n(sums[i] + padded_pixel, w.width.input, planes[i] + pixel);
      });
    }
  });
}

}  // namespace

template <typename T>
ConvolutionAlgorithm<T> PlanarConvolution() {
  return {Forward<T>, DataGrad<T>, nullptr};
}

template ConvolutionAlgorithm<float> PlanarConvolution();
template ConvolutionAlgorithm<double> PlanarConvolution();

}  // namespace plait::op
