// Operators that narrow a table to some of its rows.

#include <algorithm>
#include <vector>

#include "operator/host_values.h"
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
  // Narrow keys sort faster.
  const Tensor rows = k.Scratch({1, count}, p.length > INT32_MAX ? DType::kInt64 : DType::kInt32);
  std::byte* next = rows.bytes();
  for (int i = 0; i < p.num_args; ++i) {
    const bool clips = std::count(p.clipped.begin(), p.clipped.end(), i) > 0;
    const Tensor part{next, k.in[i].shape, rows.dtype};
    int64_t* places = ResolveIndices(k, k.in[i], 0, p.length, clips ? kClip : kPadded);
    Store(k, {places, part.shape, DType::kInt64}, part);
    next += part.nbytes();
  }
  return rows;
}

void SendOutput(const KernelCall& k, int index, const std::vector<int64_t>& values) {
  const Shape shape{static_cast<int64_t>(values.size())};
  SendBytes(k, values.data(), CountBytes(shape, DType::kInt64),
            k.memory->AllocateOutput(index, shape));
}

void DistinctIds(const DistinctParams& p, const KernelCall& k) {
  const Tensor named = NamedRows(p, k);
  const Tensor order = k.Scratch(named.shape, DType::kInt64);
  if (named.size() > 0) SortRows(k, named, /*descending=*/false, order);
  std::vector<int64_t> ids = ReadIntegers(k, named, "ids");
  std::vector<int64_t> distinct;
  distinct.reserve(ids.size());
  for (const int64_t i : ReadIntegers(k, order, "order")) {
    if (ids[i] == kNowhere) continue;
    if (distinct.empty() || distinct.back() != ids[i]) distinct.push_back(ids[i]);
    ids[i] = static_cast<int64_t>(distinct.size()) - 1;
  }
  SendOutput(k, 0, distinct);
  SendOutput(k, 1, ids);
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
