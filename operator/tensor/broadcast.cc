// Stretching or repeating an array to a larger shape, and summing it back.

#include <algorithm>

#include "operator/attr_checks.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

void CheckStretches(const Shape& from, const Shape& to) {
  PLAIT_CHECK(from.rank() <= to.rank(), "the shape ", from, " does not broadcast to ", to,
              ", which has fewer axes");
  for (int axis = 0; axis < from.rank(); ++axis) {
    const int64_t target = to[axis + to.rank() - from.rank()];
    PLAIT_CHECK(from[axis] == 1 || from[axis] == target, "the shape ", from,
                " does not broadcast to ", to, ": axis ", axis, " must have extent 1 or ", target);
  }
}

template <typename Params>
void BroadcastKernel(const Params&, const KernelCall& k) {
  Copy(k, Strided(k.in[0]).Broadcast(k.out[0].shape), k.out[0]);
}

template <typename Params>
Exprs SumBack(const Params&, Backward& b) {
  return {Call("_sum_like", {b.dy(), b.x()})};
}

struct BroadcastToParams : dmlc::Parameter<BroadcastToParams> {
  Ints shape;
  PLAIT_PARAMS(BroadcastToParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape; 0 keeps the input's extent.");
  }
};

void CheckBroadcastTo(const BroadcastToParams& p) { CheckShapeAttr(p.shape); }

Shape BroadcastToShape(const BroadcastToParams& p, const Shape& x) {
  Shape y(p.shape);
  const int added = y.rank() - x.rank();
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (y[axis] == 0) y[axis] = axis < added ? 1 : x[axis - added];
  }
  CheckStretches(x, y);
  return y;
}

PLAIT_OP(broadcast_to, BroadcastToParams)
    .Doc("Repeats elements along axes of extent 1, and along new leading axes, to fill a shape.")
    .Input("data", "An array of any shape.")
    .Check(CheckBroadcastTo)
    .OutputShape(BroadcastToShape)
    .Gradient(SumBack<BroadcastToParams>)
    .Portable(BroadcastKernel<BroadcastToParams>, kTakesHalves);

struct BroadcastAxisParams : dmlc::Parameter<BroadcastAxisParams> {
  Ints axis;
  Ints size;
  PLAIT_PARAMS(BroadcastAxisParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to stretch, each of extent 1.");
    DMLC_DECLARE_FIELD(size).set_default({}).describe("Their new extents.");
  }
};

void CheckBroadcastAxis(const BroadcastAxisParams& p) {
  PLAIT_CHECK(p.axis.size() == p.size.size(), "axis and size must be equally long, got ", p.axis,
              " and ", p.size);
  PLAIT_CHECK(Shape(p.size).known(), "the size ", p.size, " has a negative extent");
}

void BroadcastAxisShape(const BroadcastAxisParams& p, Shapes& s) {
  Shape y = s.in(0);
  if (!y.has_rank()) return;
  MarkAxes(p.axis, y.rank());
  for (size_t i = 0; i < p.axis.size(); ++i) {
    int64_t& extent = y[NormalizeAxis(p.axis[i], y.rank())];
    PLAIT_CHECK(extent == 1 || extent == Shape::kUnknown, "axis ", p.axis[i],
                " must have extent 1, got ", extent);
    extent = p.size[i];
  }
  s.SetOut(0, y);
}

PLAIT_OP(broadcast_axis, BroadcastAxisParams)
    .Alias("broadcast_axes")
    .Doc("Repeats elements along the named axes, to give them new extents.")
    .Input("data", "An array of any shape.")
    .Check(CheckBroadcastAxis)
    .ChannelsLast([](const BroadcastAxisParams& p, int rank) {
      return MoveAxesAttr("axis", p.axis, rank);
    })
    .InferShape(BroadcastAxisShape)
    .Gradient(SumBack<BroadcastAxisParams>)
    .Portable(BroadcastKernel<BroadcastAxisParams>, kTakesHalves);

