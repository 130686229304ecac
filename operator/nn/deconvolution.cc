// Deconvolution is the data gradient of a convolution that leads from its output back to its data.
// So it and its gradients run that convolution's three operators, on any device.

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "operator/delegate.h"
#include "operator/nn/filter_params.h"
#include "operator/nn/filter_rules.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

constexpr Bilinear kNames{"Deconvolution", "_deconvolution_data_grad",
                          "_deconvolution_weight_grad"};

int64_t ItemOr(const Ints& items, int index, int64_t otherwise) {
  return items.empty() ? otherwise : items[index];
}

/// One spatial axis of the output.
struct OutputAxis {
  int64_t extent;
  /// What is cut from its start, which is the convolution's padding.
  int64_t pad;
};

struct DeconvolutionParams : dmlc::Parameter<DeconvolutionParams>, FilterFields {
  Ints adj;
  Ints target_shape;
  PLAIT_PARAMS(DeconvolutionParams) {
    const auto field = [&](const char* name, auto& member) -> auto& {
      return this->DECLARE(manager, name, member);
    };
    DeclareWindow(*this, field, "Outputs cut from both ends; none if empty.");
    DMLC_DECLARE_FIELD(adj).set_default({}).describe(
        "Outputs added at the far end, fewer than the stride; none if empty.");
    DMLC_DECLARE_FIELD(target_shape)
        .set_default({})
        .describe("The output's spatial shape. Unless empty or all 0, it decides pad and adj.");
    DeclareFilters(*this, field, /*workspace=*/512, /*no_bias=*/true);
  }

  int spatial_axis(int index) const { return index + (channels_last() ? 1 : 2); }
  bool has_target() const {
    return std::any_of(target_shape.begin(), target_shape.end(), [](auto n) { return n != 0; });
  }

  OutputAxis Along(int index, const Shape& data) const {
    const int axis = spatial_axis(index);
    const int64_t step = ItemOr(stride, index, 1);
    PLAIT_CHECK(data[axis] > 0, "the data must not be empty along axis ", axis);
    PLAIT_CHECK(data[axis] < std::numeric_limits<int64_t>::max() / 4 / step,
                "the output has too many elements along axis ", axis);
    const int64_t covered =
        (data[axis] - 1) * step + (kernel[index] - 1) * ItemOr(dilate, index, 1) + 1;
    if (!has_target()) {
      const int64_t cut = ItemOr(pad, index, 0);
      const int64_t whole = covered + ItemOr(adj, index, 0);
      PLAIT_CHECK(2 * cut <= whole, "pad ", pad, " cuts ", 2 * cut, " outputs along axis ", axis,
                  ", where there are only ", whole);
      return {whole - 2 * cut, cut};
    }
    const int64_t excess = covered - target_shape[index];
    PLAIT_CHECK(excess >= 0, "target_shape ", target_shape, " is too large along axis ", axis,
                ", where the windows cover ", covered);
    PLAIT_CHECK(excess % 2 == 0 || step > 1, "with a stride of 1, target_shape ", target_shape,
                " must cut equally from both ends of the ", covered, " outputs along axis ", axis);
    return {target_shape[index], CeilDiv(excess, int64_t{2})};
  }

  Shape WeightShape(int64_t channels) const {
    PLAIT_CHECK(channels == Shape::kUnknown || channels % num_group == 0, "num_group ", num_group,
                " must divide the data's ", channels, " channels");
    Shape weight{channels, num_filter / num_group};
    for (const int64_t extent : kernel) weight.push_back(extent);
    return channels_last() ? ChannelsLastShape(weight) : weight;
  }

  Shape ResultShape(const Shape& data, Shape weight) const {
    PLAIT_CHECK(data.rank() == rank() + 2, "with kernel ", kernel, " the data must have ",
                rank() + 2, " axes (batch, channels and ", rank(), " more), got ", data.rank());
    const Shape expected = WeightShape(data[channel_axis()]);
    PLAIT_CHECK(Merge(weight, expected), "the weight must have shape ", expected, ", got ", weight);
    Shape result = data;
    result[channel_axis()] = num_filter;
    Shape padded = result;
    for (int i = 0; i < rank(); ++i) {
      if (data[spatial_axis(i)] == Shape::kUnknown) continue;
      const OutputAxis axis = Along(i, data);
      result[spatial_axis(i)] = axis.extent;
      padded[spatial_axis(i)] = axis.extent + 2 * axis.pad;
    }
    // The convolution computes offsets into the padded output, which must not overflow.
    if (padded.known()) CountBytes(padded, DType::kFloat64);
    return result;
  }

