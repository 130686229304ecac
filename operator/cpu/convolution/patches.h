#pragma once

// Convolution as a matrix product that is never written out. In a padded image, the item that
// output position p sees at (channel, tap) k lies at `positions[p] + taps[k]`, whatever the rank,
// stride and dilation.

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "operator/cpu/convolution/algorithm.h"
#include "operator/cpu/grid.h"
#include "operator/cpu/rows.h"

namespace plait::op {

/// The windows' first items, in padded images whose pixels are `pixel` items apart.
inline Grid Positions(const Window& w, Grid::Axis images, int64_t pixel = 1) {
  const int64_t line = w.width.padded() * pixel;
  return {images,
          {w.depth.output, w.depth.stride * w.height.padded() * line},
          {w.height.output, w.height.stride * line},
          {w.width.output, w.width.stride * pixel}};
}

/// A window's items, from its first.
inline Grid Taps(const Window& w, Grid::Axis channels, int64_t pixel = 1) {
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

inline std::vector<Block> Blocks(int64_t groups, int64_t extent, int64_t most) {
  std::vector<Block> blocks;
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < extent; first += most) {
      blocks.push_back({group, first, std::min(most, extent - first)});
    }
  }
  return blocks;
}

/// A block's planes of the data, or of its gradient, in one image.
template <typename T>
Rows<T> InputPlanes(const ConvolutionShape& s, T* x, int64_t image, const Block& block) {
  const Rows<T> planes{x, s.window.inputs()};
  return planes.From((image * s.groups + block.group) * s.channels + block.first, 0);
}

/// A block's planes of the output, or of its gradient, in one image.
template <typename T>
Rows<T> OutputPlanes(const ConvolutionShape& s, T* y, int64_t image, const Block& block) {
  const Rows<T> planes{y, s.window.outputs()};
  return planes.From((image * s.groups + block.group) * s.filters + block.first, 0);
}

}  // namespace plait::op
