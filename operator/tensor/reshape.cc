// Operators that give the same elements another shape.

#include <algorithm>

#include "operator/axes.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

constexpr int64_t kUnknown = Shape::kUnknown;

template <typename Params>
Exprs ReshapeBack(const Params&, Backward& b) {
  return {Call("reshape_like", {b.dy(), b.x()})};
}

// Zeros are left out, so that an empty batch still tells the other extents.
int64_t CountPositive(const Shape& shape) {
  Shape positive;
  for (const int64_t extent : shape) positive.push_back(std::max<int64_t>(extent, 1));
  return CountElements(positive);
}

// If `partial` lacks just one extent, finds it from the number of elements in `whole`.
Shape Complete(Shape partial, const Shape& whole) {
  if (!whole.known() || !partial.has_rank()) return partial;
  const auto count = [&](int64_t v) { return std::count(partial.begin(), partial.end(), v); };
  if (count(kUnknown) > 1) return partial;
  const Shape wanted = partial;
  const int64_t size = count(0) > 0 ? CountPositive(whole) : CountElements(whole);
  for (int axis = 0; axis < partial.rank(); ++axis) {
    if (partial[axis] == kUnknown) partial[axis] = size / CountPositive(wanted);
  }
  PLAIT_CHECK(CountElements(partial) == CountElements(whole), "the ", whole.size(),
              " elements of shape ", whole, " cannot take the shape ", wanted);
  return partial;
}

// Sets the output to `result`, and deduces what the equal numbers of elements allow.
void TieSizes(Shapes& s, const Shape& result) {
  s.SetOut(0, Complete(result, s.in(0)));
  s.SetIn(0, Complete(s.in(0), s.out(0)));
}

struct ReshapeParams : dmlc::Parameter<ReshapeParams> {
  Ints shape;
  bool reverse;
  Ints target_shape;
  bool keep_highest;
  PLAIT_PARAMS(ReshapeParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe(
        "The new extents. 0 copies one from the input, -1 is deduced, -2 copies all the rest, -3 "
        "merges two, and -4 splits one into the two values that follow.");
    DMLC_DECLARE_FIELD(reverse).set_default(false).describe("Read `shape` from right to left.");
    DMLC_DECLARE_FIELD(target_shape)
        .set_default({})
        .describe("An older form of `shape`, in which 0 is deduced.");
    DMLC_DECLARE_FIELD(keep_highest)
        .set_default(false)
        .describe("Replace the first extent of `target_shape` with the input's.");
  }

  // What the attributes ask for in the terms of `shape`, in the order of reading.
  Ints Codes() const {
    Ints codes = shape.empty() ? target_shape : shape;
    if (shape.empty()) {
      std::replace(codes.begin(), codes.end(), 0, -1);
      if (keep_highest && !codes.empty()) codes[0] = 0;
    }
    if (backwards()) std::reverse(codes.begin(), codes.end());
    return codes;
  }
  const Ints& given() const { return shape.empty() ? target_shape : shape; }
  bool backwards() const { return reverse && !shape.empty(); }
};

enum Code : int64_t { kCopy = 0, kDeduce = -1, kCopyRest = -2, kMerge = -3, kSplit = -4 };

void CheckReshape(const ReshapeParams& p) {
  const Ints codes = p.Codes();
  const auto is_part = [](int64_t code) { return code > 0 || code == kDeduce; };
  int deduced = 0;
  for (size_t i = 0; i < codes.size(); ++i) {
    PLAIT_CHECK(codes[i] >= kSplit, "the shape ", p.given(), " has an extent below -4");
    PLAIT_CHECK(codes[i] != kDeduce || ++deduced == 1, "the shape ", p.given(),
                " leaves more than one extent to be deduced");
    if (codes[i] != kSplit) continue;
    PLAIT_CHECK(i + 2 < codes.size() && is_part(codes[i + 1]) && is_part(codes[i + 2]) &&
                    std::max(codes[i + 1], codes[i + 2]) > 0,
                "in the shape ", p.given(), ", -4 needs two extents next, of which one may be -1");
    i += 2;
  }
}

