// Operators on the parts of a matrix that is stored by compressed rows.
//
// The matrix itself is their first input, for its shape and as the place where its gradient goes.
// The parts may be longer than `indptr` says, so that one plan serves batches of any density.

#include "base/arithmetic.h"
#include "operator/for_each.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

enum Inputs { kMatrix, kData, kIndices, kIndptr, kRhs };

/// Where a matrix's entries are. The parts were checked when it was made; whatever they hold here,
/// nothing outside them is read.
struct Entries {
  explicit Entries(const KernelCall& k)
      : rows(k.in[kMatrix].shape[0]),
        width(k.in[kMatrix].shape[1]),
        count(k.in[kIndices].size()),
        starts(Converted(k, k.in[kIndptr], DType::kInt64).data<int64_t>()),
        columns(Converted(k, k.in[kIndices], DType::kInt64).data<int64_t>()) {}

  /// Calls `visit(entry, column)` for those of a row.
  template <typename Visit>
  PLAIT_HOST_DEVICE void InRow(int64_t row, Visit visit) const {
    const int64_t end = starts[row + 1] < count ? starts[row + 1] : count;
    for (int64_t entry = starts[row] > 0 ? starts[row] : 0; entry < end; ++entry) {
      const int64_t column = columns[entry];
      if (column >= 0 && column < width) visit(entry, column);
    }
  }

  int64_t per_row() const { return count / (rows + 1) + 1; }

  int64_t rows;
  int64_t width;
  int64_t count;
  const int64_t* starts;
  const int64_t* columns;
};

void PartShapes(Shapes& s) {
  s.SetIn(kMatrix, {Shape::kUnknown, Shape::kUnknown});
  s.SetIn(kData, {Shape::kUnknown});
  s.SetIn(kIndices, s.in(kData));
  if (const int64_t rows = s.in(kMatrix)[0]; rows != Shape::kUnknown) s.SetIn(kIndptr, {rows + 1});
}

template <typename Params>
void PartTypes(const Params&, Types& t) {
  for (int i = 0; i < t.num_inputs(); ++i) {
    if (i != kIndices && i != kIndptr) t.Tie(i, 0);
  }
}

constexpr auto kMatrixDoc = "Gives the matrix's shape, and gets its gradient.";
constexpr auto kDataDoc = "The entries' values, row after row.";
constexpr auto kColumnsDoc = "Their columns; -1 is no entry.";
constexpr auto kIndptrDoc = "Where each row's entries start, and then their end.";

template <typename Word>
void Densify(const NoParams&, const KernelCall& k) {
  const Entries entries(k);
  const Word* data = k.in[kData].data<Word>();
  Word* y = k.out[0].data<Word>();
  Fill(k, k.out[0], 0);
  const auto spread = PLAIT_BODY(int64_t row) {
    entries.InRow(
        row, [&](int64_t entry, int64_t column) { y[row * entries.width + column] = data[entry]; });
  };
  ForEach(k, entries.rows, spread, entries.per_row());
}

PLAIT_OP(_csr_to_dense, NoParams)
    .Doc("A CSR matrix as a dense one.")
    .Input("matrix", kMatrixDoc, Port::kShapeOnly)
    .Input("data", kDataDoc)
    .Input("indices", kColumnsDoc)
    .Input("indptr", kIndptrDoc)
    .InferShape([](const NoParams&, Shapes& s) {
      PartShapes(s);
      s.Tie(kMatrix, 0);
    })
    .InferType(PartTypes<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs { return {b.dy()}; })
    .Dual(PLAIT_BY_WIDTH(out[0], Densify), kTakesHalves);

struct CsrDotParams : dmlc::Parameter<CsrDotParams> {
  bool transpose_a;
  PLAIT_PARAMS(CsrDotParams) {
    DMLC_DECLARE_FIELD(transpose_a).set_default(false).describe("Transposes the matrix first.");
  }
};

