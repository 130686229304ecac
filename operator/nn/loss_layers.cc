// Last layers that pass on a prediction or a loss, and start the backward pass by themselves: they
// ignore the gradient that arrives. And one that adds a penalty to it.

#include "operator/elementwise/formula.h"
#include "operator/nn/normalized.h"
#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

const Formula& kAddition = Formula::Named("Addition");
const Formula& kDivision = Formula::Named("Division");
const Formula& kGreater = Formula::Named("Greater");
const Formula& kMaximum = Formula::Named("Maximum");
const Formula& kMultiplication = Formula::Named("Multiplication");
const Formula& kSigmoid = Formula::Named("Sigmoid");

/// These copy, since executors leave out a view that changes nothing, gradient and all.
template <typename Params>
OpBuilder<Params> DeclareIdentity(const char* name, const char* data_doc) {
  const auto copy = [](const Params&, const KernelCall& k) { Store(k, k.in[0], k.out[0]); };
  return OpBuilder<Params>(name)
      .Input("data", data_doc)
      .DTypes(kFloats)
      .InPlace(0)
      .Portable(copy, kTakesHalves);
}

Expr IsPositive(Expr x) { return Call("_greater_scalar", {x}, {{"scalar", "0"}}); }

struct RegressionParams : dmlc::Parameter<RegressionParams> {
  Scalar grad_scale;
  PLAIT_PARAMS(RegressionParams) {
    DMLC_DECLARE_FIELD(grad_scale).set_default(1).describe("Multiplies the gradient.");
  }
};

void RegressionShape(const RegressionParams&, Shapes& s) {
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  const Shape& label = s.in(1);
  if (!x.has_rank()) return;
  PLAIT_CHECK(x.rank() > 0, "the data must have a batch axis");
  if (!label.has_rank()) return s.SetIn(1, x.rank() == 2 && x[1] == 1 ? Shape{x[0]} : x);
  if (!x.known()) return;
  if (!label.known()) return s.SetIn(1, label.rank() == 1 ? Shape{x.size()} : x);
  PLAIT_CHECK(label.size() == x.size(), "the label must have as many elements as the data, got ",
              label.size(), " and ", x.size());
}

/// `slope(prediction - label)` is the loss's derivative by one element of the data.
OpBuilder<RegressionParams> DeclareRegression(const char* name, Expr (*slope)(Expr)) {
  const auto gradient = [slope](const RegressionParams& p, Backward& b) -> Exprs {
    const Expr label = Call("_cast_like", {Call("reshape_like", {b.x(1), b.y()}), b.y()});
    const Attrs scaling = {{"grad_scale", FormatAttr(p.grad_scale)}};
    return {slope(b.y() - label) * Call("_sample_share", {b.y()}, scaling)};
  };
  return DeclareIdentity<RegressionParams>(name, "Of shape (batch, ...).")
      .Input("label", "The targets, one for each element. Only backward reads them.",
             Port::kShapeOnly)
      .InferShape(RegressionShape)
      .InferType(TypeOfFirstInput<RegressionParams>)
      .Gradient(gradient);
}

[[maybe_unused]] const auto linear_regression =
    DeclareRegression("LinearRegressionOutput", [](Expr error) {
      return error;
    }).Doc("The data, with the gradient of half of each sample's mean squared error.");

[[maybe_unused]] const auto mae_regression =
    DeclareRegression("MAERegressionOutput", [](Expr error) {
      return IsPositive(error) * 2 + -1;
    }).Doc("The data, with the gradient of each sample's mean absolute error.");

[[maybe_unused]] const auto logistic_regression =
    DeclareRegression("LogisticRegressionOutput", [](Expr error) { return error; })
        .Doc("The data's sigmoid, with the gradient of each sample's mean cross-entropy.")
        .Portable([](const RegressionParams&,
                     const KernelCall& k) { kSigmoid.Map(k, k.in[0], k.out[0]); },
                  kTakesHalvesOnGpu);

PLAIT_OP(_sample_share, RegressionParams)
    .Doc("One number: grad_scale, divided by the number of elements in a sample.")
    .Input("like", "Of shape (batch, ...).", Port::kShapeOnly)
    .DTypes(kFloats)
    .OutputShape([](const RegressionParams&, const Shape& x) {
      PLAIT_CHECK(x.rank() > 0, "the data must have a batch axis");
      return Shape{1};
    })
    .ZeroGradient()
    .Portable(
        [](const RegressionParams& p, const KernelCall& k) {
          const Shape& x = k.in[0].shape;
          Fill(k, k.out[0], p.grad_scale.As<double>() / double(x.Product(1, x.rank())));
        },
        kTakesHalves);

enum Normalization { kNone, kBatch, kValid };

struct MakeLossParams : dmlc::Parameter<MakeLossParams> {
  Scalar grad_scale;
  Scalar valid_thresh;
  int normalization;
  PLAIT_PARAMS(MakeLossParams) {
    DMLC_DECLARE_FIELD(grad_scale).set_default(1).describe("The gradient of each element.");
    DMLC_DECLARE_FIELD(valid_thresh).set_default(0).describe("Elements above this are valid.");
    DMLC_DECLARE_FIELD(normalization)
        .add_enum("null", kNone)
        .add_enum("batch", kBatch)
        .add_enum("valid", kValid)
        .set_default(kNone)
        .describe(
            "batch divides the gradient by the product of all extents but the last, and valid by "
            "the number of valid elements.");
  }
};

