// Means and variances.

#include <algorithm>

#include "operator/elementwise/formula.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/tensor/reduced_axes.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

const Formula& kAddition = Formula::Named("Addition");
const Formula& kSubtraction = Formula::Named("Subtraction");
const Formula& kMultiplication = Formula::Named("Multiplication");
const Formula& kDivision = Formula::Named("Division");

// What a sum over some axes of `x` is divided by.
Scalar Divisor(const ReducedAxes& axes, const Shape& x, int64_t ddof) {
  const int64_t count = x.size() / axes.Kept(x).size();
  return std::max(static_cast<double>(count) - static_cast<double>(ddof), 0.0);
}

// The deviations take a pass of their own, so a large mean costs the variance no digits.
void MeanAndVariance(const KernelCall& k, const ReducedAxes& axes, int64_t ddof, const Tensor& mean,
                     const Tensor& variance) {
  const Tensor x = Converted(k, k.in[0], FloatType(k.in[0].dtype));
  const Tensor centers = k.Scratch(axes.Kept(x.shape), x.dtype);
  Reduce(k, Reduction::kMean, x, centers);
  Store(k, centers, mean);

  const Tensor deviations = k.Scratch(x.shape, x.dtype);
  if (x.size() > 0) kSubtraction.Map(k, x, centers, deviations);
  const Tensor squares = k.Scratch(centers.shape, DType::kFloat64);
  Reduce(k, Reduction::kSumOfSquares, deviations, squares);
  kDivision.Map(k, squares, Divisor(axes, x.shape, ddof), squares);
  Store(k, squares, variance);
}

// `mean` and `variance` are the numbers of those outputs.
Expr MomentsGrad(Backward& b, const ReducedAxes& axes, int64_t ddof, int mean, int variance) {
  const auto share = [&](int output, int64_t fewer) {
    Attrs attrs = axes.AsAttrs();
    attrs["ddof"] = FormatAttr(fewer);
    return axes.Aligned(Call("_share_out", {b.dy(output), b.x()}, attrs), b.x());
  };
  const Expr dx = (b.x() - axes.Aligned(b.y(mean), b.x())) * (share(variance, ddof) * 2);
  return b.has_dy(mean) ? dx + share(mean, 0) : dx;
}

template <typename Params>
void MomentsShape(const Params& p, Shapes& s) {
  for (const int i : {0, 1}) s.SetOut(i, p.Axes().Result(s.in(0)));
}

struct MomentsParams : dmlc::Parameter<MomentsParams> {
  Ints axes;
  bool keepdims;
  PLAIT_PARAMS(MomentsParams) {
    DMLC_DECLARE_FIELD(axes).set_default({}).describe(
        "The axes to reduce; all by default. If none is left, the results have shape (1,).");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep reduced axes, with extent 1.");
  }

  ReducedAxes Axes() const { return ReducedAxes::Classic(axes, keepdims); }
};

PLAIT_OP(moments, MomentsParams)
    .Doc("The mean and the variance over some axes.")
    .Input("data", "An array of any shape.")
    .Output("output0", "The mean.")
    .Output("output1", "The mean of the squared deviations from it.")
    .DTypes(kNumbers)
    .ChannelsLast([](const MomentsParams& p, int rank) { return p.Axes().Moved("axes", rank); })
    .InferShape(MomentsShape<MomentsParams>)
    .Gradient([](const MomentsParams& p, Backward& b) -> Exprs {
      return {MomentsGrad(b, p.Axes(), /*ddof=*/0, /*mean=*/0, /*variance=*/1)};
    })
    .Portable([](const MomentsParams& p, const KernelCall& k) {
      MeanAndVariance(k, p.Axes(), /*ddof=*/0, k.out[0], k.out[1]);
    });

struct VarianceParams : dmlc::Parameter<VarianceParams> {
  std::optional<Ints> axis;
  std::optional<DType> dtype;
  int64_t ddof;
  bool keepdims;
  PLAIT_PARAMS(VarianceParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes to reduce; None for all.");
    DMLC_DECLARE_FIELD(dtype).set_default({}).describe("The result's dtype, if not the input's.");
    DMLC_DECLARE_FIELD(ddof).set_default(0).describe("Divide by this many fewer than the count.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep reduced axes, with extent 1.");
  }

  ReducedAxes Axes() const { return {axis, keepdims}; }
};

PLAIT_OP(_npi_var, VarianceParams)
    .Alias("var")
    .Doc("The variance over some axes, by NumPy's rules: the result may have rank 0.")
    .Input("a", "An array of any shape.")
    .Output("output0", "The variance.")
    .Output("output1", "The mean.")
    .VisibleOutputs([](const VarianceParams&) { return 1; })
    .DTypes(kNumbers)
    .InferShape(MomentsShape<VarianceParams>)
    .InferType([](const VarianceParams& p, Types& t) {
      TypeOrThatOfInput(p.dtype, t);
      t.Tie(0, 1);
    })
    .Gradient([](const VarianceParams& p, Backward& b) -> Exprs {
      return {MomentsGrad(b, p.Axes(), p.ddof, /*mean=*/1, /*variance=*/0)};
    })
    .Portable([](const VarianceParams& p, const KernelCall& k) {
      MeanAndVariance(k, p.Axes(), p.ddof, k.out[1], k.out[0]);
    });

