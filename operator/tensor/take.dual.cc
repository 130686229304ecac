// Reading and writing whole slices at positions along one axis.

#include "operator/tensor/indices.h"

namespace plait::op {

int64_t* ResolveIndices(const KernelCall& k, const Tensor& indices, int64_t axis, int64_t length,
                        IndexMode mode) {
  const Tensor converted = k.Scratch(indices.shape, DType::kInt64);
  Store(k, indices, converted);
  int64_t* places = converted.data<int64_t>();
  const int64_t count = indices.size();

  const bool may_fail = (mode != kClip && mode != kWrap) || length == 0;
  const int64_t lowest = mode == kFromEnd ? -length : mode == kPadded ? kNowhere : 0;
  for (int64_t i = 0; may_fail && k.stream == nullptr && i < count; ++i) {
    PLAIT_CHECK(places[i] >= lowest && places[i] < length, "index ", places[i],
                " is out of range for axis ", axis, " of extent ", length);
  }
  ForEach(
      k, count, PLAIT_BODY(int64_t i) {
        const int64_t index = places[i];
        if (index >= 0 && index < length) return;
        if (may_fail) {
          places[i] = mode == kFromEnd && index >= lowest && index < 0 ? index + length : kNowhere;
        } else if (mode == kClip) {
          places[i] = index < 0 ? 0 : length - 1;
        } else {
          places[i] = index % length + (index % length < 0 ? length : 0);
        }
      });
  return places;
}

namespace {

struct AlongAxis {
  Shape Selected(const Shape& table, const Shape& indices) const {
    if (!table.has_rank() || !indices.has_rank()) return Shape::Unknown();
    const int at = NormalizeAxis(axis, table.rank());
    PLAIT_CHECK(table[at] != 0 || CountElements(indices) <= 0 || mode == kPadded, "axis ", at,
                " has no position to index");
    Shape selected = Extents(table, 0, at);
    for (const int64_t extent : indices) selected.push_back(extent);
    for (const int64_t extent : Extents(table, at + 1, table.rank())) selected.push_back(extent);
    return selected;
  }

  Lookup Find(const KernelCall& k, const Shape& table, const Tensor& indices) const {
    const AxisSplit split = SplitAt(table, axis);
    return {split, ResolveIndices(k, indices, axis, split.length, IndexMode{mode}), indices.size()};
  }

