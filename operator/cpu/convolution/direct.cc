// Convolution as products on the micro-kernel, which reads the windows where they lie.

#include "operator/cpu/accumulate.h"
#include "operator/cpu/convolution/patches.h"
#include "operator/cpu/convolution/slices.h"
#include "operator/cpu/cuts.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

namespace plait::op {
namespace {

// A multiple of the micro-kernel's usual heights.
constexpr int64_t kRowMultiple = 12;

/// A block of the packed weight: for each group, (taps and channels) x filters.
template <typename T>
Panels<T> PackedFilters(const ConvolutionShape& s, T* packed, const Block& block) {
  const int64_t depth = s.window.taps() * s.channels;
  const Panels<T> group{packed + block.group * Panels<T>::Size(depth, s.filters), depth, s.filters};
  return group.Columns(block.first, block.count);
}

template <typename T>
int64_t PackedFiltersSize(const ConvolutionShape& s) {
  return s.groups * Panels<T>::Size(s.window.taps() * s.channels, s.filters);
}

template <typename T>
void PackFilters(const ConvolutionShape& s, const T* weight, T* packed) {
  const Rows<const T> filters{weight, s.window.taps() * s.channels};
  const Blocks blocks{s.groups, s.filters, kPanelMultiple};
  ParallelFor(blocks.size(), [&](int64_t i) {
    PackedFilters(s, packed, blocks[i]).PackTransposed(filters.From(blocks[i].start, 0));
  });
}

/// The forward pass as tasks, each for some positions and a block of filters. They go in the order
/// of the positions, so a thread keeps its pixels from layer to layer: weights are cheap to share,
/// since nobody writes them.
struct ForwardTasks {
  static constexpr int64_t kMostPositions = 102;

  struct Task {
    int64_t first;
    int64_t count;
    Block block;
  };

  explicit ForwardTasks(const ConvolutionShape& s)
      : parts(Cuts::Even(s.batch * s.window.outputs(), kMostPositions)),
        blocks{s.groups, s.filters, EvenPart(s.filters, MostFilters(s, parts.count))},
        block_count(blocks.size()) {
    // Two threads cannot share a few tasks equally if their number is odd.
    if (size() % 2 != 0 && size() < 8 && parts.extent >= 24) parts.count = 2;
  }

  /// Few positions leave the filters to share among the threads.
  static int64_t MostFilters(const ConvolutionShape& s, int64_t parts) {
    if (parts >= 16) return 256;
    return parts * s.filters > 512 ? 64 : 32;
  }

  int64_t size() const { return parts.count * block_count; }
  Task operator[](int64_t i) const {
    const int64_t part = i / block_count;
    return {parts.first(part), parts.size(part), blocks[i % block_count]};
  }

