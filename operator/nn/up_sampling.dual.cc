// UpSampling repeats pixels or, under the name bilinear, is a Deconvolution of each channel.

#include "operator/common_rules.h"
#include "operator/delegate.h"
#include "operator/for_each.h"
#include "operator/layout.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

enum SampleType { kNearest, kBilinear };
enum Joining { kConcat, kSum };

/// The length of the input list. The bilinear form has two named inputs and no list, and files
/// give it a num_args of 1 or 2.
struct ListLength {
  operator int() const { return sample_type == kNearest ? given : 0; }

  int sample_type;
  int given;
};

struct UpSamplingParams : dmlc::Parameter<UpSamplingParams> {
  int scale;
  int num_filter;
  int multi_input_mode;
  ListLength num_args;
  int64_t workspace;
  std::optional<std::string> layout;
  PLAIT_PARAMS(UpSamplingParams) {
    DMLC_DECLARE_FIELD(scale).set_lower_bound(1).describe("Multiplies the height and the width.");
    DMLC_DECLARE_FIELD(num_filter).set_default(0).describe("For bilinear, the number of channels.");
    DECLARE(manager, "sample_type", num_args.sample_type)
        .add_enum("nearest", kNearest)
        .add_enum("bilinear", kBilinear)
        .describe("Whether to repeat each pixel, or to spread it by a weight.");
    DMLC_DECLARE_FIELD(multi_input_mode)
        .add_enum("concat", kConcat)
        .add_enum("sum", kSum)
        .set_default(kConcat)
        .describe("Whether the results of several inputs are joined by channel, or added.");
    DECLARE(manager, "num_args", num_args.given)
        .set_lower_bound(1)
        .describe("The number of inputs.");
    DMLC_DECLARE_FIELD(workspace).set_default(512).describe("The most MiB that cuDNN may use.");
    DMLC_DECLARE_FIELD(layout).set_default(std::nullopt).describe("NCHW or NHWC.");
  }

  bool is_bilinear() const { return num_args.sample_type == kBilinear; }
  bool channels_last() const { return IsChannelsLast(layout); }
  int channel_axis() const { return channels_last() ? 3 : 1; }
  int height_axis() const { return channels_last() ? 1 : 2; }
  int64_t kernel() const { return 2 * int64_t{scale} - scale % 2; }

  Attrs AsDeconvolution() const {
    const auto twice = [](int64_t n) { return FormatAttr(Ints{n, n}); };
    return {{"kernel", twice(kernel())},
            {"stride", twice(scale)},
            {"pad", twice(scale / 2)},
            {"num_filter", FormatAttr(num_filter)},
            {"num_group", FormatAttr(num_filter)},
            {"workspace", FormatAttr(workspace)},
            {"layout", FormatAttr(layout)}};
  }
};

void CheckUpSampling(const UpSamplingParams& p) {
  CheckLayout(p.layout, 2);
  PLAIT_CHECK(!p.is_bilinear() || p.num_filter > 0,
              "bilinear needs the number of channels as num_filter, got ", p.num_filter);
}

/// The first input decides the size, which each of the others must divide.
Shape NearestShape(const UpSamplingParams& p, Span<const Shape> inputs) {
  const int channels = p.channel_axis();
  const int height = p.height_axis();
  for (const Shape& x : inputs) {
    PLAIT_CHECK(x.rank() == 4, "each input must have 4 axes, got ", x.rank());
  }
  Shape y = inputs[0];
  for (const int axis : {height, height + 1}) y[axis] = CountElements({y[axis], p.scale});
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Shape& x = inputs[i];
    PLAIT_CHECK(x[0] == y[0], "the inputs must have one batch size, got ", y[0], " and ", x[0]);
    for (const int axis : {height, height + 1}) {
      PLAIT_CHECK(x[axis] == y[axis] || (x[axis] > 0 && y[axis] % x[axis] == 0), "along axis ",
                  axis, ", each input must divide the output's ", y[axis], ", got ", x[axis]);
    }
    if (p.multi_input_mode == kSum) {
      PLAIT_CHECK(x[channels] == y[channels], "to be added, the inputs must have equally many ",
                  "channels, got ", y[channels], " and ", x[channels]);
    } else {
      PLAIT_CHECK(!__builtin_add_overflow(y[channels], x[channels], &y[channels]),
                  "the output has too many channels");
    }
  }
  return y;
}

