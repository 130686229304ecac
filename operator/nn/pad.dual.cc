// Pad adds borders to an array, and Crop takes them off.

#include <limits>

#include "operator/for_each_place.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

enum PadMode { kConstant, kEdge, kReflect };

struct PadParams : dmlc::Parameter<PadParams> {
  int mode;
  Ints pad_width;
  Scalar constant_value;
  PLAIT_PARAMS(PadParams) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("constant", kConstant)
        .add_enum("edge", kEdge)
        .add_enum("reflect", kReflect)
        .describe(
            "What a border holds: constant_value, the nearest element, or the mirror image of the "
            "elements beyond that one.");
    DMLC_DECLARE_FIELD(pad_width).describe("The widths before and after each axis in turn.");
    DMLC_DECLARE_FIELD(constant_value).set_default(0).describe("For the mode constant.");
  }

  int64_t before(int axis) const { return pad_width[2 * axis]; }
  int64_t after(int axis) const { return pad_width[2 * axis + 1]; }
};

void CheckPad(const PadParams& p) {
  constexpr int64_t kWidest = std::numeric_limits<int64_t>::max() / 4;
  for (const int64_t width : p.pad_width) {
    PLAIT_CHECK(width >= 0 && width <= kWidest, "the items of pad_width must be from 0 to ",
                kWidest, ", got ", p.pad_width);
  }
}

Shape PaddedShape(const PadParams& p, Shape shape) {
  PLAIT_CHECK(static_cast<int>(p.pad_width.size()) == 2 * shape.rank(), "pad_width ", p.pad_width,
              " must have two items for each of the data's ", shape.rank(), " axes");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == Shape::kUnknown) continue;
    const int64_t wider = std::max(p.before(axis), p.after(axis));
    const int64_t needed = p.mode == kConstant || wider == 0 ? 0 : p.mode == kEdge ? 1 : wider + 1;
    PLAIT_CHECK(shape[axis] >= needed, "this mode needs an extent of at least ", needed,
                " to pad axis ", axis, " by ", wider, ", got ", shape[axis]);
    PLAIT_CHECK(!__builtin_add_overflow(shape[axis], p.before(axis) + p.after(axis), &shape[axis]),
                "the output has too many elements along axis ", axis);
  }
  return shape;
}

/// The part of the padded array `y` that has no border on its first `axes` axes.
Strided Inside(const PadParams& p, const Tensor& y, int axes) {
  Strided inside = y;
  for (int axis = 0; axis < axes; ++axis) {
    inside = inside.Slice(axis, p.before(axis), y.shape[axis] - p.before(axis) - p.after(axis));
  }
  return inside;
}

// Borders go on from the last axis to the first, so those of an axis copy the corners too.
void PadKernel(const PadParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &y = k.out[0];
  Copy(k, x, Inside(p, y, y.shape.rank()));
  const Tensor constant = k.Scratch({}, y.dtype);
  if (p.mode == kConstant) Fill(k, constant, p.constant_value);

  for (int axis = y.shape.rank() - 1; axis >= 0; --axis) {
    const Strided lines = Inside(p, y, axis);
    const auto fill = [&](int64_t first, int64_t width, int64_t edge) {
      if (width == 0) return;
      const Strided border = lines.Slice(axis, first, width);
      if (p.mode == kConstant) return Copy(k, Strided(constant).Broadcast(border.shape), border);
      Strided source = lines.Slice(axis, p.mode == kEdge ? edge : 2 * edge - first, width);
      source.strides[axis] *= p.mode == kEdge ? 0 : -1;
      Copy(k, source, border);
    };
    const int64_t end = p.before(axis) + x.shape[axis];
    fill(0, p.before(axis), p.before(axis));
    fill(end, p.after(axis), end - 1);
  }
}

