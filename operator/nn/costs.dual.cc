// Losses that give one value for each row, from predictions that are not logits.

#include "operator/common_rules.h"
#include "operator/elementwise/formula.h"
#include "operator/nn/by_row.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sum_each_row.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

constexpr auto kClassesDoc = "Classes, of shape (batch,).";
constexpr auto kColumnDoc = "Of shape (batch, 1) or (batch,).";

/// For an operator whose first input is a matrix, and whose second has a class for each row.
template <typename Params>
void ClassLossShape(const Params&, Shapes& s) {
  s.SetIn(1, {MatrixInput(s, 0)[0]});
  s.Tie(1, 0);
}

/// Classes have no dtype by default, since a 16-bit float cannot hold them all.
template <typename Params>
void ClassLossType(const Params&, Types& t) {
  t.Tie(0, 0);
}

const int64_t* CheckedLabels(const KernelCall& k, int64_t classes) {
  return OnDevice(k, ReadIds(k, k.in[1], "label", 0, classes));
}

/// States that an input has one number for each row of the output. It is a column if nothing else
/// decides, and `is_column`.
void OneForEachRow(Shapes& s, int input, bool is_column) {
  s.SetOut(0, {Shape::kUnknown});
  const int64_t rows = s.out(0)[0];
  if (s.in(input).has_rank()) is_column = s.in(input).rank() != 1;
  s.SetIn(input, is_column ? Shape{rows, 1} : Shape{rows});
  s.SetOut(0, {s.in(input)[0]});
}

Expr ShapedLike(Expr x, Expr like) { return Call("reshape_like", {x, like}); }
Expr CastLike(Expr x, Expr like) { return Call("_cast_like", {ShapedLike(x, like), like}); }

template <typename T>
void HuberLoss(const NoParams&, const KernelCall& k) {
  const int64_t* label = CheckedLabels(k, 2);
  const T* score = k.in[0].data<T>();
  T* loss = k.out[0].data<T>();
  ForEach(
      k, k.out[0].size(), PLAIT_BODY(int64_t i) {
        const T margin = label[i] == 1 ? score[i] : -score[i];
        loss[i] = margin >= 1 ? T(0) : margin < -1 ? -4 * margin : (1 - margin) * (1 - margin);
      });
}

PLAIT_OP(huber_two_class_loss, NoParams)
    .Doc(
        "The modified Huber loss of each sample. Let m be the score if the label is 1, and its "
        "negative if the label is 0. The loss is -4 m below -1, (1 - m) ** 2 up to 1, and then 0.")
    .Input("data", "Scores, of shape (batch, 1) or (batch,).")
    .Input("label", "0 or 1, of shape (batch,) or (batch, 1).")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      if (!s.in(0).has_rank()) return;
      OneForEachRow(s, 0, /*is_column=*/true);
      OneForEachRow(s, 1, /*is_column=*/false);
    })
    .InferType(ClassLossType<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr side = CastLike(b.x(1), b.x(0)) * 2 + -1;
      const Expr shortfall = Call("clip", {1 - side * b.x(0)}, {{"a_min", "0"}, {"a_max", "2"}});
      return {ShapedLike(b.dy(), b.x(0)) * side * shortfall * -2};
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], HuberLoss));

template <typename T>
void RankLoss(const NoParams&, const KernelCall& k) {
  const T* left = k.in[0].data<T>();
  const T* right = k.in[1].data<T>();
  const T* target = Converted(k, k.in[2], k.in[0].dtype).data<T>();
  T* loss = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t i) {
    const T lead = left[i] - right[i];
    loss[i] = lead * (T(lead > 0) - target[i]) + Log1p(Exp(-Abs(lead)));
  };
  ForEach(k, k.out[0].size(), body, 16);
}