struct BroadcastLikeParams : dmlc::Parameter<BroadcastLikeParams> {
  Ints lhs_axes;
  Ints rhs_axes;
  PLAIT_PARAMS(BroadcastLikeParams) {
    DMLC_DECLARE_FIELD(lhs_axes).set_default({}).describe("The axes to stretch; all by default.");
    DMLC_DECLARE_FIELD(rhs_axes).set_default({}).describe("The axes that give their extents.");
  }
};

void CheckBroadcastLike(const BroadcastLikeParams& p) {
  PLAIT_CHECK(p.lhs_axes.size() == p.rhs_axes.size(),
              "lhs_axes and rhs_axes must be equally long, got ", p.lhs_axes, " and ", p.rhs_axes);
}

Shape BroadcastLikeShape(const BroadcastLikeParams& p, const Shape& lhs, const Shape& rhs) {
  Shape y = p.lhs_axes.empty() ? rhs : lhs;
  for (size_t i = 0; i < p.lhs_axes.size(); ++i) {
    y[NormalizeAxis(p.lhs_axes[i], lhs.rank())] = rhs[NormalizeAxis(p.rhs_axes[i], rhs.rank())];
  }
  CheckStretches(lhs, y);
  return y;
}

PLAIT_OP(broadcast_like, BroadcastLikeParams)
    .Doc("Broadcasts lhs to the shape of rhs, or some of its axes to the extents of some of those.")
    .Input("lhs", "Gives the elements.")
    .Input("rhs", "Gives the shape.", Port::kShapeOnly)
    .Check(CheckBroadcastLike)
    .OutputShape(BroadcastLikeShape)
    .InferType(TypeOfFirstInput<BroadcastLikeParams>)
    .Gradient(SumBack<BroadcastLikeParams>)
    .Portable(BroadcastKernel<BroadcastLikeParams>, kTakesHalves);

void SumLikeShape(const NoParams&, Shapes& s) {
  s.Tie(1, 0);
  if (s.in(0).known() && s.in(1).known()) CheckStretches(s.in(1), s.in(0));
}

void SumLikeKernel(const NoParams&, const KernelCall& k) {
  Reduce(k, Reduction::kSum, k.in[0], k.out[0], k.req[0]);
}

PLAIT_OP(_sum_like, NoParams)
    .Doc("Sums an array down to a shape that broadcasts to its own.")
    .Input("data", "The array to sum.")
    .Input("like", "Gives the shape.", Port::kShapeOnly)
    .DTypes(kNumbers)
    .InferShape(SumLikeShape)
    .InPlace(0)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("broadcast_like", {b.dy(), b.x()})};
    })
    .Portable(SumLikeKernel, kAccumulates | kTakesHalvesOnGpu);

// Repeating as a broadcast: the input seen with shape `from` is stretched to the result seen with
// shape `to`.
struct Stretch {
  Shape from;
  Shape to;
};

struct RepeatParams : dmlc::Parameter<RepeatParams> {
  int64_t repeats;
  std::optional<int64_t> axis;
  PLAIT_PARAMS(RepeatParams) {
    DMLC_DECLARE_FIELD(repeats).set_lower_bound(0).describe("The copies of each element.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axis to grow; None flattens first.");
  }

  Shape ResultShape(const Shape& x) const {
    if (!axis) return {CountElements({CountElements(x), repeats})};
    const int at = NormalizeAxis(*axis, x.rank());
    return WithExtent(x, at, CountElements({x[at], repeats}));
  }

  Stretch AsStretch(const Shape& x) const {
    const auto [outer, length, inner] = axis ? SplitAt(x, *axis) : AxisSplit{1, x.size(), 1};
    return {{outer * length, 1, inner}, {outer * length, repeats, inner}};
  }
};

