// Cross-entropy losses as ordinary operators: their output is the loss.

#include <cmath>

#include "operator/broadcast.h"
#include "operator/delegate.h"
#include "operator/elementwise/formula.h"
#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

Shape RowsOf(const Shape& scores) {
  PLAIT_CHECK(scores.rank() > 0, "the scores must have an axis of classes");
  return Extents(scores, 0, scores.rank() - 1);
}

PLAIT_OP(_one_hot_like, NoParams)
    .Doc("one_hot, with the depth and the dtype of an array of scores.")
    .Input("indices", "A class number for each row.")
    .Input("like", "Has the classes along its last axis.", Port::kShapeOnly)
    .InferShape([](const NoParams&, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(1).has_rank()) s.SetIn(0, RowsOf(s.in(1)));
    })
    .InferType([](const NoParams&, Types& t) { t.Tie(1, 0); })
    .ZeroGradient()
    .Portable(
        [](const NoParams&, const KernelCall& k) {
          const Tensor& y = k.out[0];
          const Attrs attrs = {{"depth", FormatAttr(y.shape[y.shape.rank() - 1])},
                               {"dtype", FormatAttr(y.dtype)}};
          Delegate(k, "one_hot", attrs, {k.in[0]}, k.out);
        },
        kTakesHalves);

template <typename T>
void ClassCrossEntropy(const NoParams&, const KernelCall& k) {
  const Tensor labels = Converted(k, k.in[1], DType::kInt64);
  const Tensor losses = k.Scratch(labels.shape, k.out[0].dtype);
  Delegate(k, "log_softmax", {}, {k.in[0]}, {k.out[1]});
  const int64_t classes = k.in[0].shape[1];
  const int64_t* label = labels.data<int64_t>();
  const T* log_p = k.out[1].data<T>();
  T* loss = losses.data<T>();
  ForEach(
      k, labels.size(), PLAIT_BODY(int64_t row) {
        const bool is_class = label[row] >= 0 && label[row] < classes;
        loss[row] = is_class ? -log_p[row * classes + label[row]] : T(0);
      });
  Reduce(k, Reduction::kSum, losses, k.out[0]);
}

PLAIT_OP(softmax_cross_entropy, NoParams)
    .Doc(
        "The sum over the rows of -log(softmax(data)[label]), of shape (1,). A row whose label is "
        "no class is left out.")
    .Input("data", "Scores, of shape (batch, classes).")
    .Input("label", "Class numbers, of shape (batch,).")
    .Output("output", "The loss.")
    .Output("log_softmax", "The data's log_softmax.")
    .VisibleOutputs([](const NoParams&) { return 1; })
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetOut(0, {1});
      s.SetIn(0, {Shape::kUnknown, Shape::kUnknown});
      s.SetIn(1, {s.in(0)[0]});
      s.Tie(0, 1);
    })
    .InferType([](const NoParams& p, Types& t) {
      TypeOfFirstInput(p, t);
      t.Tie(0, 1);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      Expr arriving = Call("_one_hot_like", {b.x(1), b.x(0)}) * -b.dy();
      if (b.has_dy(1)) arriving = arriving + b.dy(1);  // In a second derivative.
      return {Call("_log_softmax_grad", {arriving, b.y(1)})};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ClassCrossEntropy));

// The losses with weights and dense labels.

enum LossReduction { kEach, kTotal, kOverWeights, kOverNonZeroWeights };

struct LossParams : dmlc::Parameter<LossParams> {
  int reduction;
  Scalar label_smoothing;
  PLAIT_PARAMS(LossParams) {
    DMLC_DECLARE_FIELD(reduction)
        .set_default(kEach)
        .set_range(kEach, kOverNonZeroWeights)
        .describe(
            "0 gives each weighted loss, and 1 their sum. 2 divides that by the sum of the "
            "broadcast weights, and 3 by how many are not 0. A divisor of 0 gives 0.");
    DMLC_DECLARE_FIELD(label_smoothing)
        .set_default(0)
        .describe("The share of each label that is spread evenly over all the classes.");
  }