  Cuts parts;
  Blocks blocks;
  int64_t block_count;
};

// (positions x taps) times (taps x filters), straight into the output.
template <typename T>
void Forward(const KernelCall& call, const ConvolutionShape& s, const T* x, T* packed,
             const Epilogue<T>& epilogue, T* y) {
  const Patches<T> patches(call, s, x);
  const ForwardTasks tasks(s);
  const Rows<T> pixels{y, s.output_pixel()};
  const int64_t depth = s.window.taps() * s.channels;
  // A smaller one is likely to be in cache already.
  const bool is_output_large = tasks.parts.extent * pixels.stride > (1 << 20);
  const int64_t grain = GrainFor(tasks.parts.most() * tasks.blocks[0].count * CeilDiv(depth, 16));

  ParallelFor(tasks.size(), grain, [&](int64_t i, int64_t last) {
    for (; i < last; ++i) {
      const auto [first, count, block] = tasks[i];
      Prefetcher upcoming;
      if (i + 1 < last || ShareGoesOn(i / grain, CeilDiv(tasks.size(), grain))) {
        const ForwardTasks::Task next = tasks[i + 1];
        if (next.first != first || next.block.group != block.group) {
          patches.Announce(next.block.group, next.first, next.count, 0, depth, upcoming);
        }
        upcoming.Add(epilogue.From(next.first, next.block.start).addend, next.count,
                     next.block.count);
        if (is_output_large && epilogue.addend.data != y) {
          upcoming.Add(pixels.From(next.first, next.block.start), next.count, next.block.count);
        }
        upcoming.Pace(count * block.count * depth);
      }
      int64_t offsets[ForwardTasks::kMostPositions];
      patches.positions().Offsets(first, count, offsets);
      Multiply<T>({patches.group(block.group), Span<const int64_t>(offsets, count), patches.taps()},
                  PackedFilters(s, packed, block), pixels.From(first, block.start),
                  epilogue.From(first, block.start), &upcoming);
    }
  });
}

/// Sums a tile of the weight gradient over some positions, as (taps x positions) times
/// (positions x filters): the forward product with its tables exchanged.
template <typename T>
void SumOverPositions(const ConvolutionShape& s, const Patches<T>& patches, const Block& block,
                      int64_t first_tap, int64_t taps, const T* dy, int64_t first, int64_t last,
                      Rows<T> sums) {
  // Not a power of two, so that the panels start in different sets of the cache. A thin product
  // makes little use of each copy, so its copies should stay in the first level.
  constexpr int64_t kMostStep = 120;
  const int64_t step = std::min(taps, block.count) <= 32 ? kMostStep / 2 : kMostStep;
  // Wide pixels tend to lie a power of two apart, and would evict one another from the cache. So
  // they are copied to rows of an odd number of cache lines.
  constexpr int64_t kLine = 64 / sizeof(T);
  const bool copies = s.channels >= 32;
  const int64_t width = (CeilDiv(taps, kLine) | 1) * kLine;
  const ThreadScratch<T> copy(copies ? step * width : 0);
  const std::vector<int64_t> copy_rows = Grid{{copies ? taps : 0, 1}}.Offsets();
  const std::vector<int64_t> copy_depths = Grid{{copies ? step : 0, width}}.Offsets();
  const Rows<const T> grads = Rows<const T>{dy, s.output_pixel()}.From(0, block.start);

  const ThreadScratch<T> packed(Panels<T>::Size(step, block.count));
  for (Epilogue<T> earlier; first < last; first += step, earlier = Epilogue<T>::Adding(sums)) {
    const Panels<T> grad{packed.data(), std::min(step, last - first), block.count};
    grad.Pack(grads.From(first, 0));
    int64_t windows[kMostStep];
    patches.positions().Offsets(first, grad.depth, windows);
    Indexed<T> data{patches.group(block.group), Span(&patches.taps()[first_tap], taps),
                    Span<const int64_t>(windows, grad.depth)};
    if (copies) {
      ForEachRun(first_tap, first_tap + taps, s.channels,
                 [&](int64_t, int64_t, int64_t length, int64_t done) {
                   CopyRowsFrom<T>(data.data + data.rows[done], data.depths, length,
                                   {copy.data() + done, width});
                 });
      data = {copy.data(), copy_rows, Span(copy_depths.data(), grad.depth)};
    }

    Prefetcher upcoming;
    if (const int64_t next = std::min(step, last - first - step); next > 0) {
      upcoming.Add(grads.From(first + step, 0), next, block.count);
      patches.Announce(block.group, first + step, next, first_tap, taps, upcoming);
      upcoming.Pace(taps * grad.depth * block.count);
    }
    Multiply<T>(data, grad.InWholeVectors(), sums, earlier, &upcoming);
  }
}

template <typename T>
void WeightGrad(const KernelCall& call, const ConvolutionShape& s, const T* dy, const T* x, T* dw) {
  constexpr int64_t kEnoughTasks = 32;
  constexpr int64_t kLeastPositions = 1024;
  const Patches<T> patches(call, s, x);
  const Rows<T> filters{dw, s.window.taps() * s.channels};
  const int64_t positions = patches.positions().size();
  // Few taps leave room for whole pixels of the gradient, which is then read once and in order.
  const Blocks blocks{s.groups, s.filters, EvenPart(s.filters, filters.stride <= 96 ? 384 : 128)};
  const int64_t step = EvenPart(filters.stride, 288, 2 * kRowMultiple);
  const int64_t steps = CeilDiv(filters.stride, step);
  const int64_t slice = std::max(CeilDiv(positions, CeilDiv(kEnoughTasks, blocks.size() * steps)),
                                 EvenPart(positions, kLeastPositions));

  ParallelFor(blocks.size() * steps, [&](int64_t tile) {
    const Block block = blocks[tile / steps];
    const int64_t first_tap = tile % steps * step;
    const int64_t taps = std::min(step, filters.stride - first_tap);
    const auto sum_slice = [&](int64_t i, Rows<T> sums) {
      SumOverPositions(s, patches, block, first_tap, taps, dy, i * slice,
                       std::min(positions, (i + 1) * slice), sums);
    };
    const auto store = [&](Rows<const T> total, int64_t first, int64_t count) {
      Transpose<T>(total, count, block.count, filters.From(block.start, first_tap + first));
    };
    SumSlices<T>(CeilDiv(positions, slice), taps, block.count, sum_slice, store);
  });
}

/// The weight for the data gradient: for each block of channels, filters x (taps and channels).
template <typename T>
struct ChannelBlocks : Blocks {
  // A thread holds a block's whole image, so large images go in narrow blocks.
  explicit ChannelBlocks(const ConvolutionShape& s)
      : Blocks{s.groups, s.channels, s.window.padded() > kGrain / 8 ? 16 : 32},
        filters(s.filters),
        taps(s.window.taps()) {}