/// Adds one border of `dy`, which starts at `first` along the axis, to the items that it copied.
template <typename T>
void FoldBorder(const PadParams& p, const KernelCall& k, int axis, int64_t first, int64_t width,
                const Tensor& dy, const Tensor& dx) {
  const AxisSplit padded = SplitAt(dy.shape, axis);
  const AxisSplit bare = SplitAt(dx.shape, axis);
  const int64_t edge = first == 0 ? 0 : bare.length - 1;
  const int64_t mirrored = 2 * edge + p.before(axis) - first;
  const bool reflects = p.mode == kReflect;
  const int64_t copies = reflects ? 1 : width;
  const T* from = dy.data<T>();
  T* to = dx.data<T>();
  ForEachPlace(
      k, {bare.outer, width / copies, bare.inner},
      PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
        T& sum = to[Offset(bare, outer, reflects ? mirrored - along : edge, inner)];
        for (int64_t i = 0; i < copies; ++i) {
          sum += from[Offset(padded, outer, first + along + i, inner)];
        }
      },
      copies);
}

template <typename T>
void PadGrad(const PadParams& p, const KernelCall& k) {
  const Tensor& dx = k.out[0];
  Tensor dy = k.in[0];
  if (p.mode == kConstant || dy.shape == dx.shape) {
    return Copy(k, Inside(p, dy, dy.shape.rank()), dx);
  }
  for (int axis = 0; dy.shape != dx.shape; ++axis) {
    const int64_t extent = dx.shape[axis];
    if (dy.shape[axis] == extent) continue;
    const Shape shape = WithExtent(dy.shape, axis, extent);
    const Tensor folded = shape == dx.shape ? dx : k.Scratch(shape, dx.dtype);
    Copy(k, Strided(dy).Slice(axis, p.before(axis), extent), folded);
    if (p.before(axis) > 0) FoldBorder<T>(p, k, axis, 0, p.before(axis), dy, folded);
    if (p.after(axis) > 0) {
      FoldBorder<T>(p, k, axis, p.before(axis) + extent, p.after(axis), dy, folded);
    }
    dy = folded;
  }
}

Attrs MoveChannelWidths(const PadParams& p, int rank) {
  Ints widths;
  for (const int64_t axis : ChannelsLastShape(AxisNumbers(rank))) {
    widths.push_back(p.pad_width[2 * axis]);
    widths.push_back(p.pad_width[2 * axis + 1]);
  }
  return {{"pad_width", FormatAttr(widths)}};
}

