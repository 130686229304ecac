// Operators that move the rows of packed sequences, or regroup them.

#include <algorithm>
#include <numeric>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"
#include "operator/sequence/row_plan.h"

namespace plait::op {
namespace {

constexpr auto kNewOffsetsDoc = "The int32 offsets of the output.";

/// The outputs are the data, its offsets, and then any plans.
template <typename Params>
void RepackedTypes(const Params&, Types& t) {
  t.Tie(0, 0);
  t.SetOut(1, DType::kInt32);
  for (int i = 2; i < t.num_outputs(); ++i) t.SetOut(i, DType::kInt64);
}

void AppendRun(RowPlan& plan, int64_t first, int64_t count) {
  plan.resize(plan.size() + count);
  std::iota(plan.end() - count, plan.end(), first);
}

// Joining and cutting.

void ConcatShape(const NoParams&, Shapes& s) {
  const int64_t a_count = CountSequences(s.in(1), "a_offsets");
  const int64_t b_count = CountSequences(s.in(3), "b_offsets");
  PLAIT_CHECK(a_count == b_count || std::min(a_count, b_count) == Shape::kUnknown,
              "a and b must have as many sequences, got ", a_count, " and ", b_count);
  s.SetIn(2, WithRows(s.in(0), Shape::kUnknown, "a"));
  s.SetIn(0, WithRows(s.in(2), Shape::kUnknown, "b"));
  const int64_t a_rows = CountRows(s.in(0));
  const int64_t b_rows = CountRows(s.in(2));
  const bool has_rows = std::min(a_rows, b_rows) != Shape::kUnknown;
  s.SetOut(0, WithRows(s.in(0), has_rows ? a_rows + b_rows : Shape::kUnknown));
  s.SetOut(1, OffsetsShape(std::max(a_count, b_count)));
  s.SetOut(2, {a_rows});
  s.SetOut(3, {b_rows});
}

void Concat(const NoParams&, const KernelCall& k) {
  const Offsets a(k, k.in[1], k.in[0].shape[0], "a_offsets");
  const Offsets b(k, k.in[3], k.in[2].shape[0], "b_offsets");
  std::vector<int64_t> joined{0};
  RowPlan a_places;
  RowPlan b_places;
  for (int64_t i = 0; i < a.count(); ++i) {
    AppendRun(a_places, joined.back(), a.length(i));
    AppendRun(b_places, joined.back() + a.length(i), b.length(i));
    joined.push_back(joined.back() + a.length(i) + b.length(i));
  }
  WriteIntegers(k, joined, k.out[1]);
  ScatterByPlan(k, KeepPlan(k, a_places, k.out[2]), a.rows(), k.in[0], k.out[0]);
  ScatterByPlan(k, KeepPlan(k, b_places, k.out[3]), b.rows(), k.in[2], k.out[0]);
}

PLAIT_OP(sequence_concat, NoParams)
    .Doc("Follows each packed sequence of one batch with its counterpart in another.")
    .Input("a", "The rows of the first parts.")
    .Input("a_offsets", "Their offsets.")
    .Input("b", "The rows of the second parts, with the shape and dtype of a's.")
    .Input("b_offsets", "Their offsets, for as many sequences.")
    .Output("output", "The rows of the joined sequences.")
    .Output("out_offsets", kNewOffsetsDoc)
    .Output("a_places", "Where each row of a went. Hidden.")
    .Output("b_places", "Where each row of b went. Hidden.")
    .VisibleOutputs([](const NoParams&) { return 2; })
    .InferShape(ConcatShape)
    .InferType([](const NoParams& p, Types& t) {
      t.Tie(2, 0);
      RepackedTypes(p, t);
      t.Tie(2, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("take", {b.dy(), b.y(2)}), Expr(), Call("take", {b.dy(), b.y(3)})};
    })
    .ReadsOnHost()
    .Dual(Concat, kTakesHalves);

void SliceShape(const NoParams&, Shapes& s) {
  const int64_t count = CountSequences(s.in(1));
  s.SetIn(2, {count});
  s.SetIn(3, {count});
  s.SetOut(0, WithRows(s.in(0), Shape::kUnknown));
  s.SetOut(1, OffsetsShape(count));
  s.SetOut(2, {Shape::kUnknown});
}

void Slice(const NoParams&, const KernelCall& k) {
  const Tensor& x = k.in[0];
  const Offsets offsets(k, k.in[1], x.shape[0]);
  const std::vector<int64_t> begins = ReadIntegers(k, k.in[2], "begin");
  const std::vector<int64_t> lengths = ReadIntegers(k, k.in[3], "length");
  std::vector<int64_t> kept{0};
  RowPlan plan;
  for (int64_t i = 0; i < offsets.count(); ++i) {
    PLAIT_CHECK(begins[i] >= 0 && lengths[i] >= 0 && lengths[i] <= offsets.length(i) - begins[i],
                "sequence ", i, " has ", offsets.length(i), " steps, so a slice of ", lengths[i],
                " from step ", begins[i], " does not lie within it");
    AppendRun(plan, offsets.first(i) + begins[i], lengths[i]);
    kept.push_back(kept.back() + lengths[i]);
  }
  const auto allocate = [&](int index, const Shape& shape) -> Tensor {
    return {k.memory->AllocateOutput(index, shape), shape, k.out[index].dtype};
  };
  const int64_t rows = kept.back();
  const Tensor y = allocate(0, WithRows(x.shape, rows));
  WriteIntegers(k, kept, allocate(1, k.in[1].shape));
  GatherByPlan(k, KeepPlan(k, plan, allocate(2, {rows})), rows, x, y);
}

PLAIT_OP(sequence_slice, NoParams)
    .Doc("Keeps one run of steps of each packed sequence. The output's shape depends on values.")
    .Input("data", kPackedDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Input("begin", "For each sequence, the first step to keep, counted within it.")
    .Input("length", "For each sequence, how many steps to keep.")
    .Output("output", "The rows that are kept.")
    .Output("out_offsets", kNewOffsetsDoc)
    .Output("sources", "Where each row came from. Hidden.")
    .VisibleOutputs([](const NoParams&) { return 2; })
    .InferShape(SliceShape)
    .InferType(RepackedTypes<NoParams>)
    .DynamicShape()
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_sum_rows", {b.dy(), b.y(2), b.x()})};
    })
    .Dual(Slice, kTakesHalves);

// Regrouping.

struct ReshapeParams : dmlc::Parameter<ReshapeParams> {
  int64_t dim;
  PLAIT_PARAMS(ReshapeParams) {
    DMLC_DECLARE_FIELD(dim).set_lower_bound(1).describe("The width of the new rows.");
  }
};

void ReshapeShape(const ReshapeParams& p, Shapes& s) {
  CountRows(s.in(0));
  const int64_t size = CountElements(s.in(0));
  PLAIT_CHECK(size == Shape::kUnknown || size % p.dim == 0, "the data's ", size,
              " values do not fill rows of ", p.dim);
  s.SetOut(0, {size == Shape::kUnknown ? size : size / p.dim, p.dim});
  s.SetOut(1, OffsetsShape(CountSequences(s.in(1))));
}

void Reshape(const ReshapeParams& p, const KernelCall& k) {
  const Shape& shape = k.in[0].shape;
  const Offsets offsets(k, k.in[1], shape[0]);
  std::vector<int64_t> regrouped{0};
  for (int64_t i = 0; i < offsets.count(); ++i) {
    const int64_t size = offsets.length(i) * shape.Product(1, shape.rank());
    PLAIT_CHECK(size % p.dim == 0, "the ", size, " values of sequence ", i, " do not fill rows of ",
                p.dim);
    regrouped.push_back(regrouped.back() + size / p.dim);
  }
  WriteIntegers(k, regrouped, k.out[1]);
  Store(k, k.in[0], k.out[0]);
}

PLAIT_OP(sequence_reshape, ReshapeParams)
    .Doc("Cuts the values of each packed sequence into rows of another width.")
    .Input("data", kPackedDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Output("output", "The same values, in rows of dim.")
    .Output("out_offsets", kNewOffsetsDoc)
    .InferShape(ReshapeShape)
    .InferType(RepackedTypes<ReshapeParams>)
    .InPlace(0)
    .Gradient([](const ReshapeParams&, Backward& b) -> Exprs {
      return {Call("reshape_like", {b.dy(), b.x()})};
    })
    .ReadsOnHost()
    .Dual(Reshape, kTakesHalves);

void FindOuterOffsets(const NoParams&, const KernelCall& k) {
  const std::vector<int64_t> values = ReadIntegers(k, k.in[0], "offsets");
  const Offsets outer(values, *std::max_element(values.begin(), values.end()));
  const Offsets inner(k, k.in[1], outer.rows(), "sub_offsets");
  std::vector<int64_t> places{0};
  int64_t sub = 0;
  for (int64_t i = 0; i < outer.count(); ++i) {
    PLAIT_CHECK(outer.length(i) > 0, "nothing in a nested batch may be empty, but sequence ", i,
                " is");
    const int64_t end = outer.first(i + 1);
    while (inner.first(sub) < end) ++sub;
    PLAIT_CHECK(inner.first(sub) == end, "sequence ", i, " ends at row ", end,
                ", which is inside sub-sequence ", sub - 1);
    places.push_back(sub);
  }
  for (int64_t i = 0; i < inner.count(); ++i) {
    PLAIT_CHECK(inner.length(i) > 0, "nothing in a nested batch may be empty, but sub-sequence ", i,
                " is");
  }
  WriteIntegers(k, places, k.out[0]);
}

PLAIT_OP(sequence_outer_offsets, NoParams)
    .Doc(
        "For a nested batch, the int32 offsets that group its sub-sequences into its sequences. "
        "They are those of any result that has one row for each sub-sequence.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("sub_offsets", "The first row of each sub-sequence, and then T.")
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetOut(0, OffsetsShape(CountSequences(s.in(0))));
      CountSequences(s.in(1), "sub_offsets");
    })
    .InferType([](const NoParams&, Types& t) { t.SetOut(0, DType::kInt32); })
    .ZeroGradient()
    .ReadsOnHost()
    .Dual(FindOuterOffsets, kTakesHalves);

}  // namespace
}  // namespace plait::op
