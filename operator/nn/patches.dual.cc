// im2col and col2im: an image's windows as the columns of a matrix. Each is the other's gradient.

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/window.h"

namespace plait::op {
namespace {

template <bool kHasOutputSize>
struct PatchParams : dmlc::Parameter<PatchParams<kHasOutputSize>>, WindowAttrs {
  Ints output_size;
  PLAIT_PARAMS(PatchParams) {
    if (kHasOutputSize) {
      DMLC_DECLARE_FIELD(output_size)
          .describe("The image's size, with an item for each of kernel.");
    }
    DMLC_DECLARE_FIELD(kernel).describe("The window's size: (w,), (h, w) or (d, h, w).");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("The step between windows; 1 if empty.");
    DMLC_DECLARE_FIELD(dilate).set_default({}).describe("The step within a window; 1 if empty.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("Zeros added at both ends; none if empty.");
  }
};

using ToColumnsParams = PatchParams<false>;
using ToImageParams = PatchParams<true>;

Shape PaddedShape(const Shape& image, const Window& w) {
  return {image[0], image[1], w.depth.padded(), w.height.padded(), w.width.padded()};
}

Shape ColumnsShape(const WindowAttrs& p, const Shape& image) {
  const Shape outputs = Extents(p.OutputShape(image), 2, image.rank());
  Shape rows(p.kernel);
  rows.push_back(image[1]);
  if (image.known()) CountBytes(PaddedShape(image, p.Over(image)), DType::kFloat64);
  return {image[0], CountElements(rows), CountElements(outputs)};
}

Tensor Padded(const KernelCall& k, const Tensor& image, const Window& w) {
  const Shape shape = PaddedShape(image.shape, w);
  if (shape.size() == image.size()) return {image.address, shape, image.dtype};
  Tensor padded = k.Scratch(shape, image.dtype);
  Fill(k, padded, 0);
  const Strided inside = Strided(padded)
                             .Slice(2, w.depth.pad, w.depth.input)
                             .Slice(3, w.height.pad, w.height.input)
                             .Slice(4, w.width.pad, w.width.input);
  Copy(k, Tensor{image.address, inside.shape, image.dtype}, inside);
  return padded;
}

// The windows are a view of the padded image in which elements repeat.
void ToColumns(const WindowAttrs& p, const KernelCall& k) {
  const Window w = p.Over(k.in[0].shape);
  const WindowAxis axes[] = {w.depth, w.height, w.width};
  const Strided image = Padded(k, k.in[0], w);
  Strided windows = image;
  for (int i = 0; i < 3; ++i) {
    windows.shape[i + 2] = axes[i].kernel;
    windows.strides[i + 2] *= axes[i].kernel > 1 ? axes[i].dilate : 0;
    windows.shape.push_back(axes[i].output);
    windows.strides.push_back(image.strides[i + 2] * (axes[i].output > 1 ? axes[i].stride : 0));
  }
  Copy(k, windows, Tensor{k.out[0].address, windows.shape, k.out[0].dtype});
}

/// The windows along one axis whose item `tap` is not in the padding.
struct Reach {
  Reach(const WindowAxis& axis, int64_t tap) : stride(axis.stride) {
    const int64_t shift = tap * axis.dilate - axis.pad;
    first = CeilDiv(std::max<int64_t>(-shift, 0), stride);
    const int64_t end = CeilDiv(std::max<int64_t>(axis.input - shift, 0), stride);
    count = std::max<int64_t>(std::min(end, axis.output) - first, 0);
    first_pixel = first * stride + shift;
  }