  int64_t axis = 0;
  int mode = kClip;
};

struct RowParams : AlongAxis, dmlc::Parameter<RowParams> {
  PLAIT_PARAMS(RowParams) {
    DMLC_DECLARE_FIELD(mode)
        .add_enum("padded", kPadded)
        .add_enum("clip", kClip)
        .set_default(kPadded)
        .describe("Whether -1 stands for no row, or any id outside the table for the nearest.");
  }
};

PLAIT_OP(_take_rows, RowParams)
    .Doc("The rows of a table that some ids name, and zeros for an id that names none.")
    .Input("table", "An array of at least one axis.")
    .Input("ids", kIndicesDoc)
    .InferShape(GatherShape<AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .Gradient([](const RowParams&, Backward& b) -> Exprs {
      return {Call("_sum_rows", {b.dy(), b.x(1), b.x(0)}, b.attrs())};
    })
    .Dual(GatherKernel<0, 1, AlongAxis>, kTakesHalves);

PLAIT_OP(_sum_rows, RowParams)
    .Doc(
        "The gradient of a table of which few rows were read: each is the sum of the rows with "
        "its id. Where a row-sparse gradient is asked for, the others are never made.")
    .Input("rows", "One row for each id.")
    .Input("ids", kIndicesDoc)
    .Input("table", "Gives the shape of the whole.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(ScatterShape<2, 1, 0, AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .Gradient([](const RowParams&, Backward& b) -> Exprs {
      return {Call("_take_rows", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Dual(SumKernel<AlongAxis>, kAccumulates);

Expr SumClippedRows(Expr rows, Expr ids, Expr table) {
  return Call("_sum_rows", {rows, ids, table}, {{"mode", "clip"}});
}

struct TakeParams : AlongAxis, dmlc::Parameter<TakeParams> {
  PLAIT_PARAMS(TakeParams) {
    DMLC_DECLARE_FIELD(axis).set_default(0).describe("The axis that is indexed.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("clip", kClip)
        .add_enum("raise", kRaise)
        .add_enum("wrap", kWrap)
        .set_default(kClip)
        .describe("What becomes of an index outside the axis, a negative one included.");
  }
};

PLAIT_OP(take, TakeParams)
    .Doc("The slices at some positions along an axis, which the axes of the indices replace.")
    .Input("a", "An array of at least one axis.")
    .Input("indices", kIndicesDoc)
    .InferShape(GatherShape<AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .Gradient([](const TakeParams& p, Backward& b) -> Exprs {
      if (p.axis == 0 && p.mode == kClip) return {SumClippedRows(b.dy(), b.x(1), b.x(0))};
      return {Call("_take_grad", {b.dy(), b.x(1), b.x(0)}, b.attrs())};
    })
    .Dual(GatherKernel<0, 1, AlongAxis>, kTakesHalves);

PLAIT_OP(_take_grad, TakeParams)
    .Doc("Adds slices to an array of zeros, at positions along an axis.")
    .Input("data", "The slices.")
    .Input("indices", kIndicesDoc)
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(ScatterShape<2, 1, 0, AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .Gradient([](const TakeParams&, Backward& b) -> Exprs {
      return {Call("take", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Dual(SumKernel<AlongAxis>, kAccumulates);

Exprs PutGrad(Backward& b, const Attrs& attrs) {
  return {Call("_put", {b.dy(), b.x(1), Call("zeros_like", {b.x(2)})}, attrs), Expr(),
          Call("take", {b.dy(), b.x(1)}, attrs)};
}

PLAIT_OP(_put, TakeParams)
    .Doc("An array in which the slices that `take` would give are replaced.")
    .Input("a", "An array of at least one axis.")
    .Input("indices", kIndicesDoc)
    .Input("values", "The new slices.")
    .InferShape(ScatterShape<0, 1, 2, AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .InPlace(0)
    .Gradient([](const TakeParams&, Backward& b) { return PutGrad(b, b.attrs()); })
    .Dual(ReplaceKernel<1, 2, AlongAxis>, kTakesHalves);

struct IndexCopyParams : AlongAxis, dmlc::Parameter<IndexCopyParams> {
  IndexCopyParams() : AlongAxis{0, kFromEnd} {}
  PLAIT_PARAMS(IndexCopyParams) {}
};

PLAIT_OP(_contrib_index_copy, IndexCopyParams)
    .Doc("An array with some of its rows replaced. A negative index counts from the end.")
    .Input("old_tensor", "An array of at least one axis.")
    .Input("index_vector", kIndicesDoc)
    .Input("new_tensor", "One row for each index.")
    .InferShape(ScatterShape<0, 1, 2, AlongAxis>)
    .InferType(IndexedTypes<1, AlongAxis>)
    .InPlace(0)
    .Gradient([](const IndexCopyParams&, Backward& b) {
      return PutGrad(b, {{"mode", "wrap"}});
    })
    .Dual(ReplaceKernel<1, 2, AlongAxis>, kTakesHalves);

struct EmbeddingParams : AlongAxis, dmlc::Parameter<EmbeddingParams> {
  int64_t input_dim;
  int64_t output_dim;
  DType dtype;
  bool sparse_grad;
  PLAIT_PARAMS(EmbeddingParams) {
    DMLC_DECLARE_FIELD(input_dim).set_lower_bound(1).describe("The number of rows in the table.");
    DMLC_DECLARE_FIELD(output_dim).set_lower_bound(1).describe("The length of each.");
    DMLC_DECLARE_FIELD(dtype)
        .set_default(DType::kFloat32)
        .describe("The table's dtype, if nothing else decides it.");
    DMLC_DECLARE_FIELD(sparse_grad)
        .set_default(false)
        .describe("Has simple_bind give the table a row-sparse gradient.");
  }
};

void EmbeddingShape(const EmbeddingParams& p, Shapes& s) {
  s.SetIn(1, {p.input_dim, p.output_dim});
  s.SetOut(0, p.Selected(s.in(1), s.in(0)));
  if (const Shape& y = s.out(0); y.rank() > 0) s.SetIn(0, Extents(y, 0, y.rank() - 1));
}

void EmbeddingTypes(const EmbeddingParams& p, Types& t) {
  if (t.in(1) == DType::kUnknown && t.out(0) == DType::kUnknown) t.SetIn(1, p.dtype);
  t.Tie(1, 0);
}

PLAIT_OP(Embedding, EmbeddingParams)
    .Alias("_contrib_SparseEmbedding")
    .Doc("Looks each index up in a learned table. One out of range takes the nearest row.")
    .Input("data", kIndicesDoc)
    .Input("weight", "The table, of shape (input_dim, output_dim).")
    .InferShape(EmbeddingShape)
    .InferType(EmbeddingTypes)
    .Gradient([](const EmbeddingParams&, Backward& b) -> Exprs {
      return {Expr(), SumClippedRows(b.dy(), b.x(0), b.x(1))};
    })
    .Dual(GatherKernel<1, 0, AlongAxis>, kTakesHalves);

struct SubscriptParams : dmlc::Parameter<SubscriptParams> {
  int64_t axis;
  int64_t extent;
  PLAIT_PARAMS(SubscriptParams) {
    DMLC_DECLARE_FIELD(axis).describe("The axis that is indexed, to name in an error.");
    DMLC_DECLARE_FIELD(extent).set_lower_bound(0).describe("Its extent.");
  }
};

void SubscriptKernel(const SubscriptParams& p, const KernelCall& k) {
  int64_t* places = ResolveIndices(k, k.in[0], p.axis, p.extent, kFromEnd);
  Store(k, {places, k.out[0].shape, DType::kInt64}, k.out[0]);
}

PLAIT_OP(_subscript, SubscriptParams)
    .Doc("Checks the indices of a subscript, and counts the negative ones from the end.")
    .Input("indices", kIndicesDoc)
    .InferType([](const SubscriptParams&, Types& t) { t.SetOut(0, DType::kInt64); })
    .ZeroGradient()
    .Dual(SubscriptKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
