#pragma once

// Depthwise and pointwise layers do little work for each item, and wait on memory when their
// images are large. A chain of them runs a band of lines at a time, which stays in cache.

#include "operator/cpu/convolution/convolution.h"

namespace plait::op {

/// A layer on images with the channels last.
struct ChainLink {
  ConvolutionShape shape;
  /// From `CpuConvolution::Pack`.
  Tensor packed;
  EpilogueArrays epilogue;
};

/// Whether a layer may be a link: it is depthwise, or pointwise with one group, on flat images.
bool CanChain(const ConvolutionShape& shape);

/// Applies each link to the result of the one before. The bits are those of running them apart.
void RunChain(const KernelCall& call, Span<const ChainLink> links, const Tensor& x,
              const Tensor& y);

}  // namespace plait::op