PLAIT_OP(rank_loss, NoParams)
    .Doc(
        "For each pair of scores, the cross-entropy of the label with sigmoid(lhs - rhs). A label "
        "of 1 says that lhs ranks higher, 0 that rhs does, and 0.5 that they tie.")
    .Input("lhs", kColumnDoc)
    .Input("rhs", "Of the same shape.")
    .Input("label", kColumnDoc)
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(0, s.in(1));
      s.SetIn(1, s.in(0));
      if (!s.in(0).has_rank()) return;
      for (int i = 0; i < 3; ++i) OneForEachRow(s, i, /*is_column=*/true);
    })
    .InferType([](const NoParams& p, Types& t) {
      t.Tie(1, 0);
      TypeOfFirstInput(p, t);
      t.Tie(1, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr lead = b.x(0) - b.x(1);
      const Expr dy = ShapedLike(b.dy(), lead);
      const Expr slope = dy * (Call("sigmoid", {lead}) - CastLike(b.x(2), lead));
      return {slope, -slope, CastLike(-dy * lead, b.x(2))};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], RankLoss));

template <typename T>
void SquaredError(const NoParams&, const KernelCall& k) {
  const int64_t width = k.in[0].shape[1];
  const T* x = k.in[0].data<T>();
  const T* target = Converted(k, k.in[1], k.in[0].dtype).data<T>();
  T* loss = k.out[0].data<T>();
  const auto square = PLAIT_BODY(int64_t row, int64_t column) {
    const T error = x[row * width + column] - target[row * width + column];
    return Sums<T>{error * error};
  };
  SumEachRow<Sums<T>>(
      k, {k.out[0].size(), width}, square,
      PLAIT_BODY(int64_t row, Sums<T> total) { loss[row] = total[0]; });
}

PLAIT_OP(squared_error_loss, NoParams)
    .Doc("The sum of (data - label) ** 2 over each row. It is neither halved nor averaged.")
    .Input("data", "Of shape (batch, features).")
    .Input("label", "Of the same shape. It gets no gradient.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(1, MatrixInput(s, 0));
      s.SetIn(0, s.in(1));
      s.SetOut(0, {s.in(0)[0]});
    })
    .InferType(TypeOfFirstInput<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_squared_error_grad", {b.dy(), b.x(0), b.x(1)})};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SquaredError));

// The fused gradients take the loss's gradient, the data and the label.

template <typename Params>
void GradType(const Params&, Types& t) {
  t.Tie(1, 0);
  t.Tie(0, 0);
}

Shape GradShape(Shapes& s) {
  s.SetIn(0, {MatrixInput(s, 1)[0]});
  s.Tie(1, 0);
  return s.in(1);
}

constexpr auto kGradDoc = "The gradient of the loss.";

template <typename T>
void SquaredErrorGrad(const NoParams&, const KernelCall& k) {
  const int64_t width = k.in[1].shape[1];
  const T* dy = k.in[0].data<T>();
  const T* x = k.in[1].data<T>();
  const T* target = Converted(k, k.in[2], k.in[1].dtype).data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, {k.in[0].size(), width}, PLAIT_BODY(int64_t row, int64_t column) {
        const int64_t at = row * width + column;
        dx[at] = 2 * dy[row] * (x[at] - target[at]);
      });
}

PLAIT_OP(_squared_error_grad, NoParams)
    .Doc("The gradient of squared_error_loss.")
    .Input("grad", kGradDoc)
    .Input("data", "The data.")
    .Input("label", "The label.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) { s.SetIn(2, GradShape(s)); })
    .InferType(GradType<NoParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SquaredErrorGrad));

template <typename T>
void CrossEntropy(const NoParams&, const KernelCall& k) {
  const int64_t classes = k.in[0].shape[1];
  const int64_t* label = CheckedLabels(k, classes);
  const T* p = k.in[0].data<T>();
  T* loss = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row) { loss[row] = -Log(p[row * classes + label[row]]); };
  ForEach(k, k.out[0].size(), body, 16);
}

PLAIT_OP(cross_entropy_loss, NoParams)
    .Doc("-log(data[i, label[i]]) for each row i. For logits, use softmax_cross_entropy_loss.")
    .Input("data", "Probabilities, of shape (batch, classes).")
    .Input("label", kClassesDoc)
    .DTypes(kFloats)
    .InferShape(ClassLossShape<NoParams>)
    .InferType(ClassLossType<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr slope = -b.dy() / Call("pick", {b.x(0), b.x(1)});
      return {Call("_pick_grad", {slope, b.x(1), b.x(0)})};
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], CrossEntropy));

