// Running sums and products.

#include <algorithm>

#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

struct ScanParams : dmlc::Parameter<ScanParams> {
  std::optional<Ints> axis;
  std::optional<DType> dtype;
  bool exclusive;
  bool reverse;
  PLAIT_PARAMS(ScanParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axis to run along. Several make one run, in row-major order. None flattens first.");
    DMLC_DECLARE_FIELD(dtype).set_default({}).describe(
        "The dtype that the elements are converted to; by default their own, or int64 for bool.");
    DMLC_DECLARE_FIELD(exclusive).set_default(false).describe(
        "Leave out each place's own element.");
    DMLC_DECLARE_FIELD(reverse).set_default(false).describe("Start from the far end.");
  }

  // For a scan along the same axes of arrays that have the result's shape and dtype.
  Attrs Like(bool is_exclusive, bool is_reverse) const {
    return {{"axis", FormatAttr(axis)},
            {"exclusive", FormatAttr(is_exclusive)},
            {"reverse", FormatAttr(is_reverse)}};
  }
};

void ScanShape(const ScanParams& p, Shapes& s) {
  if (!p.axis) return s.SetOut(0, {CountElements(s.in(0))});
  s.Tie(0, 0);
  if (s.in(0).has_rank()) MarkAxes(*p.axis, s.in(0).rank());
}

// An arrangement of an array in which the scanned axes lie together, ending where the last one is.
struct Runs {
  Runs(const ScanParams& p, const Shape& x) {
    const AxisSet scanned = p.axis ? MarkAxes(*p.axis, x.rank()) : AxisSet(x.rank(), true);
    order = AxisNumbers(x.rank()).extents();
    int end = x.rank();
    while (end > 0 && !scanned[end - 1]) --end;
    const auto is_kept = [&](int64_t axis) { return !scanned[axis]; };
    const int64_t* first = std::stable_partition(order.begin(), order.begin() + end, is_kept);
    const auto begin = static_cast<int>(first - order.begin());
    for (const int64_t axis : order) shape.push_back(x.extents()[axis]);
    split = {shape.Product(0, begin), shape.Product(begin, end), shape.Product(end, x.rank())};
  }

  bool moves() const { return !std::is_sorted(order.begin(), order.end()); }

  Tensor Arranged(const KernelCall& k, const Tensor& x) const {
    if (!moves()) return x;
    Tensor arranged = k.Scratch(shape, x.dtype);
    Copy(k, Strided(x).Permute(order), arranged);
    return arranged;
  }

  Ints order;
  Shape shape;
  AxisSplit split;
};

// Integers run in int64, and wrap when they are stored.
template <ScanPlan::Kind kKind>
void ScanKernel(const ScanParams& p, const KernelCall& k) {
  const Tensor& y = k.out[0];
  const Runs runs(p, k.in[0].shape);
  const DType dtype = Contains(kReals, y.dtype) ? y.dtype : DType::kInt64;
  const auto operand = [&](const Tensor& x) {
    return runs.Arranged(k, Converted(k, Converted(k, x, y.dtype), dtype));
  };
  const Tensor x = operand(k.in[0]);
  const Tensor terms = kKind == ScanPlan::kDiscountedSum ? operand(k.in[1]) : x;
  const Tensor results = runs.moves() || dtype != y.dtype ? k.Scratch(runs.shape, dtype) : y;
  Scan(k, {kKind, runs.split, p.reverse, p.exclusive}, x, terms, results);
  if (!runs.moves()) return Store(k, results, y);
  Copy(k, Converted(k, results, y.dtype), Strided(y).Permute(runs.order));
}

// A gradient that has the result's shape and dtype, in those of the input.
Exprs LikeInput(const ScanParams& p, Backward& b, Expr dx) {
  if (!p.axis) dx = Call("reshape_like", {dx, b.x()});
  return {p.dtype ? Call("_cast_like", {dx, b.x()}) : dx};
}

Exprs CumSumGrad(const ScanParams& p, Backward& b) {
  return LikeInput(p, b, Call("cumsum", {b.dy()}, p.Like(p.exclusive, !p.reverse)));
}

// An element's gradient is the product of those before it, times the sum of the later results'
// gradients, each by the elements in between. Nothing is divided, so zeros need no special case.
Exprs CumProdGrad(const ScanParams& p, Backward& b) {
  Expr x = p.axis ? b.x() : Call("reshape_like", {b.x(), b.y()});
  if (p.dtype) x = Call("_cast_like", {x, b.y()});
  const auto later = [&](Expr terms) {
    return Call("_discounted_sum", {x, terms}, p.Like(true, !p.reverse));
  };
  if (p.exclusive) return LikeInput(p, b, b.y() * later(b.dy()));
  const Expr before = Call("cumprod", {x}, p.Like(true, p.reverse));
  return LikeInput(p, b, before * (b.dy() + later(x * b.dy())));
}

template <ScanPlan::Kind kKind>
OpBuilder<ScanParams> DeclareScan(const char* name) {
  return OpBuilder<ScanParams>(name)
      .Input("a", "An array of any shape.")
      .ChannelsLast([](const ScanParams& p, int rank) -> std::optional<Attrs> {
        if (!p.axis || p.axis->size() != 1) return std::nullopt;
        return MoveAxesAttr("axis", *p.axis, rank);
      })
      .InferShape(ScanShape)
      .InferType(TypeOfTotal<ScanParams>)
      .Portable(ScanKernel<kKind>);
}

const auto kCumSum = DeclareScan<ScanPlan::kSum>("cumsum")
                         .Alias("_np_cumsum")
                         .Doc("Running sums: (1, 2, 3) gives (1, 3, 6).")
                         .Gradient(CumSumGrad);

const auto kCumProd = DeclareScan<ScanPlan::kProduct>("cumprod")
                          .Doc("Running products: (2, 3, 4) gives (2, 6, 24).")
                          .Gradient(CumProdGrad);

void DiscountedSumShape(const ScanParams& p, Shapes& s) {
  s.TieAll();
  if (p.axis) ScanShape(p, s);
}

Exprs DiscountedSumGrad(const ScanParams& p, Backward& b) {
  const Expr d_terms = Call("_discounted_sum", {b.x(), b.dy()}, p.Like(true, !p.reverse));
  return {b.y() * d_terms, d_terms};
}

PLAIT_OP(_discounted_sum, ScanParams)
    .Doc("At each place, the sum of the earlier terms, each times the factors that lie between.")
    .Input("factors", "An array of any shape.")
    .Input("terms", "An array of the same shape.")
    .Check([](const ScanParams& p) {
      PLAIT_CHECK(p.exclusive && !p.dtype, "it needs exclusive=True, and takes no dtype");
    })
    .DTypes(kFloats)
    .InferShape(DiscountedSumShape)
    .Gradient(DiscountedSumGrad)
    .Portable(ScanKernel<ScanPlan::kDiscountedSum>);

}  // namespace
}  // namespace plait::op
