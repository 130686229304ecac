// Operators that join arrays, and that split one into parts.

#include <algorithm>

#include "operator/axes.h"
#include "operator/common_rules.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

// Calls `body(i, part, place)` with each of `parts` and its place along `axis` of `whole`. All are
// seen as matrices, so a part may lack that axis.
void ForEachPlace(Span<const Tensor> parts, const Tensor& whole, int64_t axis,
                  FunctionRef<void(size_t, const Strided&, const Strided&)> body) {
  const int64_t rows = SplitAt(whole.shape, axis).outer;
  const auto matrix = [&](const Tensor& x) {
    return Strided({x.address, {rows, x.size() / rows}, x.dtype});
  };
  const Strided places = matrix(whole);
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Strided part = matrix(parts[i]);
    body(i, part, places.Slice(1, first, part.shape[1]));
    first += part.shape[1];
  }
}

void Join(const KernelCall& k, int64_t axis) {
  ForEachPlace(k.in, k.out[0], axis,
               [&](size_t, auto& part, auto& place) { Copy(k, part, place); });
}

void Split(const KernelCall& k, int64_t axis) {
  ForEachPlace(k.out, k.in[0], axis, [&](size_t i, auto& part, auto& place) {
    if (k.req[i] != Req::kNull) Copy(k, place, part);
  });
}

// The gradient of a split into `count` parts, which have lost the axis if `squeezed`.
Exprs JoinGradients(Backward& b, int count, int64_t axis, bool squeezed = false) {
  Exprs parts;
  for (int i = 0; i < count; ++i) parts.push_back(b.dy(i));
  return {Call(squeezed ? "stack" : "Concat", parts,
               {{"num_args", FormatAttr(count)}, {squeezed ? "axis" : "dim", FormatAttr(axis)}})};
}

struct ConcatParams : dmlc::Parameter<ConcatParams> {
  int num_args;
  int64_t dim;
  PLAIT_PARAMS(ConcatParams) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of arrays.");
    DMLC_DECLARE_FIELD(dim).set_default(1).describe("The axis along which they are joined.");
  }
};

// The shape of `parts` joined along `dim`, as far as it is known.
Shape JoinedShape(Span<const Shape> parts, int64_t dim) {
  Shape joined = Shape::Unknown();
  int64_t length = 0;
  bool length_known = true;
  for (const Shape& part : parts) {
    length_known &= part.has_rank();
    if (!part.has_rank()) continue;
    const int axis = NormalizeAxis(dim, part.rank());
    PLAIT_CHECK(Merge(joined, WithExtent(part, axis, Shape::kUnknown)),
                "the arrays may differ on axis ", dim, " alone, got ", part, " among ", joined);
    length_known &= part[axis] != Shape::kUnknown;
    PLAIT_CHECK(!__builtin_add_overflow(length, part[axis], &length), "axis ", dim, " overflows");
  }
  return length_known ? WithExtent(joined, NormalizeAxis(dim, joined.rank()), length) : joined;
}

/// Up to `kMostOpen` parts of unknown length share equally what the others leave of the result.
template <size_t kMostOpen>
void ConcatShape(const ConcatParams& p, Shapes& s) {
  s.SetOut(0, JoinedShape(s.inputs(), p.dim));
  const Shape& y = s.out(0);
  if (!y.has_rank()) return;
  const int axis = NormalizeAxis(p.dim, y.rank());
  Ints open;
  int64_t rest = y[axis];
  for (int i = 0; i < p.num_args; ++i) {
    s.SetIn(i, WithExtent(y, axis, Shape::kUnknown));
    if (s.in(i)[axis] == Shape::kUnknown) {
      open.push_back(i);
    } else {
      rest -= s.in(i)[axis];
    }
  }
  if (open.empty() || open.size() > kMostOpen || y[axis] == Shape::kUnknown) return;
  PLAIT_CHECK(rest >= 0, "the arrays exceed the result's extent of ", y[axis], " on axis ", p.dim);
  const auto parts = static_cast<int64_t>(open.size());
  PLAIT_CHECK(rest % parts == 0, parts, " arrays cannot share an extent of ", rest, " equally");
  for (const int64_t i : open) s.SetIn(static_cast<int>(i), WithExtent(y, axis, rest / parts));
}