struct SelfNormParams : dmlc::Parameter<SelfNormParams> {
  Scalar alpha;
  PLAIT_PARAMS(SelfNormParams) {
    DMLC_DECLARE_FIELD(alpha).set_default(0.1).describe("The weight of the pull towards Z = 1.");
  }
};

template <typename T>
const T* RowSums(const KernelCall& k, const Tensor& x) {
  const Tensor sums = k.Scratch({x.shape[0], 1}, x.dtype);
  Reduce(k, Reduction::kSum, x, sums);
  return sums.data<T>();
}

template <typename T>
void SelfNormLoss(const SelfNormParams& p, const KernelCall& k) {
  const int64_t classes = k.in[0].shape[1];
  const int64_t* label = CheckedLabels(k, classes);
  const T alpha = p.alpha.As<T>();
  const T* x = k.in[0].data<T>();
  const T* z = RowSums<T>(k, k.in[0]);
  T* loss = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row) {
    const T log_z = Log(z[row]);
    loss[row] = log_z - Log(x[row * classes + label[row]]) + alpha * log_z * log_z;
  };
  ForEach(k, k.out[0].size(), body, 16);
}

template <typename T>
void SelfNormGrad(const SelfNormParams& p, const KernelCall& k) {
  const int64_t rows = k.in[1].shape[0], classes = k.in[1].shape[1];
  const T alpha = p.alpha.As<T>();
  const T* dy = k.in[0].data<T>();
  const T* x = k.in[1].data<T>();
  const int64_t* label = Converted(k, k.in[2], DType::kInt64).data<int64_t>();
  const T* z = RowSums<T>(k, k.in[1]);
  const Tensor through_z = k.Scratch({rows, 1}, k.out[0].dtype);
  T* shared = through_z.data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, rows,
      PLAIT_BODY(int64_t row) { shared[row] = dy[row] * (1 + 2 * alpha * Log(z[row])) / z[row]; });
  Copy(k, Strided(through_z).Broadcast(k.out[0].shape), k.out[0]);
  ForEach(
      k, rows, PLAIT_BODY(int64_t row) {
        if (label[row] < 0 || label[row] >= classes) return;
        dx[row * classes + label[row]] -= dy[row] / x[row * classes + label[row]];
      });
}

PLAIT_OP(self_norm_cross_entropy_loss, SelfNormParams)
    .Doc(
        "For each row, with Z its sum: -log(data[label] / Z) + alpha log(Z) ** 2. The second term "
        "teaches a network to give rows that need no normalising.")
    .Input("data", "Positive numbers, such as the exp of logits, of shape (batch, classes).")
    .Input("label", kClassesDoc)
    .DTypes(kFloats)
    .InferShape(ClassLossShape<SelfNormParams>)
    .InferType(ClassLossType<SelfNormParams>)
    .Gradient([](const SelfNormParams&, Backward& b) {
      return ApplyGradient("_self_norm_cross_entropy_grad", b);
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SelfNormLoss));

PLAIT_OP(_self_norm_cross_entropy_grad, SelfNormParams)
    .Doc("The gradient of self_norm_cross_entropy_loss.")
    .Input("grad", kGradDoc)
    .Input("data", "The data.")
    .Input("label", "The label.")
    .DTypes(kFloats)
    .InferShape([](const SelfNormParams&, Shapes& s) { s.SetIn(2, {GradShape(s)[0]}); })
    .InferType(GradType<SelfNormParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SelfNormGrad));

struct BinaryParams : dmlc::Parameter<BinaryParams> {
  bool hard_labels;
  PLAIT_PARAMS(BinaryParams) {
    DMLC_DECLARE_FIELD(hard_labels)
        .set_default(false)
        .describe("Takes a label above 0.5 as 1, and any other as 0.");
  }
};

