// Operators that make one value of many along some axes.

#include "operator/elementwise/formula.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/tensor/positions.h"
#include "operator/tensor/reduced_axes.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

struct ReduceParams : dmlc::Parameter<ReduceParams> {
  Ints axis;
  bool keepdims;
  bool exclude;
  PLAIT_PARAMS(ReduceParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axes to reduce; all by default. If none is left, the result has shape (1,).");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep reduced axes, with extent 1.");
    DMLC_DECLARE_FIELD(exclude).set_default(false).describe("Reduce the axes that are not listed.");
  }

  ReducedAxes Axes() const { return ReducedAxes::Classic(axis, keepdims, exclude); }
};

std::optional<Attrs> MoveReducedAxes(const ReduceParams& p, int rank) {
  return p.Axes().Moved("axis", rank);
}

template <typename Params>
void ExtremeShape(const Params& p, Shapes& s) {
  const Shape& x = s.in(0);
  const AxisSet reduced = x.has_rank() ? p.Axes().Marked(x.rank()) : AxisSet();
  for (int axis = 0; axis < x.rank(); ++axis) {
    PLAIT_CHECK(!reduced[axis] || x[axis] != 0, "axis ", axis, " has no element to choose");
  }
  s.SetOut(0, p.Axes().Result(x));
}

OpBuilder<ReduceParams> DeclareReduction(const char* name, Reduction reduction) {
  const auto kernel = [reduction](const ReduceParams& p, const KernelCall& k) {
    Reduce(k, reduction, k.in[0], p.Axes().Aligned(k.out[0], k.in[0]), k.req[0]);
  };
  return OpBuilder<ReduceParams>(name)
      .Input("data", "An array of any shape.")
      .ChannelsLast(MoveReducedAxes)
      .InferShape([](const ReduceParams& p, Shapes& s) { s.SetOut(0, p.Axes().Result(s.in(0))); })
      .Portable(kernel, kAccumulates | kTakesHalvesOnGpu);
}

// Repeats a value of the result's shape over the elements that each position came from.
Expr Spread(Backward& b, Expr reduced) { return Call("_sum_grad", {reduced, b.x()}, b.attrs()); }

// Divides by each element only where that is safe, so that zeros get their true gradient.
Expr ProductGrad(const ReduceParams& p, Backward& b, Expr x) {
  const Attrs zero = {{"scalar", "0"}};
  const auto aligned = [&](Expr reduced) { return p.Axes().Aligned(reduced, b.x()); };
  const Expr is_zero = Call("_equal_scalar", {x}, zero);
  const Expr nonzero = x + is_zero;
  const Expr other_zeros = aligned(Call("sum", {is_zero}, b.attrs())) - is_zero;
  const Expr others = aligned(b.dy() * Call("prod", {nonzero}, b.attrs())) / nonzero;
  return others * Call("_equal_scalar", {other_zeros}, zero);
}

Expr IsNumber(Expr x) { return Call("_equal", {x, x}); }

Exprs NanProductGrad(const ReduceParams& p, Backward& b) {
  const Expr counts = IsNumber(b.x());
  return {ProductGrad(p, b, Call("where", {counts, b.x(), Call("ones_like", {b.x()})})) * counts};
}

Exprs ExtremeGrad(const ReduceParams& p, Backward& b) {
  const Expr wins = Call("broadcast_equal", {b.x(), p.Axes().Aligned(b.y(), b.x())});
  return {p.Axes().Aligned(b.dy(), b.x()) * wins};
}

const auto kSum =
    DeclareReduction("sum", Reduction::kSum)
        .Alias("sum_axis")
        .Doc("The sum over some axes.")
        .Gradient([](const ReduceParams&, Backward& b) -> Exprs { return {Spread(b, b.dy())}; });

const auto kMean = DeclareReduction("mean", Reduction::kMean)
                       .Doc("The mean over some axes. That of integers is truncated.")
                       .DTypes(kNumbers)
                       .Gradient([](const ReduceParams&, Backward& b) -> Exprs {
                         return {Call("_mean_grad", {b.dy(), b.x()}, b.attrs())};
                       });

const auto kProduct = DeclareReduction("prod", Reduction::kProduct)
                          .Doc("The product over some axes.")
                          .Gradient([](const ReduceParams& p, Backward& b) -> Exprs {
                            return {ProductGrad(p, b, b.x())};
                          });

const auto kNanSum = DeclareReduction("nansum", Reduction::kNanSum)
                         .Doc("The sum over some axes, with NaN counted as 0.")
                         .Gradient([](const ReduceParams& p, Backward& b) -> Exprs {
                           return {p.Axes().Aligned(b.dy(), b.x()) * IsNumber(b.x())};
                         });

const auto kNanProduct = DeclareReduction("nanprod", Reduction::kNanProduct)
                             .Doc("The product over some axes, with NaN counted as 1.")
                             .Gradient(NanProductGrad);