PLAIT_OP(Pad, PadParams)
    .Alias("pad")
    .Doc("Adds a border at both ends of each axis.")
    .Input("data",
           "An array of any shape. To be reflected, an axis must be longer than its border.")
    .Check(CheckPad)
    .InferShape([](const PadParams& p, Shapes& s) {
      if (s.in(0).has_rank()) s.SetOut(0, PaddedShape(p, s.in(0)));
    })
    .Gradient([](const PadParams&, Backward& b) -> Exprs {
      return {Call("_pad_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .ChannelsLast(MoveChannelWidths)
    .Portable(PadKernel, kTakesHalves);

PLAIT_OP(_pad_grad, PadParams)
    .Doc("The gradient of Pad's input.")
    .Input("grad", "The gradient of the output.")
    .Input("like", "Has the input's shape.", Port::kShapeOnly)
    .Check(CheckPad)
    .DTypes(kFloats)
    .InferShape([](const PadParams& p, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(1).has_rank()) s.SetIn(0, PaddedShape(p, s.in(1)));
    })
    .Gradient([](const PadParams&, Backward& b) -> Exprs {
      Attrs attrs = b.attrs();
      attrs.erase("constant_value");
      return {Call("Pad", {b.dy()}, attrs)};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], PadGrad));

struct CropParams : dmlc::Parameter<CropParams> {
  int num_args;
  Ints offset;
  Ints h_w;
  bool center_crop;
  PLAIT_PARAMS(CropParams) {
    DMLC_DECLARE_FIELD(num_args).set_range(1, 2).describe("The number of inputs.");
    DMLC_DECLARE_FIELD(offset).set_default({0, 0}).describe("The window's corner: (y, x).");
    DMLC_DECLARE_FIELD(h_w).set_default({0, 0}).describe("Its size, if there is one input.");
    DMLC_DECLARE_FIELD(center_crop).set_default(false).describe("Centres it, ignoring offset.");
  }

  /// Where a window of this shape starts along axis 2 or 3 of `image`.
  int64_t Start(int axis, const Shape& image, const Shape& window) const {
    return center_crop ? (image[axis] - window[axis]) / 2 : offset[axis - 2];
  }
  Strided Window(const Tensor& image, const Shape& window) const {
    return Strided(image)
        .Slice(2, Start(2, image.shape, window), window[2])
        .Slice(3, Start(3, image.shape, window), window[3]);
  }
};

void CheckCrop(const CropParams& p) {
  PLAIT_CHECK(p.offset.size() == 2 && p.h_w.size() == 2,
              "offset and h_w must have two items each, got ", p.offset, " and ", p.h_w);
  PLAIT_CHECK(p.num_args == 2 || (p.h_w[0] > 0 && p.h_w[1] > 0),
              "with one input, h_w must be positive, got ", p.h_w);
}

Shape WindowShape(const CropParams& p, const Shape& image, const Shape& like) {
  PLAIT_CHECK(image.rank() == 4 && like.rank() == 4, "each input must have 4 axes");
  Shape window{image[0], image[1], like[2], like[3]};
  for (const int axis : {2, 3}) {
    const int64_t start = p.Start(axis, image, window);
    PLAIT_CHECK(start >= 0 && start <= image[axis] - window[axis], "a window of ", window[axis],
                " from ", start, " does not fit axis ", axis, ", of extent ", image[axis]);
  }
  return window;
}

void CropShape(const CropParams& p, Shapes& s) {
  const Shape like = p.num_args == 2 ? s.in(1) : Shape{1, 1, p.h_w[0], p.h_w[1]};
  if (s.in(0).known() && like.known()) s.SetOut(0, WindowShape(p, s.in(0), like));
}

/// Applies the call's attributes to two inputs, where it may have had one.
Expr CallWithLike(const char* name, Backward& b, Expr like) {
  Attrs attrs = b.attrs();
  attrs["num_args"] = "2";
  return Call(name, {b.dy(), like}, attrs);
}

PLAIT_OP(Crop, CropParams)
    .Doc("Cuts a window out of each image. Its size is h_w, or that of a second input's images.")
    .InputList("data", "One or two arrays of shape (batch, channels, height, width).")
    .Check(CheckCrop)
    .InferShape(CropShape)
    .InferType(TypeOfFirstInput<CropParams>)
    .Gradient([](const CropParams&, Backward& b) -> Exprs {
      return {CallWithLike("_crop_grad", b, b.x())};
    })
    .Portable([](const CropParams& p,
                 const KernelCall& k) { Copy(k, p.Window(k.in[0], k.out[0].shape), k.out[0]); },
              kTakesHalves);

PLAIT_OP(_crop_grad, CropParams)
    .Doc("The gradient of Crop's first input.")
    .Input("grad", "The gradient of the output.")
    .Input("like", "Has the input's shape.", Port::kShapeOnly)
    .Check(CheckCrop)
    .InferShape([](const CropParams& p, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(0).known() && s.in(1).known()) s.SetIn(0, WindowShape(p, s.in(1), s.in(0)));
    })
    .Gradient([](const CropParams&, Backward& b) -> Exprs {
      return {CallWithLike("Crop", b, b.x())};
    })
    .Portable(
        [](const CropParams& p, const KernelCall& k) {
          Fill(k, k.out[0], 0);
          Copy(k, k.in[0], p.Window(k.out[0], k.in[0].shape));
        },
        kTakesHalves);

}  // namespace
}  // namespace plait::op