void BinaryLabelShape(Shapes& s, int input, const Shape& data) {
  const Shape& label = s.in(input);
  if (label.has_rank() || data.known()) s.SetIn(input, label.rank() == 1 ? Shape{data[0]} : data);
}

/// The label as a probability for each element of `data`.
template <typename T>
Tensor Targets(const BinaryParams& p, const KernelCall& k, const Tensor& label,
               const Tensor& data) {
  if (label.shape.rank() == 2 && !p.hard_labels) return Converted(k, label, data.dtype);
  Tensor targets = k.Scratch(data.shape, data.dtype);
  if (label.shape.rank() == 2) {
    Formula::Named("Greater").Map(k, Converted(k, label, data.dtype), Scalar(0.5), targets);
    return targets;
  }
  Fill(k, targets, 0);
  const int64_t classes = data.shape[1];
  const int64_t* id = Converted(k, label, DType::kInt64).data<int64_t>();
  T* target = targets.data<T>();
  ForEach(
      k, label.size(), PLAIT_BODY(int64_t row) {
        if (id[row] >= 0 && id[row] < classes) target[row * classes + id[row]] = 1;
      });
  return targets;
}

template <typename T>
void BinaryLoss(const BinaryParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &label = k.in[1];
  if (label.shape.rank() == 1) ReadIds(k, label, "label", 0, x.shape[1]);
  if (x.size() == 0) return Fill(k, k.out[0], 0);
  const Tensor targets = Targets<T>(p, k, label, x);
  const Tensor terms = targets.address == label.address ? k.Scratch(x.shape, x.dtype) : targets;
  Formula::Named("BinaryCrossEntropy").Map(k, x, targets, terms);
  Reduce(k, Reduction::kSum, terms, {k.out[0].address, {x.shape[0], 1}, x.dtype});
}

template <typename T>
void BinaryGrad(const BinaryParams& params, const KernelCall& k) {
  const int64_t classes = k.in[1].shape[1];
  const T* dy = k.in[0].data<T>();
  const T* p = k.in[1].data<T>();
  const T* t = Targets<T>(params, k, k.in[2], k.in[1]).template data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, {k.in[0].size(), classes}, PLAIT_BODY(int64_t row, int64_t column) {
        // A term of weight 0 is 0 even where a sigmoid has saturated to exactly 0 or 1.
        const int64_t at = row * classes + column;
        const T yes = t[at] == 0 ? T(1) : p[at];
        const T no = t[at] == 1 ? T(1) : 1 - p[at];
        dx[at] = dy[row] * ((1 - t[at]) / no - t[at] / yes);
      });
}

PLAIT_OP(binary_cross_entropy_loss, BinaryParams)
    .Doc(
        "The sum over each row of -t log(p) - (1 - t) log(1 - p), where a term of weight 0 is 0. "
        "For logits, use sigmoid_cross_entropy_loss.")
    .Input("data", "The probabilities p, of shape (batch, classes).")
    .Input("label",
           "The targets t, of the same shape; or of shape (batch,), the one class of each row "
           "whose t is 1. It gets no gradient.")
    .DTypes(kFloats)
    .InferShape([](const BinaryParams&, Shapes& s) {
      BinaryLabelShape(s, 1, MatrixInput(s, 0));
      s.SetOut(0, {s.in(0)[0]});
    })
    .InferType(ClassLossType<BinaryParams>)
    .Gradient([](const BinaryParams&, Backward& b) {
      return ApplyGradient("_binary_cross_entropy_grad", b);
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], BinaryLoss));

PLAIT_OP(_binary_cross_entropy_grad, BinaryParams)
    .Doc("The gradient of binary_cross_entropy_loss.")
    .Input("grad", kGradDoc)
    .Input("data", "The data.")
    .Input("label", "The label.")
    .DTypes(kFloats)
    .InferShape([](const BinaryParams&, Shapes& s) { BinaryLabelShape(s, 2, GradShape(s)); })
    .InferType(GradType<BinaryParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], BinaryGrad));

}  // namespace
}  // namespace plait::op
