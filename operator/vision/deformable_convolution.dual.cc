// Deformable convolution (Dai et al., 2017) and its modulated form (Zhu et al., 2019). For each
// image, the moved taps are sampled into a matrix of (channels * taps) rows, with a column for each
// position of the window. The filters then multiply it.

#include "operator/part.h"
#include "operator/vision/rules.h"
#include "operator/vision/sampling.h"
#include "operator/window.h"

namespace plait::op::vision {
namespace {

struct DeformableFields {
  Ints kernel;
  Ints stride;
  Ints dilate;
  Ints pad;
  int num_filter;
  int num_group;
  int num_deformable_group;
  int64_t workspace;
  bool no_bias;
  int64_t im2col_step;
  std::optional<std::string> layout;
  bool is_modulated;

  WindowAttrs window() const { return {kernel, stride, dilate, pad}; }
  /// The weight's place among the inputs. It follows the data, the offsets and any mask.
  int weight() const { return is_modulated ? 3 : 2; }

  void Check() const {
    CheckSize("kernel", kernel);
    window().Check();
    PLAIT_CHECK(layout.value_or("NCHW") == "NCHW", "layout must be NCHW or None, got ", *layout);
    PLAIT_CHECK(num_filter % num_group == 0, "num_group ", num_group, " must divide num_filter ",
                num_filter);
  }

  struct Fit {
    Shape offset, mask, weight, result;
  };

  /// The shapes that go with data of a known one.
  Fit FitTo(const Shape& data) const {
    const Shape y = window().OutputShape(data);
    PLAIT_CHECK(data[1] % num_group == 0 && data[1] % num_deformable_group == 0, "num_group ",
                num_group, " and num_deformable_group ", num_deformable_group,
                " must divide the data's ", data[1], " channels");
    // This bounds both the sampled matrix and the offsets.
    CountBytes({data[1] + num_deformable_group, kernel[0], kernel[1], y[2], y[3]}, DType::kFloat64);
    const int64_t moved = num_deformable_group * kernel[0] * kernel[1];
    return {{y[0], 2 * moved, y[2], y[3]},
            {y[0], moved, y[2], y[3]},
            {num_filter, data[1] / num_group, kernel[0], kernel[1]},
            {y[0], num_filter, y[2], y[3]}};
  }
};

enum class Form { kPlain, kModulated, kGradient };

template <Form kForm>
struct DeformableParams : dmlc::Parameter<DeformableParams<kForm>>, DeformableFields {
  DeformableParams() { is_modulated = kForm == Form::kModulated; }

  PLAIT_PARAMS(DeformableParams) {
    DMLC_DECLARE_FIELD(kernel).describe("The window's size, (h, w).");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("The step between windows; 1 if empty.");
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("The step within a window; 1 if empty.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("Zeros added at both ends; none if empty.");
    DMLC_DECLARE_FIELD(num_filter).set_lower_bound(1).describe("The number of output channels.");
    DMLC_DECLARE_FIELD(num_group).set_default(1).set_lower_bound(1).describe(
        "Splits the channels and the filters into this many independent convolutions.");
    DMLC_DECLARE_FIELD(num_deformable_group)
        .set_default(1)
        .set_lower_bound(1)
        .describe("Splits the channels into this many groups, each with its own offsets.");
    DMLC_DECLARE_FIELD(workspace).set_default(1024).describe("A hint that has no effect.");
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Leaves out the bias.");
    if (kForm != Form::kPlain) {
      DMLC_DECLARE_FIELD(im2col_step).set_default(64).describe("A hint that has no effect.");
    }
    DMLC_DECLARE_FIELD(layout).set_default(std::nullopt).describe("NCHW.");
    if (kForm == Form::kGradient) {
      DMLC_DECLARE_FIELD(is_modulated).set_default(false).describe("Whether there is a mask.");
    }
  }
};

/// Infers the inputs that follow the data, which is input `data`, and returns the result's shape.
Shape InferFromData(const DeformableFields& p, Shapes& s, int data) {
  if (!s.in(data).known()) return Shape::Unknown();
  const auto fit = p.FitTo(s.in(data));
  s.SetIn(data + 1, fit.offset);
  if (p.is_modulated) s.SetIn(data + 2, fit.mask);
  s.SetIn(data + p.weight(), fit.weight);
  return fit.result;
}

void InferConvolution(const DeformableFields& p, Shapes& s) {
  if (!p.no_bias) s.SetIn(p.weight() + 1, {p.num_filter});
  s.SetOut(0, InferFromData(p, s, 0));
}

void InferConvolutionGrad(const DeformableFields& p, Shapes& s) {
  s.SetIn(0, InferFromData(p, s, 1));
  for (int i = 0; i < s.num_outputs(); ++i) s.Tie(i + 1, i);
}

/// One image of a batch.
Tensor ImageOf(const Tensor& batch, int64_t index) {
  const Shape image = WithExtent(batch.shape, 0, 1);
  return PartOf(batch, index * image.size(), image);
}

// For one image. Each deformable group is a set of channels, and a site is a tap at a position.
template <typename T>
struct TapMap {
  /// `in` points to the forward operator's inputs.
  TapMap(const DeformableFields& p, const Tensor* in, int64_t image)
      : window(p.window().Over(in[0].shape)),
        plane(Plane::Of(in[0].shape)),
        positions(window.outputs()),
        sites{1, p.num_deformable_group, in[0].shape[1] / p.num_deformable_group,
              window.taps() * positions, plane.area()},
        offsets(ImageOf(in[1], image).data<T>()),
        mask(p.is_modulated ? ImageOf(in[2], image).data<T>() : nullptr) {}

