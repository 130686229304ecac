// The operators on boxes whose results do not depend on one another. They prepare targets and read
// predictions, so their gradients are zero.

#include "operator/for_each.h"
#include "operator/reals.h"
#include "operator/vision/box.h"
#include "operator/vision/rules.h"

namespace plait::op::vision {
namespace {

/// About how many elements' work a box takes.
constexpr int64_t kBoxWork = 16;

struct OverlapParams : dmlc::Parameter<OverlapParams> {
  int format;
  PLAIT_PARAMS(OverlapParams) {
    AsBoxFormat(DMLC_DECLARE_FIELD(format), kCorners).describe(kFormatDoc);
  }

  static Shape ResultShape(Span<const Shape> in) {
    Shape result;
    for (const Shape& boxes : in) {
      PLAIT_CHECK(boxes.rank() > 0 && boxes[boxes.rank() - 1] == 4,
                  "the last axis must hold a box's 4 numbers, got shape ", boxes);
      for (int axis = 0; axis < boxes.rank() - 1; ++axis) result.push_back(boxes[axis]);
    }
    return result;
  }
};

template <typename T>
void Overlaps(const OverlapParams& p, const KernelCall& k) {
  const T *lhs = k.in[0].data<T>(), *rhs = k.in[1].data<T>();
  T* y = k.out[0].data<T>();
  const int64_t columns = k.in[1].size() / 4;
  const int format = p.format;
  const auto body = PLAIT_BODY(int64_t i, int64_t j) {
    y[i * columns + j] =
        Box<T>::Read(lhs + 4 * i, format).Overlap(Box<T>::Read(rhs + 4 * j, format));
  };
  ForEach(k, {k.in[0].size() / 4, columns}, body, 4);
}

PLAIT_OP(_contrib_box_iou, OverlapParams)
    .Doc("The intersection over the union, for each box of one array with each box of another.")
    .Input("lhs", "Of shape (..., 4). Its other axes come first in the result.")
    .Input("rhs", "Of shape (..., 4).")
    .DTypes(kFloats)
    .InferShape(InferResult<OverlapParams>)
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Overlaps));

void InferEncoding(const NoParams&, Shapes& s) {
  s.SetIn(4, {4});
  s.SetIn(5, {4});
  s.SetIn(2, {kAny, kAny, 4});
  const int64_t batch = s.in(2)[0], count = s.in(2)[1];
  s.SetIn(0, {batch, count});
  s.SetIn(1, {batch, count});
  s.SetIn(3, {batch, kAny, 4});
  s.Tie(2, 0);
  s.Tie(2, 1);
}

template <typename T>
void Encode(const NoParams&, const KernelCall& k) {
  const T *samples = k.in[0].data<T>(), *matches = k.in[1].data<T>();
  const T *anchors = k.in[2].data<T>(), *refs = k.in[3].data<T>();
  const T *means = k.in[4].data<T>(), *stds = k.in[5].data<T>();
  T *targets = k.out[0].data<T>(), *masks = k.out[1].data<T>();
  const int64_t count = k.in[2].shape[1], num_refs = k.in[3].shape[1];
  const auto body = PLAIT_BODY(int64_t image, int64_t anchor) {
    const int64_t i = image * count + anchor, match = Convert<int64_t>(matches[i]);
    const bool is_positive = samples[i] > T(0.5) && matches[i] > -1 && match < num_refs;
    BoxCode<T> code{};
    if (is_positive) {
      const Box<T> ref = Box<T>::Read(refs + 4 * (image * num_refs + match));
      code = Box<T>::Read(anchors + 4 * i).Encode(ref);
      code = (code - BoxCode<T>::Read(means)) / BoxCode<T>::Read(stds);
    }
    code.Write(targets + 4 * i);
    for (int side = 0; side < 4; ++side) masks[4 * i + side] = is_positive;
  };
  ForEach(k, {k.in[2].shape[0], count}, body, kBoxWork);
}

PLAIT_OP(_contrib_box_encode, NoParams)
    .Doc(
        "Gives each positive anchor its regression target: how its centre must move, in its own "
        "widths and heights, and the logarithms of how much those must grow.")
    .Input("samples", "Of shape (batch, anchors). Above 0.5 marks a positive anchor.")
    .Input("matches", "Of the same shape: indices into refs. One out of range is not positive.")
    .Input("anchors", "Corners, of shape (batch, anchors, 4).")
    .Input("refs", "The corners of the true boxes, of shape (batch, boxes, 4).")
    .Input("means", "Four numbers to subtract from each target.")
    .Input("stds", "Four numbers to divide by after that.")
    .Output("output0", "The targets, shaped like the anchors; 0 where one is not positive.")
    .Output("output1", "1 for the four numbers of a positive anchor, and else 0.")
    .DTypes(kFloats)
    .InferShape(InferEncoding)
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Encode));

struct DecodeParams : dmlc::Parameter<DecodeParams> {
  Scalar std0, std1, std2, std3;
  Scalar clip;
  int format;
  PLAIT_PARAMS(DecodeParams) {
    DMLC_DECLARE_FIELD(std0).set_default(1).describe("Multiplies the move in x.");
    DMLC_DECLARE_FIELD(std1).set_default(1).describe("Multiplies the move in y.");
    DMLC_DECLARE_FIELD(std2).set_default(1).describe("Multiplies the width's logarithm.");
    DMLC_DECLARE_FIELD(std3).set_default(1).describe("Multiplies the height's logarithm.");
    DMLC_DECLARE_FIELD(clip).set_default(-1).describe(
        "If positive, the most that those logarithms may then be.");
    AsBoxFormat(DMLC_DECLARE_FIELD(format), kCentre).describe(kFormatDoc);
  }

