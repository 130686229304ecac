// Reading and writing a range of positions on each axis.

#include <algorithm>

#include "operator/axes.h"
#include "operator/broadcast.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

// A tuple attribute whose items may be None.
struct Bounds {
  SmallVector<std::optional<int64_t>, 5> items;
};

std::string TypeName(TypeTag<Bounds>) { return "tuple of int or None"; }

bool ParseAttr(std::string_view text, Bounds& value) {
  // The tuple is read twice, with another number for None each time.
  const auto read = [&](const char* stand_in, Ints& numbers) {
    std::string plain(text);
    for (size_t at; (at = plain.find("None")) != std::string::npos;) plain.replace(at, 4, stand_in);
    return plait::ParseAttr(plain, numbers);
  };
  Ints first;
  Ints second;
  if (!read(" 0 ", first) || !read(" 1 ", second)) return false;
  value.items.clear();
  for (size_t i = 0; i < first.size(); ++i) {
    value.items.push_back(first[i] == second[i] ? std::optional(first[i]) : std::nullopt);
  }
  return true;
}

std::string FormatAttr(const Bounds& value) {
  std::vector<std::string> items;
  for (const auto& item : value.items) items.push_back(plait::FormatAttr(item));
  return StrCat("(", StrJoin(items), items.size() == 1 ? ",)" : ")");
}

}  // namespace
}  // namespace plait::op

template <>
class dmlc::parameter::FieldEntry<plait::op::Bounds> : public plait::AttrField<plait::op::Bounds> {
};

namespace plait::op {
namespace {

// A slice of each leading axis, by Python's rules.
struct Ranges {
  struct Range {
    int64_t first;
    int64_t count;
    int64_t step;
  };

  int rank() const { return static_cast<int>(begin.items.size()); }

  // A bare "None" is read as one item, but stands for every axis.
  bool has_steps() const { return step.items.size() > 1 || (!step.items.empty() && step.items[0]); }

  void Check() const {
    const size_t count = begin.items.size();
    PLAIT_CHECK(end.items.size() == count && (!has_steps() || step.items.size() == count),
                "begin, end and step must be equally long, got ", FormatAttr(begin), ", ",
                FormatAttr(end), " and ", FormatAttr(step));
    PLAIT_CHECK(std::count(step.items.begin(), step.items.end(), 0) == 0, "no step may be 0, got ",
                FormatAttr(step));
  }

  Range On(int axis, int64_t extent) const {
    const int64_t by = has_steps() ? step.items[axis].value_or(1) : 1;
    const int64_t low = by > 0 ? 0 : -1;
    const int64_t high = low + extent;
    const auto place = [&](std::optional<int64_t> i, int64_t otherwise) {
      return i ? std::clamp(*i < 0 ? *i + extent : *i, low, high) : otherwise;
    };
    const int64_t first = place(begin.items[axis], by > 0 ? low : high);
    const int64_t span = place(end.items[axis], by > 0 ? high : low) - first;
    const int64_t count = (by > 0 ? span > 0 : span < 0) ? (span + (by > 0 ? -1 : 1)) / by + 1 : 0;
    return {first, count, count > 1 ? by : 1};  // A step that is never taken may be huge.
  }

  Shape SlicedShape(Shape x) const {
    if (!x.has_rank()) return x;
    PLAIT_CHECK(rank() <= x.rank(), "begin has ", rank(), " items, but the input has ", x.rank(),
                " axes");
    for (int axis = 0; axis < rank(); ++axis) {
      if (x[axis] != Shape::kUnknown) x[axis] = On(axis, x[axis]).count;
    }
    return x;
  }

  Strided Slice(Strided x) const {
    for (int axis = 0; axis < rank(); ++axis) {
      const Range range = On(axis, x.shape[axis]);
      x = x.Slice(axis, range.first, range.count);
      x.strides[axis] *= range.step;
    }
    return x;
  }

  Attrs ToAttrs() const {
    return {{"begin", FormatAttr(begin)}, {"end", FormatAttr(end)}, {"step", FormatAttr(step)}};
  }

