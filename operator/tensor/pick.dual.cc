// Reading and writing at one index for each line of an array, or at lists of coordinates.

#include "operator/part.h"
#include "operator/tensor/indices.h"

namespace plait::op {
namespace {

Lookup FindInLines(const KernelCall& k, const Shape& table, const Tensor& indices, int64_t axis,
                   IndexMode mode) {
  const AxisSplit split = SplitAt(table, axis);
  int64_t* places = ResolveIndices(k, indices, axis, split.length, mode);
  ForEach(
      k, {split.outer, split.inner}, PLAIT_BODY(int64_t outer, int64_t inner) {
        int64_t& place = places[outer * split.inner + inner];
        place = (outer * split.length + place) * split.inner + inner;
      });
  return {{1, table.size(), 1}, places, indices.size()};
}

Lookup FindCoordinates(const KernelCall& k, const Shape& table, const Tensor& indices) {
  const int axes = static_cast<int>(indices.shape[0]);
  const int64_t count = indices.size() / axes;
  const auto resolve = [&](int axis) {
    return ResolveIndices(k, PartOf(indices, axis * count, {count}), axis, table[axis], kFromEnd);
  };
  int64_t* places = resolve(0);
  for (int axis = 1; axis < axes; ++axis) {
    const int64_t* next = resolve(axis);
    const int64_t length = table[axis];
    ForEach(
        k, count, PLAIT_BODY(int64_t i) {
          const bool is_inside = places[i] != kNowhere && next[i] != kNowhere;
          places[i] = is_inside ? places[i] * length + next[i] : kNowhere;
        });
  }
  return {{1, table.Product(0, axes), table.Product(axes, table.rank())}, places, count};
}

// One element of each line along an axis.
struct InLines {
  // The shape with one element for each line.
  Shape Lines(const Shape& table, bool keeps_axis) const {
    if (!table.has_rank()) return table;
    const AxisSet marked = MarkAxes({*axis}, table.rank());
    return keeps_axis ? Collapse(table, marked) : Remove(table, marked);
  }

  // Input `index` has that shape, in either form.
  void InferLines(Shapes& s, int index, const Shape& table) const {
    if (!table.has_rank()) return;
    s.SetIn(index, Lines(table, s.in(index).has_rank() && s.in(index).rank() == table.rank()));
    const int at = NormalizeAxis(*axis, table.rank());
    PLAIT_CHECK(table[at] != 0 || CountElements(s.in(index)) <= 0, "axis ", at,
                " has no position to index");
  }

  Lookup Find(const KernelCall& k, const Shape& table, const Tensor& indices) const {
    return FindInLines(k, table, indices, *axis, IndexMode{mode});
  }

