#pragma once

// Convolution of floats or doubles with the channels last, and its two gradients. Data is
// (batch, ..., groups, channels), the weight (groups, filters, ..., channels), and the output
// (batch, ..., groups, filters).

#include <cstdint>

#include "operator/cpu/epilogue.h"
#include "operator/kernel.h"
#include "operator/window.h"

namespace plait::op {

/// No extent is 0.
struct ConvolutionShape {
  int64_t batch;
  int64_t groups;
  int64_t channels;  ///< In one group.
  int64_t filters;   ///< In one group.
  Window window;

  /// The items in one pixel of the data, and of the output.
  int64_t input_pixel() const { return groups * channels; }
  int64_t output_pixel() const { return groups * filters; }

  /// Whether each output depends on the pixel at its own place alone.
  bool is_pointwise() const {
    return window.taps() == 1 && window.padded() == window.inputs() &&
           window.outputs() == window.inputs();
  }
};

/// The forward pass or the data gradient: it maps one batch of images to another.
template <typename T>
struct ConvolutionPass {
  /// `pack` puts the weight in the form that `run` reads. For the forward pass, that form
  /// depends only on the weight's shape and the instruction set.
  int64_t (*packed_size)(const ConvolutionShape&);
  void (*pack)(const ConvolutionShape&, const T* weight, T* packed);
  /// The epilogue has a row for each pixel of `to`.
  void (*run)(const KernelCall&, const ConvolutionShape&, const T* from, T* packed,
              const Epilogue<T>&, T* to);
};

/// One way to compute a convolution. Each function overwrites its last argument and no other, on
/// all free threads, with scratch memory from the call.
template <typename T>
struct ConvolutionAlgorithm {
  ConvolutionPass<T> forward;
  ConvolutionPass<T> data_grad;
  void (*weight_grad)(const KernelCall&, const ConvolutionShape&, const T* dy, const T* x, T* dw);
};

/// Whether a weight is packed for each run, or once for many.
enum class Packing { kEachTime, kOnce };

/// For each of the three, the algorithm below that should take the least time on this shape, if
/// the weight is packed for each run.
template <typename T>
ConvolutionAlgorithm<T> FastestConvolution(const ConvolutionShape& shape);

/// The side of the tiles with which Winograd's algorithm is the fastest on this shape, or 0 if
/// another is. Of the choice of a forward pass, only this depends on the size of the data.
int FastestTileSide(const ConvolutionShape& shape, Packing packing);
/// The algorithm that such a side stands for.
template <typename T>
ConvolutionAlgorithm<T> ConvolutionWithTiles(const ConvolutionShape& shape, int side);

/// Serves every shape.
template <typename T>
ConvolutionAlgorithm<T> DirectConvolution();

/// Serves 1 x 1 kernels with no stride or padding, whose data gradient is one plain product too.
template <typename T>
ConvolutionAlgorithm<T> PointwiseConvolution();

/// Serves every shape, and suits groups of few channels and filters, with vectors across the
/// groups.
template <typename T>
ConvolutionAlgorithm<T> DepthwiseConvolution();

/// Serves 3 x 3 kernels with one group and no dilation, in fewer multiplications. Its tiles of
/// outputs have a `side` of 2 or 4 at a stride of 1. At a stride of 2 they have 3, and the
/// gradients are the direct ones.
template <typename T>
ConvolutionAlgorithm<T> WinogradConvolution(int side);

}  // namespace plait::op