  /// The attributes of the convolution whose output has the shape `data`.
  Attrs ConvolutionTo(const Shape& data) const {
    Ints padding;
    for (int i = 0; i < rank(); ++i) padding.push_back(Along(i, data).pad);
    return {{"kernel", FormatAttr(kernel)},
            {"stride", FormatAttr(stride)},
            {"dilate", FormatAttr(dilate)},
            {"pad", FormatAttr(padding)},
            {"num_filter", FormatAttr(data[channel_axis()])},
            {"num_group", FormatAttr(num_group)},
            {"workspace", FormatAttr(workspace)},
            {"no_bias", FormatAttr(true)},
            {"cudnn_tune", kCudnnTuneNames[cudnn_tune]},
            {"cudnn_off", FormatAttr(cudnn_off)},
            {"layout", FormatAttr(layout)}};
  }
};

void CheckExtents(const char* name, const Ints& items, const Ints& kernel) {
  PLAIT_CHECK(items.empty() || items.size() == kernel.size(), name, " ", items,
              " must have as many items as kernel ", kernel);
  for (const int64_t item : items) {
    PLAIT_CHECK(item >= 0, "the items of ", name, " must not be negative, got ", items);
  }
}

void CheckDeconvolution(const DeconvolutionParams& p) {
  p.Check();
  CheckExtents("adj", p.adj, p.kernel);
  if (p.has_target()) CheckExtents("target_shape", p.target_shape, p.kernel);
  for (int i = 0; i < p.rank(); ++i) {
    PLAIT_CHECK(p.has_target() || ItemOr(p.adj, i, 0) < ItemOr(p.stride, i, 1), "adj ", p.adj,
                " must be less than the stride, which is ", ItemOr(p.stride, i, 1), " along axis ",
                p.spatial_axis(i));
  }
}

/// Has one of the convolution's operators, which need not take empty arrays, write the output.
void Convolve(const DeconvolutionParams& p, const KernelCall& k, const Shape& data,
              const char* name, Span<const Tensor> inputs) {
  if (std::any_of(inputs.begin(), inputs.end(), [](auto& x) { return x.size() == 0; })) {
    return Fill(k, k.out[0], 0);
  }
  Delegate(k, name, p.ConvolutionTo(data), inputs, k.out);
}

Tensor WithoutElements(Tensor x) {
  x.address = nullptr;
  return x;
}

void DeconvolutionKernel(const DeconvolutionParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &weight = k.in[1], &y = k.out[0];
  Convolve(p, k, x.shape, "_convolution_data_grad", {x, WithoutElements(y), weight});
  if (p.no_bias) return;
  Tensor bias = k.in[2];
  for (int axis = p.channel_axis() + 1; axis < y.shape.rank(); ++axis) bias.shape.push_back(1);
  Delegate(k, "broadcast_add", {}, {y, bias}, k.out);
}

void DataGradKernel(const DeconvolutionParams& p, const KernelCall& k) {
  const Tensor &dy = k.in[0], &x = k.in[1], &weight = k.in[2];
  Convolve(p, k, x.shape, "Convolution", {dy, weight});
}

void WeightGradKernel(const DeconvolutionParams& p, const KernelCall& k) {
  const Tensor &dy = k.in[0], &x = k.in[1], &weight = k.in[2];
  Convolve(p, k, x.shape, "_convolution_weight_grad", {x, dy, weight});
}

PLAIT_OP(Deconvolution, DeconvolutionParams)
    .Doc(
        "The transpose of Convolution: each input adds a window of weights, scaled by itself, to "
        "the output. Along each axis there are (input - 1) stride + dilate (kernel - 1) + 1 - "
        "2 pad + adj outputs. With a channels-last layout, the data, the weight and the output "
        "all have their second axis last.")
    .Input("data", "Of shape (batch, channels, ...), with one more axis for each item of kernel.")
    .Input("weight", "Of shape (channels, num_filter / num_group, *kernel).")
    .OptionalInput("bias", "Of shape (num_filter,).",
                   [](const DeconvolutionParams& p) { return !p.no_bias; })
    .Check(CheckDeconvolution)
    .DTypes(kFloats)
    .InferShape(InferFiltering<DeconvolutionParams>)
    .Gradient(FilteringGrad<kNames, DeconvolutionParams>)
    .PrefersChannelsLast(MoveLayoutAttr<DeconvolutionParams>)
    .Portable(DeconvolutionKernel, kTakesHalvesOnGpu);

const auto registered_data_grad = kNames.DeclareLhsGrad<DeconvolutionParams>()
                                      .Check(CheckDeconvolution)
                                      .Portable(DataGradKernel, kTakesHalvesOnGpu);
const auto registered_weight_grad = kNames.DeclareRhsGrad<DeconvolutionParams>()
                                        .Check(CheckDeconvolution)
                                        .Portable(WeightGradKernel, kTakesHalvesOnGpu);

}  // namespace
}  // namespace plait::op