  std::optional<int64_t> axis = -1;
  int mode = kClip;
};

struct PickParams : InLines, dmlc::Parameter<PickParams> {
  bool keepdims;
  PLAIT_PARAMS(PickParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis that is indexed.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep that axis, with extent 1.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("clip", kClip)
        .add_enum("wrap", kWrap)
        .set_default(kClip)
        .describe("What becomes of an index outside the axis, a negative one included.");
  }
};

void CheckPick(const PickParams& p) { PLAIT_CHECK(p.axis, "the axis cannot be None"); }

template <typename Params>
Exprs PickGrad(const Params&, Backward& b) {
  return {Call("_pick_grad", {b.dy(), b.x(1), b.x(0)}, b.attrs())};
}

PLAIT_OP(pick, PickParams)
    .Alias("choose_element_0index")
    .Doc("One element of each line along an axis: for a matrix, data[i, index[i]].")
    .Input("data", "An array of at least one axis.")
    .Input("index", "A position for each line, of any dtype. It may keep the axis, with extent 1.")
    .Check(CheckPick)
    .InferShape([](const PickParams& p, Shapes& s) {
      p.InferLines(s, 1, s.in(0));
      s.SetOut(0, p.Lines(s.in(0), p.keepdims));
    })
    .InferType(IndexedTypes<1, InLines>)
    .Gradient(PickGrad<PickParams>)
    .Dual(GatherKernel<0, 1, InLines>, kTakesHalves);

// For the operators whose inputs are a table, indices and a selection, in some order.
template <int kTable, int kIndices, int kSelection>
void LinesShape(const InLines& p, Shapes& s) {
  s.Tie(kTable, 0);
  p.InferLines(s, kIndices, s.in(kTable));
  p.InferLines(s, kSelection, s.in(kTable));
}

PLAIT_OP(_pick_grad, PickParams)
    .Doc("Puts one element in each line of an array of zeros.")
    .Input("data", "The elements.")
    .Input("index", kIndicesDoc)
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .DTypes(kFloats)
    .Check(CheckPick)
    .InferShape(LinesShape<2, 1, 0>)
    .InferType(IndexedTypes<1, InLines>)
    .Gradient([](const PickParams&, Backward& b) -> Exprs {
      return {Call("reshape_like", {Call("pick", {b.dy(), b.x(1)}, b.attrs()), b.x(0)})};
    })
    .Dual(SumKernel<InLines>, kAccumulates);

struct LastAxisParams : InLines, dmlc::Parameter<LastAxisParams> {
  PLAIT_PARAMS(LastAxisParams) {}
};

PLAIT_OP(batch_take, LastAxisParams)
    .Doc("One element of each row, a[i, indices[i]]. An index out of range takes the nearest.")
    .Input("a", "A matrix, or any array whose last axis is indexed.")
    .Input("indices", kIndicesDoc)
    .InferShape([](const InLines& p, Shapes& s) {
      p.InferLines(s, 1, s.in(0));
      s.Tie(1, 0);
    })
    .InferType(IndexedTypes<1, InLines>)
    .Gradient(PickGrad<LastAxisParams>)
    .Dual(GatherKernel<0, 1, InLines>, kTakesHalves);

Exprs FillElementGrad(const InLines&, Backward& b) {
  return {Call("fill_element_0index", {b.dy(), Call("zeros_like", {b.x(1)}), b.x(2)}),
          Call("reshape_like", {Call("pick", {b.dy(), b.x(2)}), b.x(1)})};
}

PLAIT_OP(fill_element_0index, LastAxisParams)
    .Doc("lhs, with each lhs[i, rhs[i]] set to mhs[i]. An index out of range takes the nearest.")
    .Input("lhs", "A matrix, or any array whose last axis is indexed.")
    .Input("mhs", "A new value for each row.")
    .Input("rhs", kIndicesDoc)
    .InferShape(LinesShape<0, 2, 1>)
    .InferType(IndexedTypes<2, InLines>)
    .InPlace(0)
    .Gradient(FillElementGrad)
    .Dual(ReplaceKernel<2, 1, InLines>, kTakesHalves);

// The first axis of the indices runs over the leading axes of the table.
struct AtCoordinates {
  Shape Selected(const Shape& table, const Shape& indices) const {
    if (!table.has_rank() || !indices.has_rank()) return Shape::Unknown();
    PLAIT_CHECK(indices.rank() > 0, "the indices need an axis for the coordinates");
    if (indices[0] == Shape::kUnknown) return Shape::Unknown();
    PLAIT_CHECK(indices[0] >= 1 && indices[0] <= table.rank(), "an array of shape ", table,
                " cannot be indexed by ", indices[0], " coordinates");
    Shape selected = Extents(indices, 1, indices.rank());
    for (auto axis = static_cast<int>(indices[0]); axis < table.rank(); ++axis) {
      selected.push_back(table[axis]);
    }
    return selected;
  }