const auto kSquareSum = DeclareReduction("_square_sum", Reduction::kSumOfSquares)
                            .Doc("The sum of the squares over some axes.")
                            .DTypes(kFloats)
                            .Gradient([](const ReduceParams& p, Backward& b) -> Exprs {
                              return {p.Axes().Aligned(b.dy() * 2, b.x()) * b.x()};
                            });

const auto kMax = DeclareReduction("max", Reduction::kMax)
                      .Alias("max_axis")
                      .Doc("The largest value over some axes, or NaN. Ties all get the gradient.")
                      .InferShape(ExtremeShape<ReduceParams>)
                      .Gradient(ExtremeGrad);

const auto kMin = DeclareReduction("min", Reduction::kMin)
                      .Alias("min_axis")
                      .Doc("The smallest value over some axes, or NaN. Ties all get the gradient.")
                      .InferShape(ExtremeShape<ReduceParams>)
                      .Gradient(ExtremeGrad);

void SpreadShape(const ReduceParams& p, Shapes& s) {
  s.SetIn(0, p.Axes().Result(s.in(1)));
  s.SetOut(0, s.in(1));
}

void SumGradKernel(const ReduceParams& p, const KernelCall& k) {
  Copy(k, Strided(p.Axes().Aligned(k.in[0], k.out[0])).Broadcast(k.out[0].shape), k.out[0]);
}

const Formula& kDivision = Formula::Named("Division");

void MeanGradKernel(const ReduceParams& p, const KernelCall& k) {
  const Tensor dy = p.Axes().Aligned(k.in[0], k.out[0]);
  const Tensor share = k.Scratch(dy.shape, dy.dtype);
  kDivision.Map(k, dy, Scalar::Integer(k.out[0].size() / dy.size()), share);
  Copy(k, Strided(share).Broadcast(k.out[0].shape), k.out[0]);
}

PLAIT_OP(_sum_grad, ReduceParams)
    .Doc("Repeats each element over the axes that a sum removed.")
    .Input("data", "Has the shape of the sum.")
    .Input("like", "What was summed.", Port::kShapeOnly)
    .ChannelsLast(MoveReducedAxes)
    .InferShape(SpreadShape)
    .Gradient([](const ReduceParams&, Backward& b) -> Exprs {
      return {Call("sum", {b.dy()}, b.attrs())};
    })
    .Portable(SumGradKernel, kTakesHalves);

PLAIT_OP(_mean_grad, ReduceParams)
    .Doc("Shares each element out over the axes that a mean removed.")
    .Input("data", "Has the shape of the mean.")
    .Input("like", "What was averaged.", Port::kShapeOnly)
    .DTypes(kFloats)
    .ChannelsLast(MoveReducedAxes)
    .InferShape(SpreadShape)
    .Gradient([](const ReduceParams&, Backward& b) -> Exprs {
      return {Call("mean", {b.dy()}, b.attrs())};
    })
    .Portable(MeanGradKernel, kTakesHalvesOnGpu);

struct KeepAxesParams : dmlc::Parameter<KeepAxesParams> {
  std::optional<Ints> axis;
  bool exclude;
  PLAIT_PARAMS(KeepAxesParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes that were reduced; None for all.");
    DMLC_DECLARE_FIELD(exclude).set_default(false).describe("The others were reduced instead.");
  }
};

void KeepAxesShape(const KeepAxesParams& p, Shapes& s) {
  s.SetOut(0, ReducedAxes{p.axis, /*keepdims=*/true, p.exclude}.Result(s.in(1)));
  PLAIT_CHECK(!s.in(0).known() || !s.out(0).known() || s.in(0).size() == s.out(0).size(),
              "the elements of shape ", s.in(0), " cannot take the shape ", s.out(0));
}

PLAIT_OP(_keep_axes, KeepAxesParams)
    .Doc("Gives a reduction's result the axes that it lost, with extent 1.")
    .Input("data", "Has the shape of the result.")
    .Input("like", "What was reduced.", Port::kShapeOnly)
    .InferShape(KeepAxesShape)
    .InferType(TypeOfFirstInput<KeepAxesParams>)
    .View()
    .Gradient([](const KeepAxesParams&, Backward& b) -> Exprs {
      return {Call("reshape_like", {b.dy(), b.x()})};
    });

struct NumpySumParams : dmlc::Parameter<NumpySumParams> {
  std::optional<Ints> axis;
  std::optional<DType> dtype;
  bool keepdims;
  std::optional<Scalar> initial;
  PLAIT_PARAMS(NumpySumParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to reduce; None for all.");
    DMLC_DECLARE_FIELD(dtype).set_default({}).describe(
        "The dtype that the elements are converted to; by default their own, or int64 for bool.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep reduced axes, with extent 1.");
    DMLC_DECLARE_FIELD(initial).set_default({}).describe("A number that each sum starts from.");
  }

  ReducedAxes Axes() const { return {axis, keepdims}; }
};