  PLAIT_HOST_DEVICE int64_t MaskPlace(Site site) const {
    return site.set * sites.inner + site.inner;
  }
  /// Where a site's offset in y is. That in x is a plane further.
  PLAIT_HOST_DEVICE int64_t OffsetPlace(Site site) const {
    return 2 * MaskPlace(site) - site.inner % positions;
  }
  PLAIT_HOST_DEVICE T Factor(Site site) const { return mask ? mask[MaskPlace(site)] : 1; }

  PLAIT_HOST_DEVICE Sample<T> SampleAt(Site site) const {
    const auto unmoved = [](const WindowAxis& axis, int64_t position, int64_t tap) {
      return T(position * axis.stride + tap * axis.dilate - axis.pad);
    };
    const WindowAxis &down = window.height, &across = window.width;
    const int64_t tap = site.inner / positions, position = site.inner % positions;
    const T* move = offsets + OffsetPlace(site);
    const Point<T> at{
        unmoved(down, position / across.output, tap / across.kernel) + move[0],
        unmoved(across, position % across.output, tap % across.kernel) + move[positions]};
    if (mask != nullptr) return {at};
    // Networks of the first form were trained with pixels that reach to the image's far edges, and
    // with nothing before its near ones.
    const bool inside = at.y >= 0 && at.y < T(plane.height) && at.x >= 0 && at.x < T(plane.width);
    return inside ? Sample<T>::Clamped(plane, at) : Sample<T>::Nothing();
  }
  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Site site, Add add) const {
    SampleAt(site).AddTerms(plane, 0, Factor(site), add);
  }