  Bounds begin;
  Bounds end;
  Bounds step;
};

constexpr auto kBeginDoc = "The first position on each leading axis; negative counts from the end.";
constexpr auto kEndDoc = "The position at which each range stops. None goes on to the edge.";
constexpr auto kStepDoc = "The step on each of those axes, which may be negative. By default 1.";

struct SliceParams : Ranges, dmlc::Parameter<SliceParams> {
  PLAIT_PARAMS(SliceParams) {
    DMLC_DECLARE_FIELD(begin).describe(kBeginDoc);
    DMLC_DECLARE_FIELD(end).describe(kEndDoc);
    DMLC_DECLARE_FIELD(step).set_default({}).describe(kStepDoc);
  }
};

void CheckRanges(const Ranges& p) { p.Check(); }

void SliceKernel(const Ranges& p, const KernelCall& k) { Copy(k, p.Slice(k.in[0]), k.out[0]); }

PLAIT_OP(slice, SliceParams)
    .Alias("crop")
    .Doc("A range of positions on each leading axis, as Python's slices choose them.")
    .Input("data", "An array of any shape.")
    .Check(CheckRanges)
    .InferShape([](const Ranges& p, Shapes& s) { s.SetOut(0, p.SlicedShape(s.in(0))); })
    .Gradient([](const Ranges&, Backward& b) -> Exprs {
      return {Call("_slice_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable(SliceKernel, kTakesHalves);

void SliceGradKernel(const Ranges& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  Copy(k, k.in[0], p.Slice(k.out[0]));
}

PLAIT_OP(_slice_grad, SliceParams)
    .Doc("Puts a slice back in its place, among zeros.")
    .Input("data", "The slice.")
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .Check(CheckRanges)
    .InferShape([](const Ranges& p, Shapes& s) {
      s.Tie(1, 0);
      s.SetIn(0, p.SlicedShape(s.in(1)));
    })
    .Gradient([](const Ranges&, Backward& b) -> Exprs {
      return {Call("slice", {b.dy()}, b.attrs())};
    })
    .Portable(SliceGradKernel, kTakesHalves);

void SliceAssignShape(const Ranges& p, Shapes& s) {
  s.Tie(0, 0);
  const Shape place = p.SlicedShape(s.in(0));
  if (!s.in(1).known()) return s.SetIn(1, place);
  PLAIT_CHECK(!place.known() || BroadcastShape(s.in(1), place) == place, "the shape ", s.in(1),
              " does not broadcast to that of the slice, ", place);
}

void Assign(const Ranges& p, const KernelCall& k, const Tensor& values) {
  Store(k, k.in[0], k.out[0]);
  const Strided place = p.Slice(k.out[0]);
  Copy(k, Strided(values).Broadcast(place.shape), place);
}

Expr ZeroSlice(const Ranges& p, Expr x) { return Call("_slice_assign_scalar", {x}, p.ToAttrs()); }

PLAIT_OP(_slice_assign, SliceParams)
    .Alias("_crop_assign")
    .Doc("An array with a slice of it replaced.")
    .Input("lhs", "The whole.")
    .Input("rhs", "The new values, which broadcast to the slice.")
    .Check(CheckRanges)
    .InferShape(SliceAssignShape)
    .InPlace(0)
    .Gradient([](const Ranges& p, Backward& b) -> Exprs {
      const Expr inside = Call("slice", {b.dy()}, b.attrs());
      return {ZeroSlice(p, b.dy()), Call("_sum_like", {inside, b.x(1)})};
    })
    .Portable([](const Ranges& p, const KernelCall& k) { Assign(p, k, k.in[1]); }, kTakesHalves);

struct SliceScalarParams : Ranges, dmlc::Parameter<SliceScalarParams> {
  Scalar scalar;
  PLAIT_PARAMS(SliceScalarParams) {
    DMLC_DECLARE_FIELD(scalar).set_default(0).describe("The new value.");
    DMLC_DECLARE_FIELD(begin).describe(kBeginDoc);
    DMLC_DECLARE_FIELD(end).describe(kEndDoc);
    DMLC_DECLARE_FIELD(step).set_default({}).describe(kStepDoc);
  }
};

void SliceAssignScalarKernel(const SliceScalarParams& p, const KernelCall& k) {
  const Tensor value = k.Scratch(Shape(), k.out[0].dtype);
  Fill(k, value, p.scalar);
  Assign(p, k, value);
}

PLAIT_OP(_slice_assign_scalar, SliceScalarParams)
    .Alias("_crop_assign_scalar")
    .Doc("An array with a slice of it set to one value.")
    .Input("data", "The whole.")
    .Check(CheckRanges)
    .InferShape([](const Ranges& p, Shapes& s) {
      s.Tie(0, 0);
      p.SlicedShape(s.in(0));
    })
    .InPlace(0)
    .Gradient([](const Ranges& p, Backward& b) -> Exprs { return {ZeroSlice(p, b.dy())}; })
    .Portable(SliceAssignScalarKernel, kTakesHalves);

struct SliceLikeParams : dmlc::Parameter<SliceLikeParams> {
  Ints axes;
  PLAIT_PARAMS(SliceLikeParams) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe("The axes of data to cut; all by default.");
  }
};

void CheckFits(const Shape& part, const Shape& whole) {
  PLAIT_CHECK(part.rank() == whole.rank() &&
                  std::equal(part.begin(), part.end(), whole.begin(), std::less_equal()),
              "the shape ", part, " does not fit within ", whole);
}

Strided Corner(const Tensor& whole, const Shape& shape) {
  Strided corner = whole;
  corner.shape = shape;
  return corner;
}

Shape SliceLikeShape(const SliceLikeParams& p, const Shape& x, const Shape& like) {
  Shape y = p.axes.empty() ? like : x;
  for (const int64_t axis : p.axes) {
    const int at = NormalizeAxis(axis, x.rank());
    y[at] = like[NormalizeAxis(at, like.rank())];
  }
  CheckFits(y, x);
  return y;
}

void SliceLikeKernel(const SliceLikeParams&, const KernelCall& k) {
  Copy(k, Corner(k.in[0], k.out[0].shape), k.out[0]);
}

PLAIT_OP(slice_like, SliceLikeParams)
    .Doc("Keeps the first positions on each axis, as many as another array has there.")
    .Input("data", "The array to cut.")
    .Input("shape_like", "Gives the extents.", Port::kShapeOnly)
    .OutputShape(SliceLikeShape)
    .InferType(TypeOfFirstInput<SliceLikeParams>)
    .Gradient([](const SliceLikeParams&, Backward& b) -> Exprs {
      return {Call("_slice_like_grad", {b.dy(), b.x()})};
    })
    .Portable(SliceLikeKernel, kTakesHalves);

void SliceLikeGradKernel(const NoParams&, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  Copy(k, k.in[0], Corner(k.out[0], k.in[0].shape));
}

PLAIT_OP(_slice_like_grad, NoParams)
    .Doc("Extends each axis with zeros, to the extent that another array has there.")
    .Input("data", "The corner.")
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .InferShape([](const NoParams&, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(0).known() && s.in(1).known()) CheckFits(s.in(0), s.in(1));
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("slice_like", {b.dy(), b.x()})};
    })
    .Portable(SliceLikeGradKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
