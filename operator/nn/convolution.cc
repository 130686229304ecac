#include "operator/cpu/convolution/convolution.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/strided.h"
#include "operator/elementwise/formula.h"
#include "operator/nn/convolution_params.h"
#include "operator/nn/filter_rules.h"
#include "operator/nn/packing.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

using PlainParams = ConvolutionParams<ConvolutionForm::kPlain>;
using FusedParams = ConvolutionParams<ConvolutionForm::kFused>;
using PackingParams = ConvolutionParams<ConvolutionForm::kPacking>;

constexpr Bilinear kNames{"Convolution", "_convolution_data_grad", "_convolution_weight_grad"};

void CheckConvolution(const ConvolutionFields& p) { p.Check(); }

/// For data that is not empty.
CpuConvolution OnCpu(const ConvolutionFields& p, const KernelCall& k, const Tensor& data) {
  return {k, p.ShapeOver(data.shape), p.channels_last()};
}

void FillWithBias(const ConvolutionFields& p, Tensor bias, const Tensor& y) {
  for (int axis = p.channel_axis() + 1; axis < y.shape.rank(); ++axis) bias.shape.push_back(1);
  Copy(Strided(bias).Broadcast(y.shape), y);
}

void ConvolutionCpu(const ConvolutionFields& p, const KernelCall& k) {
  if (k.in[0].size() == 0) {
    return p.no_bias ? Fill(k.out[0], 0) : FillWithBias(p, k.in[2], k.out[0]);
  }
  OnCpu(p, k, k.in[0]).Forward(k.in[0], k.in[1], {p.no_bias ? Tensor() : k.in[2]}, k.out[0]);
}

void DataGradCpu(const ConvolutionFields& p, const KernelCall& k) {
  OnCpu(p, k, k.in[1]).DataGrad(k.in[0], k.in[2], {}, k.out[0]);
}

void WeightGradCpu(const ConvolutionFields& p, const KernelCall& k) {
  if (k.in[1].size() == 0) return Fill(k.out[0], 0);
  OnCpu(p, k, k.in[1]).WeightGrad(k.in[0], k.in[1], k.out[0]);
}

PLAIT_OP(Convolution, PlainParams)
    .Alias("Convolution_v1")
    .Doc(
        "Slides filters over a line, an image or a volume, without flipping them. Along each axis "
        "there are (input + 2 pad - dilate (kernel - 1) - 1) // stride + 1 outputs. With a "
        "channels-last layout, the data, the weight and the output all have their channels last.")
    .Input("data", "Of shape (batch, channels, ...), with one more axis for each item of kernel.")
    .Input("weight", "Of shape (num_filter, channels / num_group, *kernel).")
    .OptionalInput("bias", "Of shape (num_filter,).",
                   [](const ConvolutionFields& p) { return !p.no_bias; })
    .Check(CheckConvolution)
    .DTypes(kFloats)
    .InferShape(InferFiltering<ConvolutionFields>)
    .Gradient(FilteringGrad<kNames, ConvolutionFields>)
    .PrefersChannelsLast(MoveLayoutAttr<PlainParams>)
    .Cpu(ConvolutionCpu);

const auto registered_data_grad =
    kNames.DeclareLhsGrad<PlainParams>().Check(CheckConvolution).Cpu(DataGradCpu);
const auto registered_weight_grad =
    kNames.DeclareRhsGrad<PlainParams>().Check(CheckConvolution).Cpu(WeightGradCpu);

// The forms that passes make.

void CheckFused(const ConvolutionFields& p) {
  CheckConvolution(p);
  PLAIT_CHECK(p.channels_last(), "the layout must have the channels last");
}

/// For data that fits, and is not empty.
Shape PackedShape(const ConvolutionFields& p, const Shape& data) {
  const ConvolutionShape shape = p.ShapeOver(data);
  return {PackedWeightSize(shape, FastestTileSide(shape, Packing::kOnce))};
}

void InferFused(const ConvolutionFields& p, Shapes& s) {
  if (!p.no_bias) s.SetIn(2, {p.num_filter});
  if (p.adds_residual) s.Tie(s.num_inputs() - 1, 0);
  if (!s.in(0).known()) return;
  const Shape& data = s.in(0);
  PLAIT_CHECK(data.size() > 0, "the data must not be empty");
  s.SetOut(0, p.ResultShape(data, Shape::Unknown()));
  s.SetIn(1, p.is_packed ? PackedShape(p, data) : p.WeightShape(data[p.channel_axis()]));
}

EpilogueArrays EpilogueOf(const ConvolutionFields& p, const KernelCall& k, const Tensor& bias) {
  return {bias, p.adds_residual ? k.in[k.in.size() - 1] : Tensor(), p.clamp<double>()};
}

void FusedCpu(const ConvolutionFields& p, const KernelCall& k) {
  const EpilogueArrays epilogue = EpilogueOf(p, k, p.no_bias ? Tensor() : k.in[2]);
  const CpuConvolution convolution = OnCpu(p, k, k.in[0]);
  p.is_packed ? convolution.ForwardPacked(k.in[0], k.in[1], epilogue, k.out[0])
              : convolution.Forward(k.in[0], k.in[1], epilogue, k.out[0]);
}