  Lookup Find(const KernelCall& k, const Shape& table, const Tensor& indices) const {
    return FindCoordinates(k, table, indices);
  }
};

constexpr auto kCoordinatesDoc =
    "Of shape (M, ...) and any dtype: coordinates on the first M axes. Negative ones count from "
    "the end, and one out of range is an error.";

struct GatherNdParams : AtCoordinates, dmlc::Parameter<GatherNdParams> {
  PLAIT_PARAMS(GatherNdParams) {}
};

PLAIT_OP(gather_nd, GatherNdParams)
    .Doc("The slices at some coordinates: data[indices[0], indices[1], ...].")
    .Input("data", "An array of at least one axis.")
    .Input("indices", kCoordinatesDoc)
    .InferShape(GatherShape<AtCoordinates>)
    .InferType(IndexedTypes<1, AtCoordinates>)
    .Gradient([](const AtCoordinates&, Backward& b) -> Exprs {
      return {Call("_gather_nd_grad", {b.dy(), b.x(1), b.x(0)})};
    })
    .Dual(GatherKernel<0, 1, AtCoordinates>, kTakesHalves);

Exprs GatherBack(const AtCoordinates&, Backward& b) {
  return {Call("gather_nd", {b.dy(), b.x(1)})};
}

PLAIT_OP(_gather_nd_grad, GatherNdParams)
    .Doc("Adds slices to an array of zeros, at some coordinates.")
    .Input("data", "The slices.")
    .Input("indices", kCoordinatesDoc)
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(ScatterShape<2, 1, 0, AtCoordinates>)
    .InferType(IndexedTypes<1, AtCoordinates>)
    .Gradient(GatherBack)
    .Dual(SumKernel<AtCoordinates>, kAccumulates);

struct ScatterNdParams : AtCoordinates, dmlc::Parameter<ScatterNdParams> {
  Ints shape;
  PLAIT_PARAMS(ScatterNdParams) { DMLC_DECLARE_FIELD(shape).describe("The result's shape."); }
};

void CheckScatterNd(const ScatterNdParams& p) { CountBytes(Shape(p.shape), DType::kUint8); }

void ScatterNdKernel(const ScatterNdParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  SetRows(k, p.Find(k, k.out[0].shape, k.in[1]), k.in[0], k.out[0]);
}

PLAIT_OP(scatter_nd, ScatterNdParams)
    .Doc("Puts slices into an array of zeros, at coordinates that should all differ.")
    .Input("data", "The slices.")
    .Input("indices", kCoordinatesDoc)
    .Check(CheckScatterNd)
    .InferShape([](const ScatterNdParams& p, Shapes& s) {
      s.SetOut(0, Shape(p.shape));
      s.SetIn(0, p.Selected(s.out(0), s.in(1)));
    })
    .InferType(IndexedTypes<1, AtCoordinates>)
    .Gradient(GatherBack)
    .Dual(ScatterNdKernel, kTakesHalves);

Exprs ScatterSetNdGrad(const AtCoordinates&, Backward& b) {
  return {Call("_scatter_set_nd", {b.dy(), Call("zeros_like", {b.x(1)}), b.x(2)}, b.attrs()),
          Call("gather_nd", {b.dy(), b.x(2)})};
}

PLAIT_OP(_scatter_set_nd, ScatterNdParams)
    .Doc("An array in which the slices that `gather_nd` would give are replaced.")
    .Input("lhs", "The whole.")
    .Input("rhs", "The new slices.")
    .Input("indices", kCoordinatesDoc)
    .Check(CheckScatterNd)
    .InferShape([](const ScatterNdParams& p, Shapes& s) {
      s.SetIn(0, Shape(p.shape));
      ScatterShape<0, 2, 1>(p, s);
    })
    .InferType(IndexedTypes<2, AtCoordinates>)
    .InPlace(0)
    .Gradient(ScatterSetNdGrad)
    .Dual(ReplaceKernel<2, 1, AtCoordinates>, kTakesHalves);

}  // namespace
}  // namespace plait::op
