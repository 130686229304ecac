// Operators that reorder and cut arrays.

#include <algorithm>

#include "operator/axes.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

struct TransposeParams : dmlc::Parameter<TransposeParams> {
  Ints axes;
  PLAIT_PARAMS(TransposeParams) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe(
        "For each axis of the result, the input's axis. By default their order is reversed.");
  }

  Ints Order(int rank) const {
    PLAIT_CHECK(axes.empty() || static_cast<int>(axes.size()) == rank, "axes must list all ", rank,
                " axes, got ", axes);
    Ints order;
    for (int i = 0; i < rank; ++i) {
      order.push_back(NormalizeAxis(axes.empty() ? -1 - i : axes[i], rank));
    }
    return order;
  }
};

Ints Inverse(const Ints& order) {
  Ints inverse = order;
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  return inverse;
}

Shape Permuted(const Shape& shape, const Ints& order) {
  Shape permuted;
  for (const int64_t axis : order) permuted.push_back(shape.extents()[axis]);
  return permuted;
}

template <typename Params>
void PermutedShape(const Params& p, Shapes& s) {
  if (const Shape& x = s.in(0); x.has_rank()) s.SetOut(0, Permuted(x, p.Order(x.rank())));
  if (const Shape& y = s.out(0); y.has_rank()) s.SetIn(0, Permuted(y, Inverse(p.Order(y.rank()))));
}

Exprs TransposeGrad(const TransposeParams& p, Backward& b) {
  const Ints back = Inverse(p.Order(static_cast<int>(p.axes.size())));
  return {Call("transpose", {b.dy()}, {{"axes", FormatAttr(back)}})};
}

template <typename Params>
void PermuteKernel(const Params& p, const KernelCall& k) {
  Copy(k, Strided(k.in[0]).Permute(p.Order(k.in[0].shape.rank())), k.out[0]);
}

PLAIT_OP(transpose, TransposeParams)
    .Doc("Reorders the axes.")
    .Input("data", "An array of any shape.")
    .Check([](const TransposeParams& p) { MarkAxes(p.axes, static_cast<int>(p.axes.size())); })
    .InferShape(PermutedShape<TransposeParams>)
    .Gradient(TransposeGrad)
    .Portable(PermuteKernel<TransposeParams>, kTakesHalves);

struct SwapAxisParams : dmlc::Parameter<SwapAxisParams> {
  int64_t dim1;
  int64_t dim2;
  PLAIT_PARAMS(SwapAxisParams) {
    DMLC_DECLARE_FIELD(dim1).set_default(0).describe("One axis.");
    DMLC_DECLARE_FIELD(dim2).set_default(0).describe("The other.");
  }

  Ints Order(int rank) const {
    Shape order = AxisNumbers(rank);
    std::swap(order[NormalizeAxis(dim1, rank)], order[NormalizeAxis(dim2, rank)]);
    return order.extents();
  }
};

PLAIT_OP(SwapAxis, SwapAxisParams)
    .Alias("swapaxes")
    .Doc("Exchanges two axes.")
    .Input("data", "An array of at least one axis.")
    .InferShape(PermutedShape<SwapAxisParams>)
    .Gradient([](const SwapAxisParams&, Backward& b) -> Exprs {
      return {Call("SwapAxis", {b.dy()}, b.attrs())};
    })
    .Portable(PermuteKernel<SwapAxisParams>, kTakesHalves);

struct ReverseParams : dmlc::Parameter<ReverseParams> {
  Ints axis;
  PLAIT_PARAMS(ReverseParams) { DMLC_DECLARE_FIELD(axis).describe("The axes to reverse."); }
};

void ReverseShape(const ReverseParams& p, Shapes& s) {
  s.Tie(0, 0);
  if (s.in(0).has_rank()) MarkAxes(p.axis, s.in(0).rank());
}

void ReverseKernel(const ReverseParams& p, const KernelCall& k) {
  Strided x(k.in[0]);
  for (const int64_t axis : p.axis) {
    const int at = NormalizeAxis(axis, x.shape.rank());
    x.base += (x.shape[at] - 1) * x.strides[at] * x.width;
    x.strides[at] = -x.strides[at];
  }
  Copy(k, x, k.out[0]);
}

PLAIT_OP(reverse, ReverseParams)
    .Alias("flip")
    .Doc("Reverses the order of the elements along some axes.")
    .Input("data", "An array of any shape.")
    .ChannelsLast([](const ReverseParams& p, int rank) {
      return MoveAxesAttr("axis", p.axis, rank);
    })
    .InferShape(ReverseShape)
    .Gradient([](const ReverseParams&, Backward& b) -> Exprs {
      return {Call("reverse", {b.dy()}, b.attrs())};
    })
    .Portable(ReverseKernel, kTakesHalves);

struct BlockParams : dmlc::Parameter<BlockParams> {
  int64_t block_size;
  PLAIT_PARAMS(BlockParams) {
    DMLC_DECLARE_FIELD(block_size).set_lower_bound(1).describe("The side of a block of pixels.");
  }
};

void CheckImages(const Shape& x) {
  PLAIT_CHECK(x.rank() == 4, "the input must be (batch, channels, height, width), got rank ",
              x.rank());
}