Shape Reversed(const Shape& shape) {
  return Shape(Ints(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin())));
}

// Carries out every code but `kDeduce`, which stays unknown.
Shape Decode(const ReshapeParams& p, const Shape& input) {
  const Ints codes = p.Codes();
  const Shape x = p.backwards() ? Reversed(input) : input;
  int next = 0;
  const auto take = [&] {
    PLAIT_CHECK(next < x.rank(), "the shape ", p.given(), " refers to more than the input's ",
                x.rank(), " axes");
    return x[next++];
  };

  Shape y;
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == kCopy) {
      y.push_back(take());
    } else if (codes[i] == kCopyRest) {
      while (next < x.rank()) y.push_back(take());
    } else if (codes[i] == kMerge) {
      y.push_back(CountElements({take(), take()}));
    } else if (codes[i] == kSplit) {
      for (const int64_t part : Complete({codes[i + 1], codes[i + 2]}, {take()})) y.push_back(part);
      i += 2;
    } else {
      y.push_back(codes[i]);
      ++next;
    }
  }
  return p.backwards() ? Reversed(y) : y;
}

PLAIT_OP(Reshape, ReshapeParams)
    .Alias("reshape")
    .Doc("The same elements in another shape.")
    .Input("data", "An array of any shape.")
    .Check(CheckReshape)
    .InferShape([](const ReshapeParams& p, Shapes& s) {
      if (s.in(0).has_rank()) TieSizes(s, Decode(p, s.in(0)));
    })
    .View()
    .Gradient(ReshapeBack<ReshapeParams>);

struct NumpyReshapeParams : dmlc::Parameter<NumpyReshapeParams> {
  Ints newshape;
  std::string order;
  PLAIT_PARAMS(NumpyReshapeParams) {
    DMLC_DECLARE_FIELD(newshape).describe("The new extents. One may be -1, which is deduced.");
    DMLC_DECLARE_FIELD(order).set_default("C").describe("C, for row-major, is the only order.");
  }
};

void CheckNumpyReshape(const NumpyReshapeParams& p) {
  PLAIT_CHECK(p.order == "C", "order must be C, got ", p.order);
  int deduced = 0;
  for (const int64_t extent : p.newshape) {
    PLAIT_CHECK(extent >= 0 || (extent == kDeduce && ++deduced == 1), "the shape ", p.newshape,
                " may have one extent of -1, and no other that is negative");
  }
}

PLAIT_OP(_np_reshape, NumpyReshapeParams)
    .Doc("The same elements in another shape, which is read as NumPy reads it.")
    .Input("a", "An array of any shape.")
    .Check(CheckNumpyReshape)
    .InferShape([](const NumpyReshapeParams& p, Shapes& s) { TieSizes(s, Shape(p.newshape)); })
    .View()
    .Gradient(ReshapeBack<NumpyReshapeParams>);

void FlattenShape(const NoParams&, Shapes& s) {
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  if (x.rank() == 0) return s.SetOut(0, {1, 1});
  TieSizes(s, {x[0], CountElements(Extents(x, 1, x.rank()))});
}

PLAIT_OP(Flatten, NoParams)
    .Alias("flatten")
    .Doc("Merges all axes but the first, to give a matrix.")
    .Input("data", "An array of any shape.")
    .InferShape(FlattenShape)
    .View()
    .Gradient(ReshapeBack<NoParams>);

struct ReshapeLikeParams : dmlc::Parameter<ReshapeLikeParams> {
  std::optional<int64_t> lhs_begin, lhs_end, rhs_begin, rhs_end;
  PLAIT_PARAMS(ReshapeLikeParams) {
    DMLC_DECLARE_FIELD(lhs_begin).set_default({}).describe("The first axis of lhs to replace.");
    DMLC_DECLARE_FIELD(lhs_end).set_default({}).describe("The axis after the last to replace.");
    DMLC_DECLARE_FIELD(rhs_begin).set_default({}).describe("The first axis of rhs to take.");
    DMLC_DECLARE_FIELD(rhs_end).set_default({}).describe("The axis after the last to take.");
  }
};