void MakeLossGrad(const MakeLossParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &dx = k.out[0];
  if (p.normalization != kValid) {
    const int64_t divisor = p.normalization == kBatch ? x.shape.Product(0, x.shape.rank() - 1) : 1;
    return Fill(k, dx, p.grad_scale.As<double>() / static_cast<double>(divisor));
  }
  const Tensor share = k.Scratch({}, x.dtype);
  kGreater.Map(k, x, p.valid_thresh, dx);
  Reduce(k, Reduction::kSum, dx, share);
  kMaximum.Map(k, share, Scalar(1), share);
  kDivision.Map(k, p.grad_scale, share, share);
  Copy(k, Strided(share).Broadcast(dx.shape), dx);
}

[[maybe_unused]] const auto make_scaled_loss =
    DeclareIdentity<MakeLossParams>("MakeLoss", "The terms of a loss.")
        .Doc("The data, with the gradient of its sum, scaled.")
        .Gradient([](const MakeLossParams&, Backward& b) -> Exprs {
          return {Call("_make_loss_grad", {b.y()}, b.attrs())};
        });

PLAIT_OP(_make_loss_grad, MakeLossParams)
    .Doc("The gradient of MakeLoss.")
    .Input("data", "The terms of the loss.")
    .DTypes(kFloats)
    .ZeroGradient()
    .Portable(MakeLossGrad);

[[maybe_unused]] const auto make_loss =
    DeclareIdentity<NoParams>("make_loss", "The terms of a loss.")
        .Doc("The data, with the gradient of its sum.")
        .Gradient(
            [](const NoParams&, Backward& b) -> Exprs { return {Call("ones_like", {b.y()})}; });

struct SvmParams : dmlc::Parameter<SvmParams> {
  Scalar margin;
  Scalar regularization_coefficient;
  bool use_linear;
  PLAIT_PARAMS(SvmParams) {
    DMLC_DECLARE_FIELD(margin).set_default(1).describe("How far from 0 each score should be.");
    DMLC_DECLARE_FIELD(regularization_coefficient).set_default(1).describe("Multiplies the loss.");
    DMLC_DECLARE_FIELD(use_linear).set_default(false).describe("Does not square the shortfalls.");
  }
};

void SvmShape(const SvmParams&, Shapes& s) {
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  PLAIT_CHECK(x.rank() >= 2, "the data must have rank 2 or more, got ", x.rank());
  s.SetIn(1, Extents(x, 0, x.rank() - 1));
}

Exprs SvmGrad(const SvmParams& p, Backward& b) {
  const Expr side = Call("_one_hot_like", {b.x(1), b.y()}) * 2 + -1;
  const Expr shortfall = p.margin.As<double>() - side * b.y();
  const Expr slope = p.use_linear ? IsPositive(shortfall) : Call("relu", {shortfall}) * 2;
  return {slope * side * -p.regularization_coefficient.As<double>()};
}

[[maybe_unused]] const auto svm =
    DeclareIdentity<SvmParams>("SVMOutput", "Scores, with the classes along the last axis.")
        .Doc(
            "The data, with the gradient of a hinge loss: the sum of the squares of how far the "
            "labelled class falls short of margin, and the others of -margin.")
        .Input("label", "Class numbers. Only backward reads them.", Port::kShapeOnly)
        .InferShape(SvmShape)
        .InferType(TypeOfFirstInput<SvmParams>)
        .Gradient(SvmGrad);

struct SparsenessParams : dmlc::Parameter<SparsenessParams> {
  Scalar sparseness_target;
  Scalar penalty;
  Scalar momentum;
  PLAIT_PARAMS(SparsenessParams) {
    DMLC_DECLARE_FIELD(sparseness_target).set_default(0.1).describe("The mean that is wanted.");
    DMLC_DECLARE_FIELD(penalty).set_default(1e-3).describe("Multiplies the divergence.");
    DMLC_DECLARE_FIELD(momentum).set_default(0.9).describe(
        "The share of the moving average that a training pass keeps.");
  }
};

void SparsenessShape(const SparsenessParams&, Shapes& s) {
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  PLAIT_CHECK(x.rank() >= 2, "the data must have rank 2 or more, got ", x.rank());
  s.SetIn(1, {x[1]});
}

void SparsenessKernel(const SparsenessParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &average = k.in[1];
  if (k.is_train && x.size() > 0) {
    const auto [outer, units, inner] = SplitAt(x.shape, 1);
    const Tensor mean = k.Scratch(average.shape, x.dtype);
    Reduce(k, Reduction::kMean, {x.address, {outer, units, inner}, x.dtype},
           {mean.address, {units, 1}, x.dtype});
    kMultiplication.Map(k, mean, Scalar(1 - p.momentum.As<double>()), mean);
    kMultiplication.Map(k, average, p.momentum, average);
    kAddition.Map(k, average, mean, average);
  }
  Store(k, x, k.out[0]);
}

Exprs SparsenessGrad(const SparsenessParams& p, Backward& b) {
  const Expr average = b.x(1);
  const Expr slope = (average + -p.sparseness_target.As<double>()) / (average * (1 - average));
  return {b.dy() + SpreadAlong(1, slope * p.penalty.As<double>(), b.dy())};
}

PLAIT_OP(IdentityAttachKLSparseReg, SparsenessParams)
    .Doc(
        "The data. To its gradient is added that of a penalty: the Kullback-Leibler divergence of "
        "each unit's mean from sparseness_target. Each training pass moves the means.")
    .Input("data", "Activations between 0 and 1, of shape (batch, units, ...).")
    .Input("moving_avg", "The moving average of each unit.", Port::kTrainingState)
    .StartsAs(R"(["zero", {}])")
    .DTypes(kFloats)
    .InferShape(SparsenessShape)
    .InPlace(0)
    .Gradient(SparsenessGrad)
    .Portable(SparsenessKernel);

}  // namespace
}  // namespace plait::op