  static Shape ResultShape(Span<const Shape> in) {
    CheckFits("data", in[0], {kAny, kAny, 4}, "batch, anchors, a code");
    CheckFits("anchors", in[1], {1, in[0][1], 4}, "1, anchors, a box");
    return in[0];
  }
};

template <typename T>
void Decode(const DecodeParams& p, const KernelCall& k) {
  const T *codes = k.in[0].data<T>(), *anchors = k.in[1].data<T>();
  T* boxes = k.out[0].data<T>();
  const BoxCode<T> stds{p.std0.As<T>(), p.std1.As<T>(), p.std2.As<T>(), p.std3.As<T>()};
  const T most = p.clip.As<T>() > 0 ? p.clip.As<T>() : std::numeric_limits<T>::infinity();
  const int64_t count = k.in[0].shape[1];
  const int format = p.format;
  const auto body = PLAIT_BODY(int64_t image, int64_t anchor) {
    const int64_t place = 4 * (image * count + anchor);
    BoxCode<T> code = BoxCode<T>::Read(codes + place) * stds;
    code.width = Min(code.width, most);
    code.height = Min(code.height, most);
    Box<T>::Read(anchors + 4 * anchor, format).Decode(code).Write(boxes + place);
  };
  ForEach(k, {k.in[0].shape[0], count}, body, kBoxWork);
}

PLAIT_OP(_contrib_box_decode, DecodeParams)
    .Doc("Turns codes such as box_encode makes into the corners of boxes.")
    .Input("data", "Of shape (batch, anchors, 4).")
    .Input("anchors", "Of shape (1, anchors, 4), in the given format.")
    .DTypes(kFloats)
    .InferShape(InferResult<DecodeParams>)
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Decode));

struct PriorParams : dmlc::Parameter<PriorParams> {
  Reals sizes;
  Reals ratios;
  bool clip;
  Reals steps;
  Reals offsets;
  PLAIT_PARAMS(PriorParams) {
    DMLC_DECLARE_FIELD(sizes).set_default({1}).describe("As fractions of the image's height.");
    DMLC_DECLARE_FIELD(ratios).set_default({1}).describe("Of width to height.");
    DMLC_DECLARE_FIELD(clip).set_default(false).describe("Cuts the boxes to lie in the image.");
    DMLC_DECLARE_FIELD(steps).set_default({-1, -1}).describe(
        "From one pixel's centre to the next, in y and x. Unless both are positive, the pixels "
        "span the image.");
    DMLC_DECLARE_FIELD(offsets)
        .set_default({0.5, 0.5})
        .describe("Where the first centre is, in steps of y and x.");
  }

  void Check() const {
    PLAIT_CHECK(!sizes.empty() && !ratios.empty(), "sizes and ratios must not be empty");
    PLAIT_CHECK(steps.size() == 2 && offsets.size() == 2,
                "steps and offsets must each have 2 items, got ", FormatAttr(steps), " and ",
                FormatAttr(offsets));
  }
  int64_t kinds() const { return static_cast<int64_t>(sizes.size() + ratios.size()) - 1; }
  Shape ResultShape(Span<const Shape> in) const {
    CheckImages("data", in[0]);
    CountBytes({in[0][2], in[0][3], kinds()}, DType::kFloat64);
    return {1, in[0][2] * in[0][3] * kinds(), 4};
  }
};

template <typename T>
void Priors(const PriorParams& p, const KernelCall& k) {
  const int64_t rows = k.in[0].shape[2], columns = k.in[0].shape[3], kinds = p.kinds();
  const bool has_steps = p.steps[0] > 0 && p.steps[1] > 0, clip = p.clip;
  const T down = has_steps ? T(p.steps[0]) : 1 / T(rows);
  const T right = has_steps ? T(p.steps[1]) : 1 / T(columns);
  const T first_row = T(p.offsets[0]), first_column = T(p.offsets[1]);
  const auto num_sizes = static_cast<int64_t>(p.sizes.size());
  T* boxes = k.out[0].data<T>();
  for (int64_t kind = 0; kind < kinds; ++kind) {
    const double size = p.sizes[kind < num_sizes ? kind : 0];
    const double stretch = std::sqrt(p.ratios[kind < num_sizes ? 0 : kind - num_sizes + 1]);
    const T width = T(size * stretch) * T(rows) / T(columns), height = T(size / stretch);
    const auto body = PLAIT_BODY(int64_t y, int64_t x) {
      const Box<T> box =
          Box<T>::Around((T(x) + first_column) * right, (T(y) + first_row) * down, width, height);
      (clip ? box.Clipped(1, 1) : box).Write(boxes + 4 * ((y * columns + x) * kinds + kind));
    };
    ForEach(k, {rows, columns}, body, 4);
  }
}

PLAIT_OP(_contrib_MultiBoxPrior, PriorParams)
    .Doc(
        "The anchors of SSD, as corners in an image of side 1. Each pixel has one of each size at "
        "the first ratio, and then one of each other ratio at the first size.")
    .Input("data", "Of shape (batch, channels, height, width).", Port::kShapeOnly)
    .Check(std::mem_fn(&PriorParams::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<PriorParams>)
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Priors));

}  // namespace
}  // namespace plait::op::vision
