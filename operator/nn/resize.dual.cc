// Operators that give images another size, by averaging over boxes or by interpolating. Both work
// on one axis at a time, where each output is a weighted sum of adjacent inputs.

#include <cmath>

#include "operator/delegate.h"
#include "operator/for_each_place.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

enum Filter { kBox, kLinear, kLinearByCorners };

/// The inputs that make one output. All but the first have the same weight.
template <typename T>
struct Band {
  int64_t first;
  int64_t count;
  T first_weight;
  T other_weight;
};

/// One axis, before and after.
struct Resizing {
  template <typename T>
  PLAIT_HOST_DEVICE Band<T> BandOf(int64_t output) const {
    if (filter == kBox) {
      // In 128 bits, since the product of two extents may overflow.
      const auto first = static_cast<int64_t>(__int128_t{output} * inputs / outputs);
      const auto last = static_cast<int64_t>((__int128_t{output + 1} * inputs - 1) / outputs);
      const T weight = T(1) / T(last - first + 1);
      return {first, last - first + 1, weight, weight};
    }
    const auto at = static_cast<double>(output);
    const double place = filter == kLinear
                             ? Max((at + 0.5) * double(inputs) / double(outputs) - 0.5, 0.0)
                             : at * double(inputs - 1) / double(Max<int64_t>(outputs - 1, 1));
    const int64_t first = Min(static_cast<int64_t>(place), inputs - 1);
    if (first == inputs - 1) return {first, 1, T(1), T(0)};
    return {first, 2, T(double(first + 1) - place), T(place - double(first))};
  }

  int filter;
  int64_t inputs;
  int64_t outputs;
};

template <typename T>
const Band<T>* Bands(const KernelCall& k, Resizing axis) {
  auto* bands = k.Scratch<Band<T>>(axis.outputs);
  ForEach(
      k, axis.outputs, PLAIT_BODY(int64_t i) { bands[i] = axis.BandOf<T>(i); });
  return bands;
}

template <typename T>
void ResizeAxis(const KernelCall& k, int filter, int axis, const Tensor& from, const Tensor& to) {
  const AxisSplit in = SplitAt(from.shape, axis);
  const AxisSplit out = SplitAt(to.shape, axis);
  const Band<T>* bands = Bands<T>(k, {filter, in.length, out.length});
  const T* x = from.data<T>();
  T* y = to.data<T>();
  // With no inner loop, the compiler vectorises this.
  const auto interpolate = PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
    const Band<T> band = bands[along];
    const T* first = x + Offset(in, outer, band.first, inner);
    y[Offset(out, outer, along, inner)] =
        band.first_weight * first[0] + band.other_weight * first[(band.count - 1) * in.inner];
  };
  const auto average = PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
    const Band<T> band = bands[along];
    T sum = 0;
    for (int64_t i = 0; i < band.count; ++i) sum += x[Offset(in, outer, band.first + i, inner)];
    y[Offset(out, outer, along, inner)] = sum * band.first_weight;
  };
  filter == kBox ? ForEachPlace(k, out, average, CeilDiv(in.length, out.length))
                 : ForEachPlace(k, out, interpolate);
}

/// The outputs from `first` to `end - 1`.
struct Readers {
  int64_t first;
  int64_t end;
};

/// The transpose of `ResizeAxis`. Each input gathers from its readers, so sums have a fixed order.
template <typename T>
void ResizeAxisBack(const KernelCall& k, int filter, int axis, const Tensor& from,
                    const Tensor& to) {
  const AxisSplit out = SplitAt(from.shape, axis);
  const AxisSplit in = SplitAt(to.shape, axis);
  const Band<T>* bands = Bands<T>(k, {filter, in.length, out.length});
  auto* readers = k.Scratch<Readers>(in.length);
  ForEach(
      k, in.length, PLAIT_BODY(int64_t input) {
        // Both ends of the bands only ever rise.
        int64_t first = 0;
        for (int64_t end = out.length; first < end;) {
          const int64_t middle = first + (end - first) / 2;
          bands[middle].first + bands[middle].count <= input ? first = middle + 1 : end = middle;
        }
        int64_t end = first;
        while (end < out.length && bands[end].first <= input) ++end;
        readers[input] = {first, end};
      });
  const T* dy = from.data<T>();
  T* dx = to.data<T>();
  ForEachPlace(
      k, in,
      PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
        T sum = 0;
        for (int64_t i = readers[along].first; i < readers[along].end; ++i) {
          const T weight = bands[i].first == along ? bands[i].first_weight : bands[i].other_weight;
          sum += weight * dy[Offset(out, outer, i, inner)];
        }
        dx[Offset(in, outer, along, inner)] = sum;
      },
      2 * CeilDiv(out.length, in.length));
}

