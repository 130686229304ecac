#pragma once

// Convolution of floats or doubles, and its two gradients. Data is (batch, groups, channels, ...),
// the weight (groups, filters, channels, ...), and the output (batch, groups, filters, ...).

#include <cstdint>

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
};

/// One way to compute a convolution. Each function overwrites its last argument, on all free
/// threads, with scratch memory from the call. The bias may be null.
template <typename T>
struct ConvolutionAlgorithm {
  void (*forward)(const KernelCall&, const ConvolutionShape&, const T* x, const T* weight,
                  const T* bias, T* y);
  void (*data_grad)(const KernelCall&, const ConvolutionShape&, const T* dy, const T* weight,
                    T* dx);
  void (*weight_grad)(const KernelCall&, const ConvolutionShape&, const T* dy, const T* x, T* dw);
};

/// For each of the three, the algorithm below that should take the least time on this shape.
template <typename T>
ConvolutionAlgorithm<T> FastestConvolution(const ConvolutionShape& shape);

/// Serves every shape, with vectors along the filters or the channels.
template <typename T>
ConvolutionAlgorithm<T> DirectConvolution();

/// Serves every shape, with vectors along the positions. It has no weight gradient.
template <typename T>
ConvolutionAlgorithm<T> PlanarConvolution();

/// Serves 3 x 3 kernels with one group and no stride or dilation, in fewer multiplications.
template <typename T>
ConvolutionAlgorithm<T> WinogradConvolution();

}  // namespace plait::op
