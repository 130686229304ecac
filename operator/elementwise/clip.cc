#include "operator/elementwise/lowering.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

const Formula& kClip = Formula::Named("Clip");
const Formula& kClipGrad = Formula::Named("ClipGrad");

struct ClipParams : dmlc::Parameter<ClipParams> {
  Scalar a_min;
  Scalar a_max;
  PLAIT_PARAMS(ClipParams) {
    DMLC_DECLARE_FIELD(a_min).describe("The lower bound.");
    DMLC_DECLARE_FIELD(a_max).describe("The upper bound.");
  }
};

void ClipKernel(const ClipParams& p, const KernelCall& k) {
  kClip.Map(k, k.in[0], k.out[0], {p.a_min, p.a_max});
}

void ClipGradKernel(const ClipParams& p, const KernelCall& k) {
  kClipGrad.Map(k, k.in[0], k.in[1], k.out[0], {p.a_min, p.a_max});
}

Lowering Bounded(const Formula& formula) {
  return [&formula](const Operation& operation) {
    return ProgramOf(formula, {NumberAttr(operation, "a_min"), NumberAttr(operation, "a_max")});
  };
}

PLAIT_OP(clip, ClipParams)
    .Doc(
        "Moves each element that is outside [a_min, a_max] to the nearer bound. NaN stays NaN. The "
        "gradient passes wherever the element did not move, at the bounds too.")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .DTypes(kNumbers)
    .InPlace(0)
    .Gradient([](const ClipParams&, Backward& b) -> Exprs {
      return {Call("_clip_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable(ClipKernel, kTakesHalves);
PLAIT_LOWERING(clip, Bounded(kClip));

PLAIT_OP(_clip_grad, ClipParams)
    .Doc("Passes a gradient back through clip.")
    .Elementwise()
    .Input("grad", "The gradient of clip's output.")
    .Input("data", "clip's input.")
    .DTypes(kNumbers)
    .InPlace(0)
    .InPlace(1)
    .Gradient([](const ClipParams&, Backward& b) -> Exprs {
      return {Call("_clip_grad", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Portable(ClipGradKernel, kTakesHalves);
PLAIT_LOWERING(_clip_grad, Bounded(kClipGrad));

struct ClipGradientParams : dmlc::Parameter<ClipGradientParams> {
  Scalar threshold;
  PLAIT_PARAMS(ClipGradientParams) {
    DMLC_DECLARE_FIELD(threshold).describe("The largest magnitude that the gradient may have.");
  }
};

PLAIT_OP(clip_gradient, ClipGradientParams)
    .Doc("A copy of the input, whose gradient is clipped to [-threshold, threshold].")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .Check([](const ClipGradientParams& p) {
      PLAIT_CHECK(p.threshold.As<double>() >= 0, "threshold must be at least 0, got ",
                  p.threshold.As<double>());
    })
    .View()
    .Gradient([](const ClipGradientParams& p, Backward& b) -> Exprs {
      const auto limit = p.threshold.As<double>();
      const Attrs bounds{{"a_min", plait::FormatAttr(-limit)}, {"a_max", plait::FormatAttr(limit)}};
      return {Call("clip", {b.dy()}, bounds)};
    });

}  // namespace
}  // namespace plait::op