/// Takes the first input to the output's size, an axis at a time. Steps along the width are the
/// slower, so they are taken on the lower image.
template <typename Step>
void BothAxes(const KernelCall& k, int filter, Step step) {
  const Tensor &from = k.in[0], &to = k.out[0];
  const int first = from.shape[2] > to.shape[2] ? 2 : 3;
  const int second = 5 - first;
  if (from.shape == to.shape) return Store(k, from, to);
  if (from.shape[first] == to.shape[first]) return step(k, filter, second, from, to);
  if (from.shape[second] == to.shape[second]) return step(k, filter, first, from, to);
  const Tensor between = k.Scratch(WithExtent(from.shape, first, to.shape[first]), to.dtype);
  step(k, filter, first, from, between);
  step(k, filter, second, between, to);
}

/// The attributes with which Pooling, which is faster, does the same: boxes that tile the image.
std::optional<Attrs> AsPooling(int filter, const Shape& x, const Shape& y) {
  if (filter != kBox || x[2] % y[2] != 0 || x[3] % y[3] != 0) return std::nullopt;
  const std::string box = FormatAttr(Ints{x[2] / y[2], x[3] / y[3]});
  return Attrs{{"pool_type", "avg"}, {"kernel", box}, {"stride", box}};
}

template <typename T, typename Params>
void Resize(const Params& p, const KernelCall& k) {
  const std::optional<Attrs> pooling = AsPooling(p.filter(), k.in[0].shape, k.out[0].shape);
  pooling ? Delegate(k, "Pooling", *pooling, {k.in[0]}, k.out)
          : BothAxes(k, p.filter(), ResizeAxis<T>);
}

Shape Resized(const Shape& x, int64_t height, int64_t width) {
  PLAIT_CHECK(x.rank() == 4, "the data must have 4 axes, got ", x.rank());
  PLAIT_CHECK(x[2] > 0 && x[3] > 0 && height > 0 && width > 0,
              "images must not be empty, got sizes of ", Ints{x[2], x[3]}, " and ",
              Ints{height, width});
  return {x[0], x[1], height, width};
}

constexpr const char* kFilters[] = {"box", "linear", "linear_by_corners"};

/// The gradient rule of every operator here whose kernel is `Resize`.
template <typename Params>
Exprs ResizeGrad(const Params& p, Backward& b) {
  return {Call("_resize_grad", {b.dy(), b.x()}, {{"filter", kFilters[p.filter()]}})};
}

struct AdaptiveParams : dmlc::Parameter<AdaptiveParams> {
  Ints output_size;
  PLAIT_PARAMS(AdaptiveParams) {
    DMLC_DECLARE_FIELD(output_size)
        .set_default({})
        .describe("(height, width), or one number for both; 1 if empty.");
  }

  int filter() const { return kBox; }
};

Shape AdaptiveShape(const AdaptiveParams& p, const Shape& x) {
  PLAIT_CHECK(p.output_size.size() <= 2, "output_size must have at most two items, got ",
              p.output_size);
  return p.output_size.empty() ? Resized(x, 1, 1)
                               : Resized(x, p.output_size[0], p.output_size.back());
}

PLAIT_OP(_contrib_AdaptiveAvgPooling2D, AdaptiveParams)
    .Doc(
        "Averages images down to a given size. Along an axis of n inputs and m outputs, output i "
        "is the mean of those from floor(i n / m) to before ceil((i + 1) n / m).")
    .Input("data", "Of shape (batch, channels, height, width).")
    .DTypes(kFloats)
    .OutputShape(AdaptiveShape)
    .Gradient(ResizeGrad<AdaptiveParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Resize));

enum SizeMode { kSize, kOddScale, kLike, kToEvenDown, kToEvenUp, kToOddDown, kToOddUp };

