#include <cmath>

#include "operator/cpu/elements.h"
#include "operator/delegate.h"
#include "operator/nn/softmax_params.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

void CheckSoftmax(const SoftmaxParams& p) {
  PLAIT_CHECK(p.scale() > 0 && std::isfinite(p.scale()),
              "the temperature must be positive and finite, got ", FormatAttr(p.temperature));
  PLAIT_CHECK(!p.dtype || Contains(kFloats, *p.dtype), "dtype must be ", kFloats, ", got ",
              FormatAttr(p.dtype));
}

void BackwardShape(const SoftmaxParams& p, Shapes& s) {
  s.TieAll();
  if (s.in(0).has_rank()) NormalizeAxis(p.axis, s.in(0).rank());
}

OpBuilder<SoftmaxParams> Declare(const char* name) {
  return OpBuilder<SoftmaxParams>(name).Check(CheckSoftmax).DTypes(kFloats).InPlace(0);
}

void ForwardShape(const SoftmaxParams& p, Shapes& s) {
  s.Tie(0, 0);
  if (!s.in(0).has_rank()) return;
  const AxisSet classes = MarkAxes({p.axis}, s.in(0).rank());
  if (s.num_inputs() > 1) s.SetIn(1, Remove(s.in(0), classes));
}

void ForwardType(const SoftmaxParams& p, Types& t) {
  p.dtype ? t.SetOut(0, *p.dtype) : t.Tie(0, 0);
  if (t.num_inputs() > 1 && t.in(1) == DType::kUnknown) t.SetIn(1, DType::kInt32);
}

OpBuilder<SoftmaxParams> DeclareForward(const char* name, SoftmaxKind kind) {
  return Declare(name)
      .Input("data", "The scores.")
      .InferShape(ForwardShape)
      .InferType(ForwardType)
      .Gradient([kind](const SoftmaxParams& p, Backward& b) -> Exprs {
        const char* grad = kind == SoftmaxKind::kLog ? "_log_softmax_grad" : "_softmax_grad";
        Expr dx = Call(grad, {b.dy(), b.y()}, b.attrs());
        if (kind == SoftmaxKind::kMin) dx = -dx;
        return {p.dtype ? Call("_cast_like", {dx, b.x()}) : dx};
      })
      .Cpu([kind](const SoftmaxParams& p, const KernelCall& k) {
        const Tensor& y = k.out[0];
        const bool converts = k.in[0].dtype != y.dtype;
        if (converts) Store(k.in[0], y);
        p.ForCall(k, kind).Forward(converts ? y : k.in[0], y);
      });
}

OpBuilder<SoftmaxParams> DeclareBackward(const char* name, SoftmaxKind kind) {
  return Declare(name)
      .Input("grad", "The gradient of the result.")
      .Input("result", "The result.")
      .InferShape(BackwardShape)
      .InPlace(1)
      .Cpu([kind](const SoftmaxParams& p, const KernelCall& k) {
        p.Over(k.out[0].shape, kind).Backward(k.in[0], k.in[1], k.out[0]);
      });
}

Expr SumOverClasses(const SoftmaxParams& p, Expr x) {
  return Call("sum", {x}, {{"axis", FormatAttr(p.axis)}, {"keepdims", "True"}});
}

Exprs SoftmaxGradGrad(const SoftmaxParams& p, Backward& b) {
  const Expr dy = b.x(0);
  const Expr y = b.x(1);
  const Expr seed = b.dy() * p.scale();
  return {Call("_softmax_grad", {b.dy(), y}, b.attrs()),
          seed * (dy - SumOverClasses(p, dy * y)) - dy * SumOverClasses(p, seed * y)};
}

Exprs LogSoftmaxGradGrad(const SoftmaxParams& p, Backward& b) {
  const Expr seed = b.dy() * p.scale();
  const Expr weighted = seed * Call("exp", {b.x(1)});
  return {seed - SumOverClasses(p, weighted), -weighted * SumOverClasses(p, b.x(0))};
}

const auto kSoftmax =
    DeclareForward("softmax", SoftmaxKind::kMax)
        .Doc(
            "exp(x) / sum(exp(x)) along an axis. A score of -inf is left out, and so is one beyond "
            "its line's length. Where every score is left out, the result is 0.")
        .OptionalInput("length", "How many scores of each line count; shaped as data without axis.",
                       [](auto& p) { return p.has_length(); });

const auto kSoftmin =
    DeclareForward("softmin", SoftmaxKind::kMin).Doc("The softmax of -x along an axis.");

const auto kLogSoftmax =
    DeclareForward("log_softmax", SoftmaxKind::kLog)
        .Doc("x - log(sum(exp(x))) along an axis. Where every score is -inf, so is the result.");

const auto kSoftmaxGrad = DeclareBackward("_softmax_grad", SoftmaxKind::kMax)
                              .Doc("Passes a gradient back through softmax.")
                              .Gradient(SoftmaxGradGrad);

const auto kLogSoftmaxGrad = DeclareBackward("_log_softmax_grad", SoftmaxKind::kLog)
                                 .Doc("Passes a gradient back through log_softmax.")
                                 .Gradient(LogSoftmaxGradGrad);

struct SoftmaxActivationParams : dmlc::Parameter<SoftmaxActivationParams> {
  int axis;
  PLAIT_PARAMS(SoftmaxActivationParams) {
    DECLARE(manager, "mode", axis)
        .add_enum("instance", -1)
        .add_enum("channel", 1)
        .set_default(-1)
        .describe("Whether the classes lie along the last axis, or along axis 1.");
  }

  Attrs AsSoftmax() const { return {{"axis", FormatAttr(axis)}}; }
};

PLAIT_OP(SoftmaxActivation, SoftmaxActivationParams)
    .Doc("An older form of softmax.")
    .Input("data", "The scores.")
    .DTypes(kFloats)
    .InferShape([](const SoftmaxActivationParams& p, Shapes& s) {
      s.TieAll();
      if (s.in(0).has_rank()) NormalizeAxis(p.axis, s.in(0).rank());
    })
    .InPlace(0)
    .Gradient([](const SoftmaxActivationParams& p, Backward& b) -> Exprs {
      return {Call("_softmax_grad", {b.dy(), b.y()}, p.AsSoftmax())};
    })
    .Portable([](const SoftmaxActivationParams& p,
                 const KernelCall& k) { Delegate(k, "softmax", p.AsSoftmax(), k.in, k.out); },
              kTakesHalves);

}  // namespace
}  // namespace plait::op
