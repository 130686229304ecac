// Operators that narrow a table to some of its rows.

#include <algorithm>

#include "operator/tensor/indices.h"

namespace plait::op {
namespace {

struct DistinctParams : dmlc::Parameter<DistinctParams> {
  int num_args;
  int64_t length;
  Ints clipped;
  PLAIT_PARAMS(DistinctParams) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of inputs.");
    DMLC_DECLARE_FIELD(length).set_lower_bound(0).describe("The number of rows in the table.");
    DMLC_DECLARE_FIELD(clipped).set_default({}).describe(
        "The inputs whose ids outside the table stand for its nearest row. In the others -1 stands "
        "for no row.");
  }
};

/// The rows that all the inputs name, as a matrix of one line.
Tensor NamedRows(const DistinctParams& p, const KernelCall& k) {
  int64_t count = 0;
  for (const Tensor& ids : k.in) count += ids.size();
  const Tensor rows = k.Scratch({1, count}, DType::kInt64);
  std::byte* next = rows.bytes();
  for (int i = 0; i < p.num_args; ++i) {
    const bool clips = std::count(p.clipped.begin(), p.clipped.end(), i) > 0;
    const Tensor part{next, k.in[i].shape, rows.dtype};
    int64_t* places = ResolveIndices(k, k.in[i], 0, p.length, clips ? kClip : kPadded);
    Store(k, {places, part.shape, part.dtype}, part);
    next += part.nbytes();
  }
  return rows;
}

void DistinctIds(const DistinctParams& p, const KernelCall& k) {
  const Tensor named = NamedRows(p, k);
  const int64_t count = named.size();
  auto* places = static_cast<int64_t*>(k.memory->AllocateOutput(1, {count}));
  if (count == 0) return void(k.memory->AllocateOutput(0, {0}));

  // Narrow keys sort faster.
  const Tensor sorted = k.Scratch(named.shape, DType::kInt64);
  SortRows(k, Converted(k, named, p.length > INT32_MAX ? DType::kInt64 : DType::kInt32),
           /*descending=*/false, sorted);
  const int64_t* ids = named.data<int64_t>();
  const int64_t* order = sorted.data<int64_t>();

  // In sorted order: whether each id is the first of its row, and how many rows have come by then.
  const Tensor firsts = k.Scratch({count}, DType::kInt64);
  const Tensor totals = k.Scratch({count}, DType::kInt64);
  int64_t* is_first = firsts.data<int64_t>();
  const int64_t* seen = totals.data<int64_t>();
  ForEach(
      k, count, PLAIT_BODY(int64_t i) {
        is_first[i] = ids[order[i]] != (i == 0 ? kNowhere : ids[order[i - 1]]) ? 1 : 0;
      });
  Scan(k, {ScanPlan::kSum, {1, count, 1}}, firsts, {}, totals);
  int64_t rows = 0;
  k.memory->Fetch(&rows, seen + count - 1, sizeof(rows));

  auto* distinct = static_cast<int64_t*>(k.memory->AllocateOutput(0, {rows}));
  ForEach(
      k, count, PLAIT_BODY(int64_t i) {
        places[order[i]] = seen[i] - 1;
        if (is_first[i] != 0) distinct[seen[i] - 1] = ids[order[i]];
      });
}

PLAIT_OP(_distinct_ids, DistinctParams)
    .Doc("Numbers the rows of a table that some ids name, at a cost that is that of the ids alone.")
    .InputList("ids", kIndicesDoc)
    .Output("distinct", "The rows, ascending.")
    .Output("places", "For each id of each input in turn, its place among those, or -1.")
    .InferShape([](const DistinctParams&, Shapes&) {})
    .InferType([](const DistinctParams&, Types& t) {
      for (const int output : {0, 1}) t.SetOut(output, DType::kInt64);
    })
    .DynamicShape()
    .ZeroGradient()
    .Dual(DistinctIds, kTakesHalves);

void Retain(const NoParams&, const KernelCall& k) {
  const AxisSplit table = SplitAt(k.in[0].shape, 0);
  const Lookup lookup{table, ResolveIndices(k, k.in[1], 0, table.length, kPadded), k.in[1].size()};
  const Tensor kept = k.Scratch({lookup.count, table.inner}, k.in[0].dtype);
  GatherRows(k, lookup, k.in[0], kept);
  Fill(k, k.out[0], 0);
  SetRows(k, lookup, kept, k.out[0]);
}

PLAIT_OP(_sparse_retain, NoParams)
    .Doc("Keeps some rows of an array, and makes the others zero. A row-sparse array stays one.")
    .Input("data", "An array of at least one axis.")
    .Input("indices", "The rows to keep, in any order. -1 stands for none.")
    .InferShape([](const NoParams&, Shapes& s) {
      s.Tie(0, 0);
      PLAIT_CHECK(s.in(0) != Shape(), "data must have at least one axis");
    })
    .InferType(IndexedTypes<1, NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_sparse_retain", {b.dy(), b.x(1)})};
    })
    .Dual(Retain, kTakesHalves);

}  // namespace
}  // namespace plait::op
