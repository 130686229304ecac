// Each sample with filters of its own is one image whose channels are in a group for each sample.

#include <algorithm>
#include <utility>

#include "operator/bilinear.h"
#include "operator/delegate.h"
#include "operator/primitives.h"
#include "operator/window.h"

namespace plait::op {
namespace {

constexpr Bilinear kNames{"batch_convolution", "_batch_convolution_data_grad",
                          "_batch_convolution_filter_grad"};

struct BatchConvolutionParams : dmlc::Parameter<BatchConvolutionParams> {
  Ints stride;
  Ints pad;
  PLAIT_PARAMS(BatchConvolutionParams) {
    DMLC_DECLARE_FIELD(stride).set_default({1}).describe(
        "The step between windows: one number, or one for each axis.");
    DMLC_DECLARE_FIELD(pad).set_default({0}).describe(
        "Zeros added at both ends: one number, or one for each axis.");
  }

  WindowAttrs WindowOf(const Shape& filter) const {
    const Ints kernel(filter.begin() + 3, filter.end());
    const auto each = [&](const Ints& x) { return x.size() == 1 ? Ints(kernel.size(), x[0]) : x; };
    return {kernel, each(stride), {}, each(pad)};
  }

  Shape ResultShape(const Shape& data, const Shape& filter) const {
    PLAIT_CHECK(data.rank() >= 3 && data.rank() <= 5 && filter.rank() == data.rank() + 1,
                "the data must have 3 to 5 axes and the filter one more, got ", data.rank(),
                " and ", filter.rank());
    PLAIT_CHECK(filter[0] == data[0] && filter[2] == data[1], "the filter must have shape (",
                data[0], ", filters, ", data[1], ", ...), got ", filter);
    const WindowAttrs window = WindowOf(filter);
    window.Check();
    // Convolution's kernels compute offsets into the padded data, which must not overflow.
    Shape padded = data;
    for (int i = 0; i < static_cast<int>(window.pad.size()); ++i)
      padded[i + 2] += 2 * window.pad[i];
    CountBytes(padded, DType::kFloat64);
    return WithExtent(window.OutputShape(data), 1, filter[1]);
  }
};

Tensor AsOneImage(Tensor x) {
  x.shape[1] *= std::exchange(x.shape[0], 1);
  return x;
}

Tensor AsWeight(Tensor filter) {
  filter.shape = Extents(AsOneImage(filter).shape, 1, filter.shape.rank());
  return filter;
}

/// Runs `op`, which is Convolution or one of its gradients. The call's last input is the filter.
void RunInGroups(const BatchConvolutionParams& p, const KernelCall& k, const char* op,
                 const Tensor& result) {
  const auto is_empty = [](const Tensor& x) { return x.size() == 0; };
  if (std::any_of(k.in.begin(), k.in.end(), is_empty)) return Fill(k, result, 0);

  const Tensor& filter = k.in[k.in.size() - 1];
  SmallVector<Tensor, 3> inputs;
  for (const Tensor& x : k.in) inputs.push_back(&x == &filter ? AsWeight(x) : AsOneImage(x));
  const WindowAttrs window = p.WindowOf(filter.shape);
  const Attrs attrs = {{"kernel", FormatAttr(window.kernel)},
                       {"stride", FormatAttr(window.stride)},
                       {"pad", FormatAttr(window.pad)},
                       {"num_filter", FormatAttr(inputs.back().shape[0])},
                       {"num_group", FormatAttr(filter.shape[0])},
                       {"no_bias", "True"}};
  Delegate(k, op, attrs, inputs, {result});
}

PLAIT_OP(batch_convolution, BatchConvolutionParams)
    .Doc("Convolution without a bias, in which each sample has filters of its own.")
    .Input("data", "Of shape (batch, channels, ...), with one to three more axes.")
    .Input("filter", "Of shape (batch, filters, channels, *kernel).")
    .DTypes(kFloats)
    .OutputShape([](const BatchConvolutionParams& p, const Shape& data, const Shape& filter) {
      return p.ResultShape(data, filter);
    })
    .Gradient([](const BatchConvolutionParams&, Backward& b) {
      return kNames.Gradient(b, b.attrs());
    })
    .Portable([](const BatchConvolutionParams& p,
                 const KernelCall& k) { RunInGroups(p, k, "Convolution", AsOneImage(k.out[0])); },
              kTakesHalves);

const auto registered_data_grad = kNames.DeclareLhsGrad<BatchConvolutionParams>().Portable(
    [](const BatchConvolutionParams& p, const KernelCall& k) {
      RunInGroups(p, k, "_convolution_data_grad", AsOneImage(k.out[0]));
    },
    kTakesHalves);

const auto registered_filter_grad = kNames.DeclareRhsGrad<BatchConvolutionParams>().Portable(
    [](const BatchConvolutionParams& p, const KernelCall& k) {
      RunInGroups(p, k, "_convolution_weight_grad", AsWeight(k.out[0]));
    },
    kTakesHalves);

}  // namespace
}  // namespace plait::op