Exprs ConcatGrad(const ConcatParams&, Backward& b) { return ApplyGradient("_split_like", b); }

void ConcatKernel(const ConcatParams& p, const KernelCall& k) { Join(k, p.dim); }

PLAIT_OP(Concat, ConcatParams)
    .Alias("concat")
    .Doc("Joins arrays along an axis that they already have.")
    .InputList("data", "Arrays that agree on every other axis.")
    .ChannelsLast([](const ConcatParams& p, int rank) { return MoveAxisAttr("dim", p.dim, rank); })
    .InferShape(ConcatShape<1>)
    .Gradient(ConcatGrad)
    .Portable(ConcatKernel, kTakesHalves);

PLAIT_OP(_rnn_param_concat, ConcatParams)
    .Doc("Concat for the parameters of RNN, which also infers the input weights of two directions.")
    .InputList("data", "Arrays that agree on every other axis.")
    .InferShape(ConcatShape<2>)
    .Gradient(ConcatGrad)
    .Portable(ConcatKernel, kTakesHalves);

void SplitLikeShape(const ConcatParams& p, Shapes& s) {
  s.SetIn(0, JoinedShape({s.inputs().data() + 1, s.inputs().size() - 1}, p.dim));
  for (int i = 0; i < p.num_args; ++i) s.SetOut(i, s.in(i + 1));
}

PLAIT_OP(_split_like, ConcatParams)
    .Doc("Undoes Concat.")
    .Input("data", "The joined array.")
    .InputList("like", "Give the shapes of the parts.", Port::kShapeOnly)
    .OutputList("The parts.", [](const ConcatParams& p) { return p.num_args; })
    .InferShape(SplitLikeShape)
    .Gradient([](const ConcatParams& p, Backward& b) {
      return JoinGradients(b, p.num_args, p.dim);
    })
    .Portable([](const ConcatParams& p, const KernelCall& k) { Split(k, p.dim); },
              kSkipsNull | kTakesHalves);

struct StackParams : dmlc::Parameter<StackParams> {
  int64_t axis;
  int num_args;
  PLAIT_PARAMS(StackParams) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The place of the new axis in the result.");
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of arrays.");
  }
};

void StackShape(const StackParams& p, Shapes& s) {
  Shape part = WithoutAxis(s.out(0), p.axis);
  for (const Shape& x : s.inputs()) {
    PLAIT_CHECK(Merge(part, x), "the arrays must have one shape, got ", part, " and ", x);
  }
  for (int i = 0; i < p.num_args; ++i) s.SetIn(i, part);
  s.SetOut(0, WithAxis(part, p.axis, p.num_args));
}

Exprs StackGrad(const StackParams& p, Backward& b) {
  return b.Apply("SliceChannel", {b.dy()},
                 {{"num_outputs", FormatAttr(p.num_args)},
                  {"axis", FormatAttr(p.axis)},
                  {"squeeze_axis", "True"}});
}

PLAIT_OP(stack, StackParams)
    .Doc("Joins arrays along a new axis.")
    .InputList("data", "Arrays of one shape.")
    .InferShape(StackShape)
    .Gradient(StackGrad)
    .Portable([](const StackParams& p, const KernelCall& k) { Join(k, p.axis); }, kTakesHalves);

struct SplitFields {
  int64_t axis;
  bool squeeze_axis;

  // A part of `whole` that is `length` long.
  Shape PartShape(const Shape& whole, int64_t length) const {
    if (!squeeze_axis) return WithExtent(whole, NormalizeAxis(axis, whole.rank()), length);
    PLAIT_CHECK(length == 1 || length == Shape::kUnknown,
                "squeeze_axis needs parts of extent 1 on axis ", axis, ", got ", length);
    return WithoutAxis(whole, axis);
  }
};