  int64_t stride;
  int64_t first;
  int64_t count;
  int64_t first_pixel;
};

// For one tap, no two windows meet in a pixel. So the sums need no atomics, and have a fixed order.
template <typename T>
void ToImage(const WindowAttrs& p, const KernelCall& k) {
  const Shape& shape = k.out[0].shape;
  const Window w = p.Over(shape);
  const int64_t taps = w.taps();
  const T* columns = k.in[0].data<T>();
  T* image = k.out[0].data<T>();
  Fill(k, k.out[0], 0);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Reach z(w.depth, tap / w.width.kernel / w.height.kernel);
    const Reach y(w.height, tap / w.width.kernel % w.height.kernel);
    const Reach x(w.width, tap % w.width.kernel);
    ForEach(
        k, LoopBounds{shape[0] * shape[1] * z.count * y.count, x.count},
        PLAIT_BODY(int64_t row, int64_t column) {
          const int64_t plane = row / y.count / z.count;
          const int64_t d = row / y.count % z.count;
          const int64_t h = row % y.count;
          const int64_t from_slice = (plane * taps + tap) * w.depth.output + z.first + d;
          const int64_t from_row = from_slice * w.height.output + y.first + h;
          const int64_t to_slice = plane * w.depth.input + z.first_pixel + d * z.stride;
          const int64_t to_row = to_slice * w.height.input + y.first_pixel + h * y.stride;
          image[to_row * w.width.input + x.first_pixel + column * x.stride] +=
              columns[from_row * w.width.output + x.first + column];
        });
  }
}

void CheckToImage(const ToImageParams& p) {
  p.Check();
  PLAIT_CHECK(p.output_size.size() == p.kernel.size(), "output_size ", p.output_size,
              " must have as many items as kernel ", p.kernel);
  CountBytes(Shape(p.output_size), DType::kFloat64);
}

Shape ImageShape(const ToImageParams& p, const Shape& columns) {
  PLAIT_CHECK(columns.rank() == 3, "the data must have 3 axes, got ", columns.rank());
  const int64_t taps = CountElements(Shape(p.kernel));
  PLAIT_CHECK(columns[1] % taps == 0, "the ", taps, " items of a window must divide the data's ",
              columns[1], " rows");
  Shape image{columns[0], columns[1] / taps};
  for (const int64_t extent : p.output_size) image.push_back(extent);
  const int64_t windows = ColumnsShape(p, image)[2];
  PLAIT_CHECK(columns[2] == windows, "the data must have a column for each of the ", windows,
              " windows, got ", columns[2]);
  return image;
}

Exprs ToImageGrad(const WindowAttrs&, Backward& b) {
  Attrs attrs = b.attrs();
  attrs.erase("output_size");
  return {Call("im2col", {b.dy()}, attrs)};
}

constexpr DTypeSet kSummed = kReals | kIntegers;

PLAIT_OP(im2col, ToColumnsParams)
    .Doc(
        "Lays out the windows of a convolution as columns. The result has the shape (batch, "
        "channels * items in a window, windows).")
    .Input("data", "Of shape (batch, channels, ...), with one more axis for each item of kernel.")
    .Check([](const WindowAttrs& p) { p.Check(); })
    .OutputShape(ColumnsShape)
    .Gradient([](const WindowAttrs&, Backward& b) -> Exprs {
      return {Call("_im2col_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable(ToColumns, kTakesHalves);

PLAIT_OP(col2im, ToImageParams)
    .Doc("The transpose of im2col: adds each column to its window of an image of zeros.")
    .Input("data", "Of shape (batch, channels * items in a window, windows).")
    .Check(CheckToImage)
    .DTypes(kNumbers)
    .OutputShape(ImageShape)
    .Gradient(ToImageGrad)
    .Dual(PLAIT_BY_TYPE(kSummed, out[0], ToImage));

PLAIT_OP(_im2col_grad, ToColumnsParams)
    .Doc("col2im, into an image of another array's shape.")
    .Input("grad", "The gradient of the columns.")
    .Input("like", "Has the image's shape.", Port::kShapeOnly)
    .Check([](const WindowAttrs& p) { p.Check(); })
    .DTypes(kNumbers)
    .InferShape([](const WindowAttrs& p, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(1).has_rank()) s.SetIn(0, ColumnsShape(p, s.in(1)));
    })
    .Gradient(ToImageGrad)
    .Dual(PLAIT_BY_TYPE(kSummed, out[0], ToImage));

}  // namespace
}  // namespace plait::op