struct TileParams : dmlc::Parameter<TileParams> {
  Ints reps;
  PLAIT_PARAMS(TileParams) {
    DMLC_DECLARE_FIELD(reps).describe(
        "The copies along each axis. If it is shorter or longer than the shape, the shorter of the "
        "two gets ones in front.");
  }

  Shape ResultShape(const Shape& x) const {
    PLAIT_CHECK(Shape(reps).known(), "reps must not be negative, got ", reps);
    const Shape pairs = AsStretch(x).to;
    Shape y;
    for (int axis = 0; axis < pairs.rank(); axis += 2) {
      y.push_back(CountElements({pairs[axis], pairs[axis + 1]}));
    }
    return y;
  }

  Stretch AsStretch(const Shape& x) const {
    const auto from_end = [](const Ints& list, size_t place) {
      return place <= list.size() ? list[list.size() - place] : 1;
    };
    Stretch stretch;
    for (size_t place = std::max(reps.size(), x.extents().size()); place > 0; --place) {
      const int64_t extent = from_end(x.extents(), place);
      stretch.from.push_back(1);
      stretch.from.push_back(extent);
      stretch.to.push_back(from_end(reps, place));
      stretch.to.push_back(extent);
    }
    return stretch;
  }
};

// Registers an operator that repeats, and its gradient, which is named `_name_grad`.
template <typename Params>
OpBuilder<Params> DeclareRepeating(const std::string& name) {
  const std::string gradient = "_" + name + "_grad";
  const auto result = [](const Params& p, const Shape& x) {
    return x.has_rank() ? p.ResultShape(x) : x;
  };
  const auto sum = [](const Params& p, const KernelCall& k) {
    const auto [from, to] = p.AsStretch(k.out[0].shape);
    const Tensor& dy = k.in[0];
    Reduce(k, Reduction::kSum, {dy.address, to, dy.dtype}, {k.out[0].address, from, dy.dtype},
           k.req[0]);
  };
  const auto copy = [](const Params& p, const KernelCall& k) {
    const auto [from, to] = p.AsStretch(k.in[0].shape);
    const Tensor& x = k.in[0];
    Copy(k, Strided({x.address, from, x.dtype}).Broadcast(to),
         Tensor{k.out[0].address, to, x.dtype});
  };

  OpBuilder<Params>(gradient)
      .Doc("Sums the copies of each element.")
      .Input("data", "Has the shape of the repeated array.")
      .Input("like", "What was repeated.", Port::kShapeOnly)
      .DTypes(kNumbers)
      .InferShape([=](const Params& p, Shapes& s) {
        s.SetIn(0, result(p, s.in(1)));
        s.SetOut(0, s.in(1));
      })
      .Gradient(
          [=](const Params&, Backward& b) -> Exprs { return {Call(name, {b.dy()}, b.attrs())}; })
      .Portable(sum, kAccumulates | kTakesHalvesOnGpu);
  return OpBuilder<Params>(name)
      .Input("data", "An array of any shape.")
      .InferShape([=](const Params& p, Shapes& s) { s.SetOut(0, result(p, s.in(0))); })
      .Gradient([=](const Params&, Backward& b) -> Exprs {
        return {Call(gradient, {b.dy(), b.x()}, b.attrs())};
      })
      .Portable(copy, kTakesHalves);
}

const auto kRepeat = DeclareRepeating<RepeatParams>("repeat")
                         .Doc("Repeats each element along an axis: (1, 2) gives (1, 1, 2, 2).")
                         .ChannelsLast([](const RepeatParams& p, int rank) -> std::optional<Attrs> {
                           if (!p.axis) return std::nullopt;
                           return MoveAxisAttr("axis", *p.axis, rank);
                         });

const auto kTile =
    DeclareRepeating<TileParams>("tile").Doc("Repeats the whole array: (1, 2) gives (1, 2, 1, 2).");

}  // namespace
}  // namespace plait::op