template <typename Params>
OpBuilder<Params> DeclareSplit(const char* name) {
  return OpBuilder<Params>(name)
      .Input("data", "An array of at least one axis.")
      .OutputList("The parts, in order.", [](const Params& p) { return p.Count(); })
      .ChannelsLast([](const Params& p, int rank) -> std::optional<Attrs> {
        if (p.squeeze_axis) return std::nullopt;
        return MoveAxisAttr("axis", p.axis, rank);
      })
      .Gradient([](const Params& p, Backward& b) {
        return JoinGradients(b, p.Count(), p.axis, p.squeeze_axis);
      })
      .Portable([](const Params& p, const KernelCall& k) { Split(k, p.axis); },
                kSkipsNull | kTakesHalves);
}

struct EvenSplitParams : SplitFields, dmlc::Parameter<EvenSplitParams> {
  int num_outputs;
  PLAIT_PARAMS(EvenSplitParams) {
    DMLC_DECLARE_FIELD(num_outputs).set_lower_bound(1).describe("The number of parts.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(squeeze_axis).set_default(false).describe("Drop it from parts 1 long.");
  }

  int Count() const { return num_outputs; }
};

void EvenSplitShape(const EvenSplitParams& p, Shapes& s) {
  const int count = p.num_outputs;
  Shape part = Shape::Unknown();
  if (const Shape& x = s.in(0); x.has_rank()) {
    const int64_t length = x[NormalizeAxis(p.axis, x.rank())];
    PLAIT_CHECK(length == Shape::kUnknown || length % count == 0, "the ", length,
                " positions of axis ", p.axis, " do not make ", count, " equal parts");
    part = p.PartShape(x, length == Shape::kUnknown ? length : length / count);
  }
  for (int i = 0; i < count; ++i) {
    s.SetOut(i, part);
    part = s.out(i);
  }
  for (int i = 0; i < count; ++i) s.SetOut(i, part);

  if (p.squeeze_axis) return s.SetIn(0, WithAxis(part, p.axis, count));
  if (!part.has_rank()) return;
  const int axis = NormalizeAxis(p.axis, part.rank());
  s.SetIn(0, WithExtent(part, axis, CountElements({part[axis], count})));
}

const auto kSliceChannel = DeclareSplit<EvenSplitParams>("SliceChannel")
                               .Alias("split")
                               .Doc("Cuts an array into equal parts along one axis.")
                               .InferShape(EvenSplitShape);

struct SplitParams : SplitFields, dmlc::Parameter<SplitParams> {
  Ints indices;
  int sections;
  PLAIT_PARAMS(SplitParams) {
    DMLC_DECLARE_FIELD(indices).describe("Where each part starts, so the first is 0.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis to cut.");
    DMLC_DECLARE_FIELD(squeeze_axis).set_default(false).describe("Drop it from parts 1 long.");
    DMLC_DECLARE_FIELD(sections).set_default(0).set_lower_bound(0).describe(
        "If not 0, the number of parts, in place of `indices`. The first may be longer by one.");
  }

  int Count() const { return sections > 0 ? sections : static_cast<int>(indices.size()); }

  int64_t PartLength(int part, int64_t length) const {
    if (sections > 0) return length / sections + (part < length % sections ? 1 : 0);
    PLAIT_CHECK(indices.back() <= length, "the indices ", indices, " pass the ", length,
                " positions of axis ", axis);
    return (part + 1 < Count() ? indices[part + 1] : length) - indices[part];
  }
};

void CheckSplit(const SplitParams& p) {
  const Ints& starts = p.indices;
  PLAIT_CHECK(p.sections > 0 || (!starts.empty() && starts[0] == 0 &&
                                 std::is_sorted(starts.begin(), starts.end())),
              "the indices must start at 0 and never fall, got ", starts);
}

void SplitShape(const SplitParams& p, Shapes& s) {
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  const int64_t length = x[NormalizeAxis(p.axis, x.rank())];
  for (int i = 0; i < p.Count(); ++i) {
    s.SetOut(i, p.PartShape(x, length == Shape::kUnknown ? length : p.PartLength(i, length)));
  }
}

const auto kSplit = DeclareSplit<SplitParams>("_split_v2")
                        .Doc("Cuts an array into parts of any lengths along one axis.")
                        .Check(CheckSplit)
                        .InferShape(SplitShape);

}  // namespace
}  // namespace plait::op