void UpSamplingShape(const UpSamplingParams& p, Shapes& s) {
  if (!p.is_bilinear()) {
    if (AllKnown(s.inputs())) s.SetOut(0, NearestShape(p, s.inputs()));
    return;
  }
  Shape inputs[] = {s.in(0), s.in(1)};
  Shape output = s.out(0);
  Operation::Make(Op::Get("Deconvolution"), p.AsDeconvolution())->Infer({inputs, 2}, {&output, 1});
  s.SetIn(1, inputs[1]);
  s.SetOut(0, output);
}

/// Large images as (rows, down, columns, across, inner). Each block of `down` x `across` pixels
/// stands for one pixel of the small images.
struct Blocks {
  Blocks(const UpSamplingParams& p, const Shape& small, const Shape& large)
      : rows(small.Product(0, p.height_axis() + 1)),
        down(large[p.height_axis()] / small[p.height_axis()]),
        columns(small[p.height_axis() + 1]),
        across(large[p.height_axis() + 1] / columns),
        inner(p.channels_last() ? small[3] : 1) {}

  Tensor Small(const Tensor& x) const { return {x.address, {rows, 1, columns, 1, inner}, x.dtype}; }
  Tensor Large(const Tensor& y) const {
    return {y.address, {rows, down, columns, across, inner}, y.dtype};
  }

  int64_t rows;
  int64_t down;
  int64_t columns;
  int64_t across;
  int64_t inner;
};

// With the channels first, the innermost run is as short as the scale, which suits neither `Copy`
// nor `Reduce`. The usual scale is a constant, so that the compiler can vectorise.

template <typename T, int kAcross>
void RepeatAcross(const KernelCall& k, Blocks b, const T* x, T* y) {
  ForEach(
      k, LoopBounds{b.rows * b.down, b.columns},
      PLAIT_BODY(int64_t row, int64_t column) {
        const int64_t across = kAcross > 0 ? kAcross : b.across;
        const T pixel = x[row / b.down * b.columns + column];
        for (int64_t i = 0; i < across; ++i) y[(row * b.columns + column) * across + i] = pixel;
      },
      b.across);
}

void Repeat(const UpSamplingParams& p, const KernelCall& k, const Tensor& x, const Tensor& y) {
  const Blocks b(p, x.shape, y.shape);
  if (b.inner > 1) return Copy(k, Strided(b.Small(x)).Broadcast(b.Large(y).shape), b.Large(y));
  DispatchWidth(SizeOf(x.dtype), [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    (b.across == 2 ? RepeatAcross<T, 2> : RepeatAcross<T, 0>)(k, b, x.data<T>(), y.data<T>());
  });
}

template <typename T, int kSide>
void SumBlocks(const KernelCall& k, Blocks b, const T* dy, T* dx) {
  ForEach(
      k, LoopBounds{b.rows, b.columns},
      PLAIT_BODY(int64_t row, int64_t column) {
        const int64_t down = kSide > 0 ? kSide : b.down;
        const int64_t across = kSide > 0 ? kSide : b.across;
        T sum = 0;
        for (int64_t i = 0; i < down; ++i) {
          const T* run = dy + ((row * down + i) * b.columns + column) * across;
          for (int64_t j = 0; j < across; ++j) sum += run[j];
        }
        dx[row * b.columns + column] = sum;
      },
      b.down * b.across);
}

void UpSamplingKernel(const UpSamplingParams& p, const KernelCall& k) {
  if (p.is_bilinear()) return Delegate(k, "Deconvolution", p.AsDeconvolution(), k.in, k.out);
  const Tensor& y = k.out[0];
  const int axis = p.channel_axis();
  int64_t first = 0;
  for (const Tensor& x : k.in) {
    if (x.size() == 0) continue;
    const Shape shape = WithExtent(y.shape, axis, x.shape[axis]);
    const bool is_whole = first == 0 && shape == y.shape;
    const Tensor part = is_whole ? y : k.Scratch(shape, y.dtype);
    Repeat(p, k, x, part);
    if (p.multi_input_mode == kSum) {
      if (!is_whole) Store(k, part, y, Req::kAdd);
    } else if (!is_whole) {
      Copy(k, part, Strided(y).Slice(axis, first, shape[axis]));
    }
    first += shape[axis];
  }
}