Shape DepthToSpaceShape(const BlockParams& p, const Shape& x) {
  CheckImages(x);
  const int64_t side = p.block_size;
  const int64_t area = CountElements({side, side});
  PLAIT_CHECK(x[1] % area == 0, "the channels must be a multiple of block_size squared, ", area,
              ", got ", x[1]);
  return {x[0], x[1] / area, CountElements({x[2], side}), CountElements({x[3], side})};
}

Shape SpaceToDepthShape(const BlockParams& p, const Shape& x) {
  CheckImages(x);
  const int64_t side = p.block_size;
  PLAIT_CHECK(x[2] % side == 0 && x[3] % side == 0,
              "the height and width must be multiples of block_size, ", side);
  return {x[0], CountElements({x[1], side, side}), x[2] / side, x[3] / side};
}

// Both forms as (batch, channel, block's row, row in it, block's column, column in it).
struct Blocks {
  static Blocks Of(const BlockParams& p, Tensor deep, Tensor wide) {
    const int64_t side = p.block_size;
    wide.shape = {wide.shape[0], wide.shape[1], deep.shape[2], side, deep.shape[3], side};
    deep.shape = {deep.shape[0], side, side, wide.shape[1], deep.shape[2], deep.shape[3]};
    return {Strided(deep).Permute({0, 3, 4, 1, 5, 2}), wide};
  }

  Strided deep;
  Strided wide;
};

void DepthToSpaceKernel(const BlockParams& p, const KernelCall& k) {
  const Blocks blocks = Blocks::Of(p, k.in[0], k.out[0]);
  Copy(k, blocks.deep, blocks.wide);
}

void SpaceToDepthKernel(const BlockParams& p, const KernelCall& k) {
  const Blocks blocks = Blocks::Of(p, k.out[0], k.in[0]);
  Copy(k, blocks.wide, blocks.deep);
}

PLAIT_OP(depth_to_space, BlockParams)
    .Doc("Spreads each pixel's channels over a block of pixels. It undoes space_to_depth.")
    .Input("data", "(batch, block_size * block_size * channels, height, width).")
    .OutputShape(DepthToSpaceShape)
    .Gradient([](const BlockParams&, Backward& b) -> Exprs {
      return {Call("space_to_depth", {b.dy()}, b.attrs())};
    })
    .Portable(DepthToSpaceKernel, kTakesHalves);

PLAIT_OP(space_to_depth, BlockParams)
    .Doc("Makes one pixel of each block, whose channels are those of its pixels, row by row.")
    .Input("data", "(batch, channels, height, width).")
    .OutputShape(SpaceToDepthShape)
    .Gradient([](const BlockParams&, Backward& b) -> Exprs {
      return {Call("depth_to_space", {b.dy()}, b.attrs())};
    })
    .Portable(SpaceToDepthKernel, kTakesHalves);

struct SliceAxisParams : dmlc::Parameter<SliceAxisParams> {
  int64_t axis;
  int64_t begin;
  std::optional<int64_t> end;
  PLAIT_PARAMS(SliceAxisParams) {
    DMLC_DECLARE_FIELD(axis).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(begin).describe("The first position; negative counts from the end.");
    DMLC_DECLARE_FIELD(end).describe("The position after the last, or None to go to the end.");
  }

  // The first position and the count, by Python's rules.
  std::pair<int64_t, int64_t> Range(int64_t extent) const {
    const auto place = [&](int64_t i) {
      return std::clamp<int64_t>(i < 0 ? i + extent : i, 0, extent);
    };
    return {place(begin), std::max<int64_t>(place(end.value_or(extent)) - place(begin), 0)};
  }

  Shape SlicedShape(const Shape& x) const {
    if (!x.has_rank()) return x;
    const int at = NormalizeAxis(axis, x.rank());
    return x[at] == Shape::kUnknown ? x : WithExtent(x, at, Range(x[at]).second);
  }

  Strided Slice(const Strided& x) const {
    const int at = NormalizeAxis(axis, x.shape.rank());
    const auto [first, count] = Range(x.shape[at]);
    return x.Slice(at, first, count);
  }
};

PLAIT_OP(slice_axis, SliceAxisParams)
    .Doc("A range of positions along one axis. As in Python, bounds beyond the ends are clipped.")
    .Input("data", "An array of at least one axis.")
    .ChannelsLast([](const SliceAxisParams& p, int rank) {
      return MoveAxisAttr("axis", p.axis, rank);
    })
    .InferShape([](const SliceAxisParams& p, Shapes& s) { s.SetOut(0, p.SlicedShape(s.in(0))); })
    .Gradient([](const SliceAxisParams&, Backward& b) -> Exprs {
      return {Call("_slice_axis_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable([](const SliceAxisParams& p,
                 const KernelCall& k) { Copy(k, p.Slice(k.in[0]), k.out[0]); },
              kTakesHalves);

void SliceAxisGradKernel(const SliceAxisParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  Copy(k, k.in[0], p.Slice(k.out[0]));
}

PLAIT_OP(_slice_axis_grad, SliceAxisParams)
    .Doc("Puts a slice back in its place, among zeros.")
    .Input("data", "The slice.")
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .InferShape([](const SliceAxisParams& p, Shapes& s) {
      s.SetIn(0, p.SlicedShape(s.in(1)));
      s.SetOut(0, s.in(1));
    })
    .Gradient([](const SliceAxisParams&, Backward& b) -> Exprs {
      return {Call("slice_axis", {b.dy()}, b.attrs())};
    })
    .Portable(SliceAxisGradKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