std::pair<int, int> AxisRange(const char* name, const Shape& shape, std::optional<int64_t> begin,
                              std::optional<int64_t> end) {
  const int rank = shape.rank();
  const auto place = [&](int64_t axis) { return axis < 0 ? axis + rank : axis; };
  const int64_t first = place(begin.value_or(0));
  const int64_t last = place(end.value_or(rank));
  PLAIT_CHECK(0 <= first && first <= last && last <= rank, name, "_begin=", FormatAttr(begin),
              " and ", name, "_end=", FormatAttr(end), " are not a range of ", rank, " axes");
  return {first, last};
}

void ReshapeLikeShape(const ReshapeLikeParams& p, Shapes& s) {
  const Shape& lhs = s.in(0);
  const Shape& rhs = s.in(1);
  if (!rhs.has_rank()) return;
  const auto [rhs_first, rhs_last] = AxisRange("rhs", rhs, p.rhs_begin, p.rhs_end);
  const Shape taken = Extents(rhs, rhs_first, rhs_last);
  if (!p.lhs_begin && !p.lhs_end) return TieSizes(s, taken);
  if (!lhs.has_rank()) return;
  const auto [first, last] = AxisRange("lhs", lhs, p.lhs_begin, p.lhs_end);
  Ints extents(lhs.begin(), lhs.begin() + first);
  extents.append(taken.begin(), taken.end());
  extents.append(lhs.begin() + last, lhs.end());
  TieSizes(s, Shape(extents));
}

PLAIT_OP(reshape_like, ReshapeLikeParams)
    .Doc(
        "Gives lhs the shape of rhs, or replaces a range of its axes with a range of those of rhs.")
    .Input("lhs", "Gives the elements.")
    .Input("rhs", "Gives the shape.", Port::kShapeOnly)
    .InferShape(ReshapeLikeShape)
    .InferType(TypeOfFirstInput<ReshapeLikeParams>)
    .View()
    .Gradient(ReshapeBack<ReshapeLikeParams>);

struct ExpandDimsParams : dmlc::Parameter<ExpandDimsParams> {
  int64_t axis;
  PLAIT_PARAMS(ExpandDimsParams) {
    DMLC_DECLARE_FIELD(axis).describe("The place of the new axis in the result.");
  }
};

void ExpandDimsShape(const ExpandDimsParams& p, Shapes& s) {
  s.SetOut(0, WithAxis(s.in(0), p.axis, 1));
  s.SetIn(0, WithoutAxis(s.out(0), p.axis));
}

PLAIT_OP(expand_dims, ExpandDimsParams)
    .Doc("Inserts an axis of extent 1.")
    .Input("data", "An array of any shape.")
    .InferShape(ExpandDimsShape)
    .View()
    .Gradient(ReshapeBack<ExpandDimsParams>);

struct SqueezeParams : dmlc::Parameter<SqueezeParams> {
  std::optional<Ints> axis;
  PLAIT_PARAMS(SqueezeParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to remove; None for all that can.");
  }
};

Shape SqueezeShape(const SqueezeParams& p, const Shape& x) {
  AxisSet removed = MarkAxes(p.axis.value_or(Ints()), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!p.axis) removed[axis] = x[axis] == 1;
    PLAIT_CHECK(!removed[axis] || x[axis] == 1, "axis ", axis, " must have extent 1, got ",
                x[axis]);
  }
  return Remove(x, removed);
}

PLAIT_OP(squeeze, SqueezeParams)
    .Doc("Removes axes of extent 1. If none would be left, the result has shape (1,).")
    .Input("data", "An array of any shape.")
    .OutputShape(SqueezeShape)
    .View()
    .Gradient(ReshapeBack<SqueezeParams>);

}  // namespace
}  // namespace plait::op