// Input 2 is the residual if there is no bias. A bias as large as the output is read as one is.
PLAIT_OP(_fused_convolution, FusedParams)
    .Doc("Convolution with the channels last, then a residual added, then relu or clip.")
    .Input("data", "Of shape (batch, ..., channels).")
    .Input("weight", "As Convolution takes it, or from _pack_convolution_weight.")
    .OptionalInput("bias", "Of shape (num_filter,).",
                   [](const FusedParams& p) { return !p.no_bias; })
    .OptionalInput("residual", "Like the output.",
                   [](const FusedParams& p) { return p.adds_residual; })
    .Check(CheckFused)
    .DTypes(kFloats)
    .InferShape(InferFused)
    .InPlace(2)
    .InPlace(3)
    .Cpu(FusedCpu);

PLAIT_OP(_fused_convolution_data_grad, FusedParams)
    .Doc("_convolution_data_grad with the channels last, then a residual added, then relu or clip.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.", Port::kShapeOnly)
    .Input("weight", "The weight.")
    .OptionalInput("residual", "Like the data.",
                   [](const FusedParams& p) { return p.adds_residual; })
    .Check(CheckFused)
    .DTypes(kFloats)
    .InferShape([](const FusedParams& p, Shapes& s) {
      s.Tie(1, 0);
      if (p.adds_residual) s.Tie(3, 0);
      if (s.in(1).known() && s.in(2).known()) s.SetIn(0, p.ResultShape(s.in(1), s.in(2)));
    })
    .InPlace(3)
    .Cpu([](const FusedParams& p, const KernelCall& k) {
      OnCpu(p, k, k.in[1]).DataGrad(k.in[0], k.in[2], EpilogueOf(p, k, {}), k.out[0]);
    });

/// The convolution of one window by a weight, which is all that packing needs to know.
ConvolutionShape OfOneWindow(const ConvolutionFields& p, const Shape& given) {
  const Shape weight = p.channels_last() ? ChannelsFirstShape(given) : given;
  const Window window = WindowAttrs{p.kernel, {}, {}, {}}.Over(weight);
  return {1, p.num_group, weight[1], p.num_filter / p.num_group, window};
}

Shape PackedShapeOf(const ConvolutionFields& p, const Shape& weight) {
  PLAIT_CHECK(weight.size() > 0 && weight == p.WeightShape(weight[p.channel_axis()] * p.num_group),
              "the weight is empty, or does not have the kernel's shape");
  const ConvolutionShape shape = OfOneWindow(p, weight);
  const Window& w = shape.window;
  const bool has_tiles =
      p.num_group == 1 && w.taps() == 9 && w.height.kernel == 3 && w.width.kernel == 3;
  PLAIT_CHECK(p.tile_side == 0 || (has_tiles && p.tile_side >= 2 && p.tile_side <= 4),
              "this weight cannot have a tile_side of ", p.tile_side);
  return {PackedWeightSize(shape, p.tile_side)};
}

void InferPacking(const ConvolutionFields& p, Shapes& s) {
  if (!s.in(0).known()) return;
  const Shape& weight = s.in(0);
  PLAIT_CHECK(weight.rank() == static_cast<int>(p.kernel.size()) + 2,
              "the weight must have two more axes than the kernel");
  const Shape channels_last = p.channels_last() ? weight : ChannelsLastShape(weight);
  s.SetOut(0, p.is_packed ? PackedShapeOf(p, weight) : channels_last);
  if (p.is_scaled) s.SetIn(1, {weight[0]});
}

void PackingKernel(const ConvolutionFields& p, const KernelCall& k) {
  static const Formula& multiplication = Formula::Named("Multiplication");
  Tensor weight = k.in[0];
  if (p.is_scaled) {
    Tensor scale = k.in[1];
    while (scale.shape.rank() < weight.shape.rank()) scale.shape.push_back(1);
    weight = k.Scratch(weight.shape, weight.dtype);
    multiplication.Map(k, k.in[0], scale, weight);
  }
  if (p.is_packed) {
    PLAIT_CHECK(k.stream == nullptr, "is_packed is for the CPU alone");
    // The form has gaps, which would otherwise show what the memory held before.
    Fill(k, k.out[0], 0);
    const CpuConvolution convolution{k, OfOneWindow(p, weight.shape), p.channels_last()};
    return convolution.Pack(weight, p.tile_side, k.out[0]);
  }
  const Shape axes = AxisNumbers(weight.shape.rank());
  Copy(k, Strided(weight).Permute((p.channels_last() ? axes : ChannelsLastShape(axes)).extents()),
       k.out[0]);
}

PLAIT_OP(_pack_convolution_weight, PackingParams)
    .Doc(
        "Scales each filter of a weight, and moves its channels last. With is_packed, it goes on "
        "to the form that the CPU's kernel reads, which depends on the instruction set.")
    .Input("weight", "As Convolution takes it.")
    .OptionalInput("scale", "Of shape (num_filter,).",
                   [](const PackingParams& p) { return p.is_scaled; })
    .Check(CheckConvolution)
    .DTypes(kFloats)
    .InferShape(InferPacking)
    .Portable(PackingKernel);

}  // namespace

int PackedTileSide(const Attrs& attrs, const Shape& data) {
  FusedParams p;
  p.InitAllowUnknown(attrs);
  return FastestTileSide(p.ShapeOver(data), Packing::kOnce);
}

}  // namespace plait::op