void CsrDotShape(const CsrDotParams& p, Shapes& s) {
  PartShapes(s);
  const Shape& rhs = s.in(kRhs);
  if (!rhs.has_rank()) return;
  PLAIT_CHECK(rhs.rank() > 0, "rhs must have at least one axis");
  const int64_t depth = s.in(kMatrix)[p.transpose_a ? 0 : 1];
  PLAIT_CHECK(depth == rhs[0] || depth == Shape::kUnknown || rhs[0] == Shape::kUnknown,
              "the inner dimensions must match, got ", depth, " and ", rhs[0]);
  s.SetOut(0, WithExtent(rhs, 0, s.in(kMatrix)[p.transpose_a ? 1 : 0]));
}

template <typename T>
void CsrDot(const CsrDotParams& p, const KernelCall& k) {
  const Entries entries(k);
  const T* data = k.in[kData].data<T>();
  const T* x = k.in[kRhs].data<T>();
  T* y = k.out[0].data<T>();
  if (k.req[0] == Req::kWrite) Fill(k, k.out[0], 0);

  // A body takes a strip of the result's columns: a few cache lines, or one for a GPU's thread.
  const int64_t width = SplitAt(k.out[0].shape, 0).inner;
  const int64_t strip = k.stream == nullptr ? std::min<int64_t>(width, 64) : 1;
  const int64_t work = entries.per_row() * strip;
  const auto gather_one = PLAIT_BODY(int64_t row, int64_t at) {
    T sum = 0;
    entries.InRow(
        row, [&](int64_t entry, int64_t column) { sum += data[entry] * x[column * width + at]; });
    y[row * width + at] += sum;
  };
  const auto gather = PLAIT_BODY(int64_t row, int64_t which) {
    const int64_t first = which * strip;
    const int64_t length = width - first < strip ? width - first : strip;
    entries.InRow(row, [&](int64_t entry, int64_t column) {
      T* __restrict sums = y + row * width + first;
      const T* __restrict terms = x + column * width + first;
      const T share = data[entry];
      for (int64_t i = 0; i < length; ++i) sums[i] += share * terms[i];
    });
  };
  const auto scatter = PLAIT_BODY(int64_t which, int64_t row) {
    const int64_t first = which * strip;
    const int64_t length = width - first < strip ? width - first : strip;
    entries.InRow(row, [&](int64_t entry, int64_t column) {
      T* __restrict sums = y + column * width + first;
      const T* __restrict terms = x + row * width + first;
      const T share = data[entry];
      for (int64_t i = 0; i < length; ++i) AddTo(sums[i], share * terms[i]);
    });
  };
  if (p.transpose_a) return Scatter(k, {CeilDiv(width, strip), entries.rows}, scatter, work);
  if (strip == 1) return ForEach(k, {entries.rows, width}, gather_one, work);
  ForEach(k, {entries.rows, CeilDiv(width, strip)}, gather, work);
}

Exprs CsrDotGrad(const CsrDotParams& p, Backward& b) {
  Exprs gradients(kRhs + 1);
  gradients[kMatrix] = Call("_dot_lhs_grad", {b.dy(), b.x(kMatrix), b.x(kRhs)}, b.attrs());
  gradients[kRhs] =
      Call("_csr_dot", {b.x(kMatrix), b.x(kData), b.x(kIndices), b.x(kIndptr), b.dy()},
           {{"transpose_a", FormatAttr(!p.transpose_a)}});
  return gradients;
}

PLAIT_OP(_csr_dot, CsrDotParams)
    .Doc("What dot gives for a CSR matrix and a dense array.")
    .Input("matrix", kMatrixDoc, Port::kShapeOnly)
    .Input("data", kDataDoc)
    .Input("indices", kColumnsDoc)
    .Input("indptr", kIndptrDoc)
    .Input("rhs", "The dense operand, whose first axis is summed over.")
    .DTypes(kFloats)
    .InferShape(CsrDotShape)
    .InferType(PartTypes<CsrDotParams>)
    .Gradient(CsrDotGrad)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], CsrDot), kAccumulates);

}  // namespace
}  // namespace plait::op
