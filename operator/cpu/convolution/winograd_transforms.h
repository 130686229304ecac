#pragma once

// The changes of basis of Winograd's F(4 x 4, 3 x 3), at the points 0, 1, -1, 2, -2 and infinity,
// and of F(2 x 2, 3 x 3) and the strided form, which do without 2 and -2. Vectors run along the
// channels. All runs on the calling thread.

#include <cstdint>

#include "operator/cpu/convolution/winograd_tiles.h"
#include "operator/cpu/epilogue.h"

namespace plait::op {

/// 3 x 3 kernels, each with a row of `channels` for each tap.
template <typename T>
struct KernelTaps {
  Rows<T> first_taps;
  int64_t tap_step;
  int64_t count;
  int64_t channels;
};

/// Each function maps a tile, or a kernel, to a row of every point's matrix, or back.
template <typename T>
struct WinogradTransforms {
  /// From the inputs that the tiles see, as if the images were zero-padded by `top` and `left`.
  static void ReadInputs(const Images<const T>& from, int64_t top, int64_t left, const Tiles& tiles,
                         const PointMatrices<T>& to);
  /// To the packed matrices of the stacks.
  static void ReadKernels(const KernelTaps<const T>& from, TileForm form,
                          const PointMatrices<T>& to);
  /// From the stacks' sums. The epilogue has a row for each pixel of the batch.
  static void WriteOutputs(const PointMatrices<T>& from, const Tiles& tiles,
                           const Epilogue<T>& epilogue, const Images<T>& to);

  // For the weight gradient, whose tiles have a side of 4.
  static void ReadOutputGrads(const Images<const T>& from, const Tiles& tiles,
                              const PointMatrices<T>& to);
  static void WriteKernelGrads(const PointMatrices<T>& from, const KernelTaps<T>& to);
};

}  // namespace plait::op