  int64_t block_size() const { return Panels<T>::Size(filters, taps * std::min(step, extent)); }
  Panels<T> Packed(T* packed, int64_t index) const {
    return {packed + index * block_size(), filters, taps * (*this)[index].count};
  }

  int64_t filters;
  int64_t taps;
};

template <typename T>
int64_t PackedChannelsSize(const ConvolutionShape& s) {
  const ChannelBlocks<T> blocks(s);
  return blocks.size() * blocks.block_size();
}

template <typename T>
void PackChannels(const ConvolutionShape& s, const T* weight, T* packed) {
  const ChannelBlocks<T> blocks(s);
  const std::vector<int64_t> taps = Grid{{s.filters * blocks.taps, s.channels}}.Offsets();
  ParallelFor(blocks.size(), [&](int64_t i) {
    const Block block = blocks[i];
    const ThreadScratch<T> rows(s.filters * blocks.taps * block.count);
    const T* group = weight + block.group * s.filters * blocks.taps * s.channels;
    CopyRowsFrom<T>(group + block.first, taps, block.count, {rows.data(), block.count});
    blocks.Packed(packed, i).Pack({rows.data(), blocks.taps * block.count});
  });
}

// (positions x filters) times (filters x taps) is what each window gives back to its items. Adding
// that into a padded image wastes no multiplication on strides or borders, and few channels still
// fill the product's vectors.
template <typename T>
void DataGrad(const KernelCall&, const ConvolutionShape& s, const T* dy, T* packed,
              const Epilogue<T>& epilogue, T* dx) {
  constexpr int64_t kMostPositions = 60;
  const Window& w = s.window;
  const ChannelBlocks<T> blocks(s);
  const int64_t step = EvenPart(w.outputs(), kMostPositions, kRowMultiple);
  const std::vector<int64_t> rows = Grid{{step, s.output_pixel()}}.Offsets();
  const std::vector<int64_t> filters = Grid{{s.filters, 1}}.Offsets();
  // Neighbouring tasks share whichever is larger: the weights, or an image.
  const bool block_by_block = w.taps() * s.channels > w.outputs();
  ParallelFor(blocks.size() * s.batch, [&](int64_t task) {
    const int64_t image = block_by_block ? task % s.batch : task / blocks.size();
    const int64_t index = block_by_block ? task / s.batch : task % blocks.size();
    const Block block = blocks[index];
    const Panels<T> weights = blocks.Packed(packed, index).InWholeVectors();
    const Grid positions = Positions(w, 1, block.count);
    const ThreadScratch<int64_t> taps(w.taps());
    Taps(w, 1, block.count).Offsets(0, w.taps(), taps.data());

    const ThreadScratch<T> sums(w.padded() * block.count);
    std::fill_n(sums.data(), w.padded() * block.count, T(0));
    const ThreadScratch<T> memory(step * weights.columns);
    const Rows<T> shares{memory.data(), weights.columns};
    const Rows<const T> grad =
        Rows<const T>{dy, s.output_pixel()}.From(image * w.outputs(), block.group * s.filters);
    // Undilated, the taps along a line are adjacent and make one run.
    const int64_t run = w.width.dilate == 1 ? w.width.kernel : 1;
    for (int64_t first = 0; first < w.outputs(); first += step) {
      const int64_t count = std::min(step, w.outputs() - first);
      Multiply<T>({grad[first], Span(rows.data(), count), filters}, weights, shares);
      int64_t windows[kMostPositions];
      positions.Offsets(first, count, windows);
      for (int64_t tap = 0; tap < w.taps(); tap += run) {
        AddRowsAt<T>(shares.From(0, tap * block.count), run * block.count, sums.data() + taps[tap],
                     Span<const int64_t>(windows, count));
      }
    }
    Unpad<T>(w, sums.data(), block.count, epilogue.From(image * w.inputs(), block.start),
             Rows<T>{dx, s.input_pixel()}.From(image * w.inputs(), block.start));
  });
}

// With a 1 x 1 kernel, the data gradient is the forward pass from the filters to the channels.

ConvolutionShape Reversed(ConvolutionShape s) {
  std::swap(s.channels, s.filters);
  return s;
}

template <typename T>
int64_t PackedReversedSize(const ConvolutionShape& s) {
  return PackedFiltersSize<T>(Reversed(s));
}

template <typename T>
void PackReversed(const ConvolutionShape& s, const T* weight, T* packed) {
  const Rows<const T> filters{weight, s.channels};
  const Blocks blocks{s.groups, s.channels, 2 * kPanelMultiple};
  ParallelFor(blocks.size(), [&](int64_t i) {
    const Block block = blocks[i];
    PackedFilters(Reversed(s), packed, block)
        .Pack(filters.From(block.group * s.filters, block.first));
  });
}

template <typename T>
void ForwardReversed(const KernelCall& call, const ConvolutionShape& s, const T* dy, T* packed,
                     const Epilogue<T>& epilogue, T* dx) {
  Forward<T>(call, Reversed(s), dy, packed, epilogue, dx);
}

}  // namespace

template <typename T>
ConvolutionAlgorithm<T> DirectConvolution() {
  return {{PackedFiltersSize<T>, PackFilters<T>, Forward<T>},
          {PackedChannelsSize<T>, PackChannels<T>, DataGrad<T>},
          WeightGrad<T>};
}

template <typename T>
ConvolutionAlgorithm<T> PointwiseConvolution() {
  ConvolutionAlgorithm<T> algorithm = DirectConvolution<T>();
  algorithm.data_grad = {PackedReversedSize<T>, PackReversed<T>, ForwardReversed<T>};
  return algorithm;
}

template ConvolutionAlgorithm<float> DirectConvolution();
template ConvolutionAlgorithm<double> DirectConvolution();
template ConvolutionAlgorithm<float> PointwiseConvolution();
template ConvolutionAlgorithm<double> PointwiseConvolution();

}  // namespace plait::op