void NumpySumKernel(const NumpySumParams& p, const KernelCall& k) {
  const Tensor y = p.Axes().Aligned(k.out[0], k.in[0]);
  if (p.initial) Fill(k, y, *p.initial);
  Reduce(k, Reduction::kSum, Converted(k, k.in[0], y.dtype), y,
         p.initial ? Req::kAdd : Req::kWrite);
}

Exprs NumpySumGrad(const NumpySumParams& p, Backward& b) {
  const Expr dx = Call("broadcast_like", {p.Axes().Aligned(b.dy(), b.x()), b.x()});
  return {p.dtype ? Call("_cast_like", {dx, b.x()}) : dx};
}

PLAIT_OP(_np_sum, NumpySumParams)
    .Doc("The sum over some axes, by NumPy's rules: the result may have rank 0.")
    .Input("a", "An array of any shape.")
    .InferShape([](const NumpySumParams& p, Shapes& s) { s.SetOut(0, p.Axes().Result(s.in(0))); })
    .InferType(TypeOfTotal<NumpySumParams>)
    .Gradient(NumpySumGrad)
    .Portable(NumpySumKernel);

struct Search {
  std::optional<int64_t> axis;
  bool keepdims = false;

  ReducedAxes Axes() const {
    ReducedAxes axes = ReducedAxes::Classic({}, keepdims);
    if (axis) axes.listed.emplace(1, *axis);
    return axes;
  }
  AxisSplit Split(const Shape& x) const {
    return axis ? SplitAt(x, *axis) : AxisSplit{1, x.size(), 1};
  }
};

struct PositionParams : Search, dmlc::Parameter<PositionParams> {
  PLAIT_PARAMS(PositionParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axis to search; None flattens first.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep the axis, with extent 1.");
  }
};

struct ChannelParams : Search, dmlc::Parameter<ChannelParams> {
  ChannelParams() : Search{1} {}
  PLAIT_PARAMS(ChannelParams) {}
};

// The input's dtype, widened where it could not count far.
DType PositionType(DType x) {
  if (x == DType::kUnknown || SizeOf(x) >= 4) return x;
  return Contains(kHalves, x) ? DType::kFloat32 : DType::kInt32;
}

void CheckSearch(const Search& p, Span<const Shape> x, Span<const DType> dtypes) {
  CheckPositionsFit(p.Split(x[0]).length, PositionType(dtypes[0]),
                    "Cast the input to float64 or int64");
}

void PositionKernel(Reduction reduction, const Search& p, const KernelCall& k) {
  const Tensor& x = k.in[0];
  const Tensor y = p.Axes().Aligned(k.out[0], x);
  const Tensor best = k.Scratch(y.shape, x.dtype);
  const Tensor found = k.Scratch(y.shape, DType::kInt64);
  Reduce(k, reduction, x, best);
  Locate(k, x, p.Split(x.shape), best, found);  // A NaN is among the values only if it is the best.
  Store(k, found, y);
}

template <typename Params>
OpBuilder<Params> DeclarePosition(const char* name, Reduction reduction) {
  return OpBuilder<Params>(name)
      .Input("data", "Gives the result its dtype, but 16-bit floats and 8-bit integers widen.")
      .DTypes(kNumbers)
      .InferShape(ExtremeShape<Search>)
      .InferType([](const Search&, Types& t) { t.SetOut(0, PositionType(t.in(0))); })
      .CheckInputs(CheckSearch)
      .ZeroGradient()
      .Portable([=](const Search& p, const KernelCall& k) { PositionKernel(reduction, p, k); },
                kTakesHalvesOnGpu);
}

const auto kArgmax = DeclarePosition<PositionParams>("argmax", Reduction::kMax)
                         .Doc("The position of the first largest value, or of the first NaN.");

const auto kArgmin = DeclarePosition<PositionParams>("argmin", Reduction::kMin)
                         .Doc("The position of the first smallest value, or of the first NaN.");

const auto kArgmaxChannel =
    DeclarePosition<ChannelParams>("argmax_channel", Reduction::kMax).Doc("argmax along axis 1.");

struct CountParams : Search, dmlc::Parameter<CountParams> {
  PLAIT_PARAMS(CountParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axis to count along; None for all.");
  }
};

void CountKernel(const CountParams& p, const KernelCall& k) {
  Reduce(k, Reduction::kSum, Converted(k, k.in[0], DType::kBool),
         p.Axes().Aligned(k.out[0], k.in[0]));
}

PLAIT_OP(_contrib_getnnz, CountParams)
    .Doc("The int64 number of entries that a CSR array stores, or of another's that are not zero.")
    .Input("data", "An array of any shape.")
    .InferShape([](const CountParams& p, Shapes& s) { s.SetOut(0, p.Axes().Result(s.in(0))); })
    .InferType([](const CountParams&, Types& t) { t.SetOut(0, DType::kInt64); })
    .ZeroGradient()
    .Portable(CountKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