  double smoothing() const { return label_smoothing.As<double>(); }
};

/// Weighs `losses`, which it overwrites, and reduces them to the call's output.
template <typename T>
void Weigh(const LossParams& p, const KernelCall& k, const Tensor& losses) {
  const Tensor &weights = k.in[1], &y = k.out[0];
  Formula::Named("Multiplication").Map(k, losses, weights, p.reduction == kEach ? y : losses);
  if (p.reduction == kEach) return;
  Reduce(k, Reduction::kSum, losses, y);
  if (p.reduction == kTotal || losses.size() == 0) return;

  Tensor counted = weights;
  if (p.reduction == kOverNonZeroWeights) {
    counted = k.Scratch(weights.shape, y.dtype);
    Formula::Named("NotEqual").Map(k, weights, Scalar(0), counted);
  }
  const Tensor total = k.Scratch({}, y.dtype);
  Reduce(k, Reduction::kSum, counted, total);
  const int64_t repeats = losses.size() / weights.size();
  const T* divisor = total.data<T>();
  T* result = y.data<T>();
  ForEach(
      k, 1,
      PLAIT_BODY(int64_t) { *result = *divisor == 0 ? T(0) : *result / (*divisor * T(repeats)); });
}

/// The transpose of `Weigh`.
struct WeighedBack {
  WeighedBack(const LossParams& p, Backward& b, Expr losses) {
    const auto compared = [](const char* op, Expr x) { return Call(op, {x}, {{"scalar", "0"}}); };
    const Expr weights = Call("broadcast_like", {b.x(1), losses});
    Expr share = b.dy();
    if (p.reduction >= kOverWeights) {
      // By way of a mean, since float16 may not hold the sum.
      const Expr mean = Call(
          "mean", {p.reduction == kOverWeights ? weights : compared("_not_equal_scalar", weights)});
      const Expr is_zero = compared("_equal_scalar", mean);
      share = Call("_mean_grad", {share * (1 - is_zero) / (mean + is_zero), losses});
    }
    const Expr gain = p.reduction == kOverWeights ? losses - b.y() : losses;
    weights_grad = Call("_sum_like", {share * gain, b.x(1)});
    losses_grad = share * weights;
  }

  Expr losses_grad;
  Expr weights_grad;
};

/// The losses of the forward call, before their weights.
Expr Unweighted(const char* op, Backward& b) {
  Attrs attrs = b.attrs();
  attrs.erase("reduction");
  return Call(op, {b.x(0), Call("ones_like", {b.x(1)}), b.x(2)}, attrs);
}

template <Shape (*kLossesOf)(const Shape&)>
void LossShape(const LossParams& p, Shapes& s) {
  s.SetIn(2, s.in(0));
  s.SetIn(0, s.in(2));
  if (p.reduction != kEach) s.SetOut(0, {1});
  if (!s.in(0).known()) return;
  PLAIT_CHECK(s.in(0).rank() > 0, "the logits must have at least one axis");
  const Shape losses = kLossesOf(s.in(0));
  if (p.reduction == kEach) s.SetOut(0, losses);
  if (!s.in(1).has_rank()) s.SetIn(1, losses);
  PLAIT_CHECK(!s.in(1).known() || BroadcastShape(s.in(1), losses) == losses,
              "the weights must broadcast to ", losses, ", got ", s.in(1));
}

Shape OneForEachLogit(const Shape& x) { return x; }
Shape OneForEachRow(const Shape& x) { return Remove(x, MarkAxes({-1}, x.rank())); }

template <typename T>
void SigmoidLoss(const LossParams& p, const KernelCall& k) {
  const Tensor losses = k.Scratch(k.in[0].shape, k.out[0].dtype);
  const auto smoothing = static_cast<T>(p.smoothing());
  const T* x = k.in[0].data<T>();
  const T* label = k.in[2].data<T>();
  T* loss = losses.data<T>();
  // The costly term, log(1 + exp(-|x|)), comes from a vectorised formula.
  ForEach(
      k, losses.size(), PLAIT_BODY(int64_t i) { loss[i] = -Abs(x[i]); });
  Formula::Named("Softplus").Map(k, losses, losses);
  ForEach(
      k, losses.size(), PLAIT_BODY(int64_t i) {
        loss[i] += Max(x[i], T(0)) - x[i] * (label[i] * (1 - smoothing) + smoothing / 2);
      });
  Weigh<T>(p, k, losses);
}