template <typename T>
void NearestGrad(const UpSamplingParams& p, const KernelCall& k) {
  const Tensor& dy = k.in[0];
  const int axis = p.channel_axis();
  int64_t first = 0;
  for (const Tensor& dx : k.out) {
    const int64_t channels = dx.shape[axis];
    Tensor part = dy;
    if (channels != dy.shape[axis]) {
      part = k.Scratch(WithExtent(dy.shape, axis, channels), dy.dtype);
      Copy(k, Strided(dy).Slice(axis, first, channels), part);
      first += channels;
    }
    if (dx.size() == 0) continue;
    const Blocks b(p, dx.shape, part.shape);
    if (b.inner > 1) {
      Reduce(k, Reduction::kSum, b.Large(part), b.Small(dx));
    } else {
      const auto sum = b.down == 2 && b.across == 2 ? SumBlocks<T, 2> : SumBlocks<T, 0>;
      sum(k, b, part.data<T>(), dx.data<T>());
    }
  }
}

Exprs UpSamplingGrad(const UpSamplingParams& p, Backward& b) {
  if (!p.is_bilinear()) return ApplyGradient("_up_sampling_grad", b);
  const Exprs inputs = {b.dy(), b.x(0), b.x(1)};
  return {Call("_deconvolution_data_grad", inputs, p.AsDeconvolution()),
          Call("_deconvolution_weight_grad", inputs, p.AsDeconvolution())};
}

bool IsBilinear(const UpSamplingParams& p) { return p.is_bilinear(); }

PLAIT_OP(UpSampling, UpSamplingParams)
    .Doc(
        "Enlarges images. nearest repeats each pixel, and takes any number of inputs: the first "
        "grows by scale, and the others to the same size. bilinear is a Deconvolution of each "
        "channel, whose weight starts out as bilinear interpolation and may be learnt.")
    .OptionalInput("data", "For bilinear: of shape (batch, channels, height, width).", IsBilinear)
    .OptionalInput("weight", "For bilinear: (channels, 1, n, n), where n is 2 scale - scale % 2.",
                   IsBilinear)
    .StartsAs(R"(["bilinear", {}])")
    .InputList("args", "For nearest: arrays of shape (batch, channels, height, width).")
    .Check(CheckUpSampling)
    .InferShape(UpSamplingShape)
    .CheckInputs([](const UpSamplingParams& p, Span<const Shape>, Span<const DType> dtypes) {
      PLAIT_CHECK(!p.is_bilinear() || Contains(kFloats, dtypes[0]), "bilinear takes ", kFloats,
                  ", got ", dtypes[0]);
    })
    .Gradient(UpSamplingGrad)
    .ChannelsLast(MoveLayoutAttr<UpSamplingParams>)
    .Dual(UpSamplingKernel, kTakesHalves);

void NearestGradShape(const UpSamplingParams& p, Shapes& s) {
  for (int i = 0; i < s.num_outputs(); ++i) s.Tie(i + 1, i);
  const Span<const Shape> inputs(s.inputs().data() + 1, s.inputs().size() - 1);
  if (AllKnown(inputs)) s.SetIn(0, NearestShape(p, inputs));
}

PLAIT_OP(_up_sampling_grad, UpSamplingParams)
    .Doc("The gradients of the inputs of a nearest UpSampling.")
    .Input("grad", "The gradient of the output.")
    .InputList("like", "Have the inputs' shapes.", Port::kShapeOnly)
    .OutputList("One for each input.", [](const UpSamplingParams& p) -> int { return p.num_args; })
    .Check([](const UpSamplingParams& p) {
      CheckLayout(p.layout, 2);
      PLAIT_CHECK(!p.is_bilinear(), "sample_type must be nearest");
    })
    .DTypes(kFloats)
    .InferShape(NearestGradShape)
    .Gradient([](const UpSamplingParams& p, Backward& b) -> Exprs {
      Exprs seeds;
      for (int i = 0; i < p.num_args; ++i) seeds.push_back(b.dy(i));
      return {Call("UpSampling", seeds, b.attrs())};
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], NearestGrad));

}  // namespace
}  // namespace plait::op
