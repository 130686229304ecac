#pragma once

// Convolution and its two gradients on the CPU, for floats or doubles in either layout.

#include "operator/clamp.h"
#include "operator/cpu/convolution/algorithm.h"

namespace plait::op {

/// An `Epilogue` for arrays of either dtype. An array with no address is left out.
struct EpilogueArrays {
  Tensor bias{};
  /// These two are only for a call with the channels last. The residual is like the result.
  Tensor residual{};
  Clamp<double> clamp{};

  template <typename T>
  Epilogue<T> As() const {
    const int64_t pixel =
        residual.address != nullptr ? residual.shape[residual.shape.rank() - 1] : 0;
    return {bias.data<T>(), {residual.data<T>(), pixel}, T(clamp.low), T(clamp.high)};
  }
};

/// What runs on a weight from `CpuConvolution::Pack`.
template <typename T>
ConvolutionPass<T> PassOnPacked(const ConvolutionShape& shape) {
  return ConvolutionWithTiles<T>(shape, FastestTileSide(shape, Packing::kOnce)).forward;
}

/// The items of the weight that `CpuConvolution::Pack` makes, or more: it serves either dtype.
int64_t PackedWeightSize(const ConvolutionShape& shape, int tile_side);

/// One run of a kernel. Each function overwrites its last argument.
struct CpuConvolution {
  const KernelCall& call;
  ConvolutionShape shape;
  bool channels_last;

  void Forward(const Tensor& x, const Tensor& weight, const EpilogueArrays& epilogue,
               const Tensor& y) const;
  void DataGrad(const Tensor& dy, const Tensor& weight, const EpilogueArrays& epilogue,
                const Tensor& dx) const;
  void WeightGrad(const Tensor& dy, const Tensor& x, const Tensor& dw) const;

  /// `Forward` in two parts, for a weight that serves many runs. It serves every size of data that
  /// has this `FastestTileSide`.
  void Pack(const Tensor& weight, int tile_side, const Tensor& packed) const;
  void ForwardPacked(const Tensor& x, const Tensor& packed, const EpilogueArrays& epilogue,
                     const Tensor& y) const;
};

}  // namespace plait::op