Exprs SigmoidLossGrad(const LossParams& p, Backward& b) {
  const WeighedBack back(p, b, Unweighted("sigmoid_cross_entropy_loss", b));
  const Expr target = b.x(2) * (1 - p.smoothing()) + p.smoothing() / 2;
  return {back.losses_grad * (Call("sigmoid", {b.x(0)}) - target), back.weights_grad,
          back.losses_grad * b.x(0) * (p.smoothing() - 1)};
}

template <typename T>
void SoftmaxLoss(const LossParams& p, const KernelCall& k) {
  const Shape& shape = k.in[0].shape;
  const Tensor terms = k.Scratch(shape, k.out[0].dtype);
  Delegate(k, "log_softmax", {}, {k.in[0]}, {terms});
  const auto kept = static_cast<T>(1 - p.smoothing());
  const auto spread = static_cast<T>(p.smoothing() / double(shape[shape.rank() - 1]));
  const T* label = k.in[2].data<T>();
  T* term = terms.data<T>();
  ForEach(
      k, terms.size(), PLAIT_BODY(int64_t i) {
        const T target = label[i] * kept + spread;
        term[i] = target == 0 ? T(0) : -target * term[i];  // A masked class is at -inf.
      });
  const Tensor losses = k.Scratch(OneForEachRow(shape), terms.dtype);
  Reduce(k, Reduction::kSum, terms,
         {losses.address, WithExtent(shape, shape.rank() - 1, 1), terms.dtype});
  Weigh<T>(p, k, losses);
}

Exprs SoftmaxLossGrad(const LossParams& p, Backward& b) {
  const Expr losses = Unweighted("softmax_cross_entropy_loss", b);
  const WeighedBack back(p, b, losses);
  const Attrs classes = {{"axis", "-1"}};
  const Expr row_grad = Call("_sum_grad", {back.losses_grad, b.x(0)}, classes);
  Expr weighted = row_grad * b.x(2) * (1 - p.smoothing());
  if (p.smoothing() != 0) {
    weighted = weighted + Call("_mean_grad", {back.losses_grad * p.smoothing(), b.x(0)}, classes);
  }
  const Expr log_p = Call("log_softmax", {b.x(0)});
  return {Call("_log_softmax_grad", {-weighted, log_p}), back.weights_grad,
          row_grad * log_p * (p.smoothing() - 1)};
}

void CheckSmoothing(const LossParams& p) {
  PLAIT_CHECK(p.smoothing() >= 0 && p.smoothing() <= 1, "label_smoothing must be from 0 to 1, got ",
              p.smoothing());
}

PLAIT_OP(sigmoid_cross_entropy_loss, LossParams)
    .Doc("The cross-entropy of each label with the sigmoid of its logit, weighted and reduced.")
    .Input("logits", "An array with at least one axis.")
    .Input("weights", "Broadcasts to the shape of the logits.")
    .Input("labels", "Probabilities, in the shape of the logits.")
    .Check(CheckSmoothing)
    .DTypes(kFloats)
    .InferShape(LossShape<OneForEachLogit>)
    .Gradient(SigmoidLossGrad)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SigmoidLoss));

PLAIT_OP(softmax_cross_entropy_loss, LossParams)
    .Doc("The cross-entropy of each row of labels with that row's softmax, weighted and reduced.")
    .Input("logits", "Of shape (..., classes).")
    .Input("weights", "Broadcasts to that shape without its last axis.")
    .Input("labels", "In the shape of the logits. A row need not add up to 1.")
    .Check(CheckSmoothing)
    .DTypes(kFloats)
    .InferShape(LossShape<OneForEachRow>)
    .Gradient(SoftmaxLossGrad)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SoftmaxLoss));

}  // namespace
}  // namespace plait::op