  Window window;
  Plane plane;
  int64_t positions;
  Sites sites;
  const T* offsets;
  const T* mask;
};

/// The product of the filters and one image's samples.
MatMulShape ProductOf(const DeformableFields& p, const Shape& weight, const Shape& result) {
  return {p.num_group, p.num_filter / p.num_group, Plane::Of(result).area(), weight.Product(1, 4)};
}

template <typename T>
void Convolve(const DeformableFields& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &weight = k.in[p.weight()], &y = k.out[0];
  if (!p.no_bias) {
    const Tensor bias{k.in[p.weight() + 1].address, {p.num_filter, 1, 1}, y.dtype};
    Copy(k, Strided(bias).Broadcast(y.shape), y);
  }
  const MatMulShape product = ProductOf(p, weight.shape, y.shape);
  const Tensor samples = k.Scratch({product.batch, product.depth, product.columns}, y.dtype);
  for (int64_t n = 0; n < y.shape[0]; ++n) {
    Gather<T>(k, TapMap<T>(p, &k.in[0], n), ImageOf(x, n), samples);
    MatMul(k, product, {weight}, {samples}, {ImageOf(y, n)}, p.no_bias ? Req::kWrite : Req::kAdd);
  }
}

/// Writes the gradients of one image's offsets and mask. Either may be null.
template <typename T>
void TapGrads(const KernelCall& k, const TapMap<T>& map, const T* x, const T* samples_grad,
              T* offset_grad, T* mask_grad) {
  const auto body = PLAIT_BODY(int64_t set, int64_t inner) {
    const Site site{0, set, inner};
    const auto grad = GradOf(map.SampleAt(site), map.plane, map.sites, site, x, samples_grad);
    if (mask_grad != nullptr) mask_grad[map.MaskPlace(site)] = grad.factor;
    if (offset_grad == nullptr) return;
    offset_grad[map.OffsetPlace(site)] = grad.point.y * map.Factor(site);
    offset_grad[map.OffsetPlace(site) + map.positions] = grad.point.x * map.Factor(site);
  };
  ForEach(k, {map.sites.sets, map.sites.inner}, body, 4 * map.sites.channels);
}

template <typename T>
void ConvolveGrad(const DeformableFields& p, const KernelCall& k) {
  const Tensor &dy = k.in[0], &x = k.in[1], &weight = k.in[1 + p.weight()];
  const auto wanted = [&](int output) { return k.req[output] != Req::kNull; };
  const bool wants_mask = p.is_modulated && wanted(2), wants_taps = wanted(1) || wants_mask;
  if (wanted(p.weight())) Fill(k, k.out[p.weight()], 0);
  if (dy.size() == 0) return;

  const auto [groups, filters, positions, depth] = ProductOf(p, weight.shape, dy.shape);
  const Tensor matrix = k.Scratch({groups, depth, positions}, dy.dtype);
  for (int64_t n = 0; n < dy.shape[0]; ++n) {
    const TapMap<T> map(p, &k.in[1], n);
    if (wanted(p.weight())) {
      Gather<T>(k, map, ImageOf(x, n), matrix);
      MatMul(k, {groups, filters, depth, positions}, {ImageOf(dy, n)}, {matrix, true},
             {k.out[p.weight()]}, Req::kAdd);
    }
    if (!wanted(0) && !wants_taps) continue;
    MatMul(k, {groups, depth, positions, filters}, {weight, true}, {ImageOf(dy, n)}, {matrix});
    if (wanted(0)) Spread<T>(k, map, matrix, ImageOf(k.out[0], n));
    if (!wants_taps) continue;
    TapGrads(k, map, ImageOf(x, n).data<T>(), matrix.data<T>(),
             wanted(1) ? ImageOf(k.out[1], n).data<T>() : nullptr,
             wants_mask ? ImageOf(k.out[2], n).data<T>() : nullptr);
  }
}

Exprs ConvolutionGrad(const DeformableFields& p, Backward& b) {
  Exprs inputs = {b.dy()};
  for (int i = 0; i <= p.weight(); ++i) inputs.push_back(b.x(i));
  Attrs attrs = b.attrs();
  attrs["is_modulated"] = FormatAttr(p.is_modulated);
  Exprs grads = b.Apply("_deformable_convolution_grad", inputs, attrs);
  if (!p.no_bias) grads.push_back(Call("sum", {b.dy()}, {{"axis", "1"}, {"exclude", "True"}}));
  return grads;
}

bool HasBias(const DeformableFields& p) { return !p.no_bias; }

constexpr auto kDataDoc = "Of shape (batch, channels, height, width).";
constexpr auto kOffsetDoc =
    "Of shape (batch, num_deformable_group * taps * 2, output height, output width): how many "
    "pixels each tap moves, in y and then in x.";
constexpr auto kWeightDoc = "Of shape (num_filter, channels / num_group, *kernel).";
constexpr auto kBiasDoc = "Of shape (num_filter,).";

PLAIT_OP(_contrib_DeformableConvolution, DeformableParams<Form::kPlain>)
    .Doc("A 2-D convolution whose taps each move by an offset, and read between pixels.")
    .Input("data", kDataDoc)
    .Input("offset", kOffsetDoc)
    .Input("weight", kWeightDoc)
    .OptionalInput("bias", kBiasDoc, HasBias)
    .Check(std::mem_fn(&DeformableFields::Check))
    .DTypes(kFloats)
    .InferShape(InferConvolution)
    .Gradient(ConvolutionGrad)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Convolve));

PLAIT_OP(_contrib_ModulatedDeformableConvolution, DeformableParams<Form::kModulated>)
    .Doc("DeformableConvolution with a factor on each tap. The image fades to zero at its edges.")
    .Input("data", kDataDoc)
    .Input("offset", kOffsetDoc)
    .Input("mask", "Of shape (batch, num_deformable_group * taps, output height, output width).")
    .Input("weight", kWeightDoc)
    .OptionalInput("bias", kBiasDoc, HasBias)
    .Check(std::mem_fn(&DeformableFields::Check))
    .DTypes(kFloats)
    .InferShape(InferConvolution)
    .Gradient(ConvolutionGrad)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Convolve));

PLAIT_OP(_deformable_convolution_grad, DeformableParams<Form::kGradient>)
    .Doc("The gradients of either deformable convolution, but for that of the bias.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .Input("offset", "The offsets.")
    .OptionalInput("mask", "The mask.", [](const DeformableFields& p) { return p.is_modulated; })
    .Input("weight", "The weight.")
    .OutputList("One for each input after grad.",
                [](const DeformableFields& p) { return p.weight() + 1; })
    .Check(std::mem_fn(&DeformableFields::Check))
    .DTypes(kFloats)
    .InferShape(InferConvolutionGrad)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], ConvolveGrad), kSkipsNull);

}  // namespace
}  // namespace plait::op::vision
