// Images as packed sequences of patches.

#include <algorithm>

#include "base/arithmetic.h"
#include "operator/common_rules.h"
#include "operator/delegate.h"
#include "operator/host_values.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/sequence/packed_rules.h"
#include "operator/window.h"

namespace plait::op {
namespace {

struct PatchParams : dmlc::Parameter<PatchParams> {
  Ints kernel;
  Ints stride;
  Ints pad;
  PLAIT_PARAMS(PatchParams) {
    DMLC_DECLARE_FIELD(kernel).describe("The patch's size: (w,), (h, w) or (d, h, w).");
    DMLC_DECLARE_FIELD(stride).set_default({1}).describe(
        "The step between patches: one number, or one for each axis.");
    DMLC_DECLARE_FIELD(pad).set_default({0}).describe(
        "Zeros added at both ends: one number, or one for each axis.");
  }

  int rank() const { return static_cast<int>(kernel.size()); }
  Ints ForEachAxis(const Ints& x, int64_t usual) const {
    return x.size() > 1 ? x : Ints(kernel.size(), x.empty() ? usual : x[0]);
  }
  WindowAttrs Window() const { return {kernel, ForEachAxis(stride, 1), {}, ForEachAxis(pad, 0)}; }
  int64_t StrideOn(int axis) const { return Window().stride[axis]; }
  int64_t PadOn(int axis) const { return Window().pad[axis]; }
};

/// The patches along each axis: enough to cover the padded image, and at least one.
Shape GridOf(const PatchParams& p, const Shape& images) {
  PLAIT_CHECK(images.rank() == p.rank() + 2, "with kernel ", p.kernel, " the data must have ",
              p.rank() + 2, " axes, got ", images.rank());
  Shape grid;
  for (int i = 0; i < p.rank(); ++i) {
    const int64_t extent = images[i + 2];
    const int64_t room = std::max<int64_t>(extent + 2 * p.PadOn(i) - p.kernel[i], 0);
    grid.push_back(extent == Shape::kUnknown ? extent : 1 + CeilDiv(room, p.StrideOn(i)));
  }
  return grid;
}

/// The images with all the zeros that their patches reach, so that `im2col` need not round.
Shape CanvasOf(const PatchParams& p, const Shape& images) {
  const Shape grid = GridOf(p, images);
  Shape canvas = images;
  for (int i = 0; i < p.rank(); ++i) canvas[i + 2] = (grid[i] - 1) * p.StrideOn(i) + p.kernel[i];
  return canvas;
}

Shape PatchesShape(const PatchParams& p, const Shape& images) {
  if (!images.has_rank()) return {Shape::kUnknown, Shape::kUnknown};
  const Shape grid = GridOf(p, images);
  if (images.known()) CountBytes(CanvasOf(p, images), DType::kFloat64);
  return {CountElements(WithAxis(grid, 0, images[0])),
          CountElements(WithAxis(Shape(p.kernel), 0, images[1]))};
}

Strided ImagesOn(const Tensor& canvas, const PatchParams& p, const Shape& images) {
  Strided inside = canvas;
  for (int i = 0; i < p.rank(); ++i) inside = inside.Slice(i + 2, p.PadOn(i), images[i + 2]);
  return inside;
}

/// The patches as `im2col` lays them out, in columns.
Strided AsColumns(const Tensor& patches, int64_t images) {
  const Shape shape{images, patches.shape[0] / images, patches.shape[1]};
  return Strided(Tensor{patches.address, shape, patches.dtype}).Permute({0, 2, 1});
}

Attrs WindowOf(const PatchParams& p) {
  return {{"kernel", FormatAttr(p.kernel)}, {"stride", FormatAttr(p.Window().stride)}};
}

void CutPatches(const PatchParams& p, const KernelCall& k) {
  const Tensor& images = k.in[0];
  Tensor canvas = images;
  if (const Shape shape = CanvasOf(p, images.shape); shape != images.shape) {
    canvas = k.Scratch(shape, images.dtype);
    Fill(k, canvas, 0);
    Copy(k, images, ImagesOn(canvas, p, images.shape));
  }
  const Strided patches = AsColumns(k.out[0], images.shape[0]);
  const Tensor columns = k.Scratch(patches.shape, images.dtype);
  Delegate(k, "im2col", WindowOf(p), {canvas}, {columns});
  Copy(k, columns, patches);
}

void ToSequences(const PatchParams& p, const KernelCall& k) {
  const Shape grid = GridOf(p, k.in[0].shape);
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> dims;
  for (int64_t image = 0; image < k.in[0].shape[0]; ++image) {
    offsets.push_back(offsets.back() + grid.size());
    dims.insert(dims.end(), grid.begin(), grid.end());
  }
  WriteIntegers(k, offsets, k.out[1]);
  WriteIntegers(k, dims, k.out[2]);
  if (k.out[0].size() > 0) CutPatches(p, k);
}

void SequencesShape(const PatchParams& p, Shapes& s) {
  s.SetOut(0, PatchesShape(p, s.in(0)));
  const int64_t count = s.in(0).has_rank() ? s.in(0)[0] : Shape::kUnknown;
  s.SetOut(1, OffsetsShape(count));
  s.SetOut(2, {count, p.rank()});
}

PLAIT_OP(image_to_sequence, PatchParams)
    .Doc(
        "Makes each image a packed sequence of its patches, line by line. The patches cover the "
        "whole padded image, and hold zeros where they reach outside it.")
    .Input("data", "Of shape (batch, channels, ...), with one more axis for each item of kernel.")
    .Output("output", "A row for each patch, channel by channel.")
    .Output("offsets", "The int32 offsets of the images.")
    .Output("dims", "For each image, the int32 number of patches along each axis.")
    .Check([](const PatchParams& p) { p.Window().Check(); })
    .InferShape(SequencesShape)
    .InferType([](const PatchParams&, Types& t) {
      t.Tie(0, 0);
      t.SetOut(1, DType::kInt32);
      t.SetOut(2, DType::kInt32);
    })
    .Gradient([](const PatchParams&, Backward& b) {
      return ApplyGradient("_image_to_sequence_grad", b);
    })
    .ReadsOnHost()
    .Portable(ToSequences, kTakesHalves);

void SumPatches(const PatchParams& p, const KernelCall& k) {
  const Tensor& images = k.out[0];
  const Strided patches = AsColumns(k.in[0], images.shape[0]);
  const Tensor columns = k.Scratch(patches.shape, images.dtype);
  Copy(k, patches, columns);
  const Tensor canvas = k.Scratch(CanvasOf(p, images.shape), images.dtype);
  Attrs attrs = WindowOf(p);
  attrs["output_size"] = FormatAttr(Extents(canvas.shape, 2, canvas.shape.rank()).extents());
  Delegate(k, "col2im", std::move(attrs), {columns}, {canvas});
  Copy(k, ImagesOn(canvas, p, images.shape), images);
}

PLAIT_OP(_image_to_sequence_grad, PatchParams)
    .Doc("Adds each patch to its place in images of zeros.")
    .Input("grad", "The gradient of the patches.")
    .Input("like", "Has the images' shape.", Port::kShapeOnly)
    .Check([](const PatchParams& p) { p.Window().Check(); })
    .DTypes(kFloats)
    .InferShape([](const PatchParams& p, Shapes& s) {
      s.Tie(1, 0);
      s.SetIn(0, PatchesShape(p, s.in(1)));
    })
    .Gradient([](const PatchParams&, Backward& b) -> Exprs {
      return {Call("image_to_sequence", {b.dy()}, b.attrs())};
    })
    .Portable(SumPatches);

}  // namespace
}  // namespace plait::op