struct ShareParams : dmlc::Parameter<ShareParams> {
  std::optional<Ints> axis;
  bool exclude;
  int64_t ddof;
  PLAIT_PARAMS(ShareParams) {
    DMLC_DECLARE_FIELD(axis).set_default({}).describe("The axes that were reduced; None for all.");
    DMLC_DECLARE_FIELD(exclude).set_default(false).describe("The others were reduced instead.");
    DMLC_DECLARE_FIELD(ddof).set_default(0).describe("Divide by this many fewer than the count.");
  }

  ReducedAxes Axes() const { return {axis, /*keepdims=*/true, exclude}; }
};

void ShareShape(const ShareParams& p, Shapes& s) {
  s.Tie(0, 0);
  const Shape kept = p.Axes().Kept(s.in(1));
  PLAIT_CHECK(!s.in(0).known() || !kept.known() || s.in(0).size() == kept.size(),
              "the reduction has ", kept.size(), " results, got ", s.in(0).size());
}

void ShareKernel(const ShareParams& p, const KernelCall& k) {
  const Tensor& y = k.out[0];
  kDivision.Map(k, Converted(k, k.in[0], y.dtype), Divisor(p.Axes(), k.in[1].shape, p.ddof), y);
}

PLAIT_OP(_share_out, ShareParams)
    .Doc("Divides by the number of elements behind each result of a reduction.")
    .Input("data", "Has the shape of the result.")
    .Input("like", "What was reduced. It gives the dtype.", Port::kShapeOnly)
    .InferShape(ShareShape)
    .InferType([](const ShareParams&, Types& t) {
      t.Tie(1, 0);
      PLAIT_CHECK(t.in(1) != DType::kBool, "the dtype must be ", kNumbers, ", got bool");
    })
    .Gradient([](const ShareParams&, Backward& b) -> Exprs {
      return {Call("_cast_like", {Call("_share_out", {b.dy(), b.x(1)}, b.attrs()), b.x()})};
    })
    .Portable(ShareKernel);

struct NormalizeMomentsParams : dmlc::Parameter<NormalizeMomentsParams> {
  Scalar shift;
  PLAIT_PARAMS(NormalizeMomentsParams) {
    DMLC_DECLARE_FIELD(shift).set_default(0).describe("What was subtracted from every value.");
  }
};

void NormalizeMomentsShape(const NormalizeMomentsParams&, Shapes& s) {
  for (const int output : {0, 1, 0}) {
    s.Tie(1, output);
    s.Tie(2, output);
  }
  const Shape& count = s.in(0);
  if (!count.known() || !s.in(1).has_rank()) return;
  PLAIT_CHECK(count.size() == 1 && count.rank() <= s.in(1).rank(),
              "the count must be one number with no more axes than the sums, got shape ", count);
}

void NormalizeMomentsKernel(const NormalizeMomentsParams& p, const KernelCall& k) {
  const Tensor& mean = k.out[0];
  const Tensor& variance = k.out[1];
  const Tensor square = k.Scratch(mean.shape, mean.dtype);
  kDivision.Map(k, k.in[1], k.in[0], mean);
  kDivision.Map(k, k.in[2], k.in[0], variance);
  kMultiplication.Map(k, mean, mean, square);
  kSubtraction.Map(k, variance, square, variance);
  kAddition.Map(k, mean, p.shift, mean);
}

Exprs NormalizeMomentsGrad(const NormalizeMomentsParams&, Backward& b) {
  const Expr count = b.x(0);
  const Expr d_sum = (b.dy(0) - b.x(1) / count * b.dy(1) * 2) / count;
  const Expr d_squares = b.dy(1) / count;
  const Expr total = Call("_sum_like", {d_sum * b.x(1) + d_squares * b.x(2), count});
  return {-total / count, d_sum, d_squares};
}

PLAIT_OP(normalize_moments, NormalizeMomentsParams)
    .Doc("The mean and the biased variance of values, from their count and two sums.")
    .Input("count", "The number of values, as an array of one element.")
    .Input("sum", "The sum of (value - shift).")
    .Input("sum_of_squares", "The sum of (value - shift) squared, in the same shape.")
    .Output("mean", "The mean.")
    .Output("variance", "The variance, which rounding may take below 0.")
    .DTypes(kFloats)
    .InferShape(NormalizeMomentsShape)
    .Gradient(NormalizeMomentsGrad)
    .Portable(NormalizeMomentsKernel);

}  // namespace
}  // namespace plait::op