struct BilinearParams : dmlc::Parameter<BilinearParams> {
  int64_t height;
  int64_t width;
  std::optional<double> scale_height;
  std::optional<double> scale_width;
  int mode;
  bool align_corners;
  PLAIT_PARAMS(BilinearParams) {
    DMLC_DECLARE_FIELD(height).set_default(1).describe("The new height, in the mode size.");
    DMLC_DECLARE_FIELD(width).set_default(1).describe("The new width, in the mode size.");
    DMLC_DECLARE_FIELD(scale_height)
        .set_default(std::nullopt)
        .describe("Multiplies the height, rounding down. If given, height and width are ignored.");
    DMLC_DECLARE_FIELD(scale_width).set_default(std::nullopt).describe("Goes with scale_height.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("size", kSize)
        .add_enum("odd_scale", kOddScale)
        .add_enum("like", kLike)
        .add_enum("to_even_down", kToEvenDown)
        .add_enum("to_even_up", kToEvenUp)
        .add_enum("to_odd_down", kToOddDown)
        .add_enum("to_odd_up", kToOddUp)
        .set_default(kSize)
        .describe(
            "size goes by the attributes above. odd_scale goes by the scales, but makes an odd n "
            "(n - 1) scale + 1. like copies the second input's size. The others move each extent "
            "by at most 1, to an even or an odd number.");
    DMLC_DECLARE_FIELD(align_corners)
        .set_default(true)
        .describe("Lines up the centres of the corner pixels, and not their outer corners.");
  }

  int filter() const { return align_corners ? kLinearByCorners : kLinear; }
  bool scales() const { return mode == kOddScale || (mode == kSize && scale_height); }

  int64_t NewExtent(int64_t old, int64_t given, std::optional<double> scale) const {
    const int64_t odd = old % 2;
    if (scales()) {
      const int64_t kept = mode == kOddScale ? odd : 0;
      // In float32, as MXNet has it: 10 pixels times 0.7 are 7, and not 6.
      const float scaled = static_cast<float>(old - kept) * static_cast<float>(*scale);
      PLAIT_CHECK(std::abs(scaled) < 0x1p62F, "cannot scale an extent of ", old, " by ", *scale);
      return static_cast<int64_t>(scaled) + kept;
    }
    if (mode == kSize) return given;
    const int64_t step = mode == kToEvenDown || mode == kToEvenUp ? odd : 1 - odd;
    return mode == kToEvenUp || mode == kToOddUp ? old + step : old - step;
  }
};

void BilinearShape(const BilinearParams& p, Shapes& s) {
  const Shape& x = s.in(0);
  const Shape& like = s.in(s.num_inputs() - 1);
  if (!x.known() || !like.known()) return;
  PLAIT_CHECK(like.rank() == 4, "each input must have 4 axes, got ", like.rank());
  s.SetOut(0, p.mode == kLike ? Resized(x, like[2], like[3])
                              : Resized(x, p.NewExtent(x[2], p.height, p.scale_height),
                                        p.NewExtent(x[3], p.width, p.scale_width)));
}

PLAIT_OP(_contrib_BilinearResize2D, BilinearParams)
    .Doc("Resizes images by bilinear interpolation.")
    .Input("data", "Of shape (batch, channels, height, width).")
    .OptionalInput("like", "In the mode like, images of the size wanted.",
                   [](const BilinearParams& p) { return p.mode == kLike; })
    .Check([](const BilinearParams& p) {
      PLAIT_CHECK(!p.scales() || (p.scale_height && p.scale_width),
                  "scaling needs both scale_height and scale_width");
    })
    .DTypes(kFloats)
    .InferShape(BilinearShape)
    .Gradient(ResizeGrad<BilinearParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Resize));

// The transpose of those two, and its transpose in turn.

struct FilterParams : dmlc::Parameter<FilterParams> {
  int chosen;
  PLAIT_PARAMS(FilterParams) {
    auto& field = DECLARE(manager, "filter", chosen).describe("How an output weighs its inputs.");
    for (const int filter : {kBox, kLinear, kLinearByCorners}) {
      field.add_enum(kFilters[filter], filter);
    }
  }

  int filter() const { return chosen; }
};

void ShapeOfLike(const FilterParams&, Shapes& s) {
  s.Tie(1, 0);
  if (!s.in(0).known() || !s.in(1).known()) return;
  PLAIT_CHECK(s.in(1).rank() == 4, "like must have 4 axes, got ", s.in(1).rank());
  s.SetOut(0, Resized(s.in(0), s.in(1)[2], s.in(1)[3]));
}

template <typename T>
void ResizeBack(const FilterParams& p, const KernelCall& k) {
  const std::optional<Attrs> pooling = AsPooling(p.filter(), k.out[0].shape, k.in[0].shape);
  pooling ? Delegate(k, "_pooling_grad", *pooling, k.in, k.out)
          : BothAxes(k, p.filter(), ResizeAxisBack<T>);
}

PLAIT_OP(_resize_grad, FilterParams)
    .Doc("The gradient of the input of AdaptiveAvgPooling2D or BilinearResize2D.")
    .Input("grad", "The gradient of the output.")
    .Input("like", "Has the input's shape.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(ShapeOfLike)
    .Gradient([](const FilterParams&, Backward& b) -> Exprs {
      return {Call("_resize_like", {b.dy(), b.x()}, b.attrs())};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ResizeBack));

PLAIT_OP(_resize_like, FilterParams)
    .Doc("Resizes images to the shape of others.")
    .Input("data", "Of shape (batch, channels, height, width).")
    .Input("like", "Has the output's shape.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(ShapeOfLike)
    .Gradient(ResizeGrad<FilterParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Resize));

}  // namespace
}  // namespace plait::op
