// Operators that apply a formula in a way that their attributes or shapes decide.

#include <algorithm>
#include <cmath>

#include "operator/elementwise/lowering.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

struct Choice {
  const char* act_type;
  const Formula& formula;
};

const Choice kChoices[] = {
    {"relu", Formula::Named("Relu")},
    {"sigmoid", Formula::Named("Sigmoid")},
    {"softrelu", Formula::Named("Softplus")},
    {"softsign", Formula::Named("Softsign")},
    {"tanh", Formula::Named("HyperbolicTangent")},
};

struct ActivationParams : dmlc::Parameter<ActivationParams> {
  int act_type;
  PLAIT_PARAMS(ActivationParams) {
    auto& field = DMLC_DECLARE_FIELD(act_type).describe("The function to apply.");
    int index = 0;
    for (const Choice& choice : kChoices) field.add_enum(choice.act_type, index++);
  }

  const Formula& formula() const { return kChoices[act_type].formula; }
};

void ActivationKernel(const ActivationParams& p, const KernelCall& k) {
  p.formula().Map(k, k.in[0], k.out[0]);
}

Program LowerActivation(const Operation& operation) {
  const auto is_chosen = [&](const Choice& choice) {
    return choice.act_type == operation.attrs().at("act_type");
  };
  return ProgramOf(std::find_if(std::begin(kChoices), std::end(kChoices), is_chosen)->formula);
}

PLAIT_OP(Activation, ActivationParams)
    .Doc("Applies an activation function to each element. softrelu is log(1 + exp(x)).")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .DTypes(kFloats)
    .InPlace(0)
    .Gradient([](const ActivationParams& p, Backward& b) -> Exprs {
      return {p.formula().unary_gradient(b.x(), b.y(), b.dy())};
    })
    .Portable(ActivationKernel, kTakesHalves);
PLAIT_LOWERING(Activation, LowerActivation);

const Formula& kHardSigmoid = Formula::Named("HardSigmoid");
constexpr double kDefaultAlpha = 0.2;
constexpr double kDefaultBeta = 0.5;

struct HardSigmoidParams : dmlc::Parameter<HardSigmoidParams> {
  Scalar alpha;
  Scalar beta;
  PLAIT_PARAMS(HardSigmoidParams) {
    DMLC_DECLARE_FIELD(alpha).set_default(kDefaultAlpha).describe("The slope.");
    DMLC_DECLARE_FIELD(beta).set_default(kDefaultBeta).describe("The line's value at 0.");
  }
};

void HardSigmoidKernel(const HardSigmoidParams& p, const KernelCall& k) {
  kHardSigmoid.Map(k, k.in[0], k.out[0], {p.alpha, p.beta});
}

Program LowerHardSigmoid(const Operation& operation) {
  return ProgramOf(kHardSigmoid, {NumberAttr(operation, "alpha", kDefaultAlpha),
                                  NumberAttr(operation, "beta", kDefaultBeta)});
}

PLAIT_OP(hard_sigmoid, HardSigmoidParams)
    .Doc("The line alpha * x + beta, clipped to [0, 1].")
    .Elementwise()
    .Input("data", "The operand, x.")
    .DTypes(kFloats)
    .InPlace(0)
    .Gradient([](const HardSigmoidParams& p, Backward& b) -> Exprs {
      return {Call("_relu_grad", {b.dy() * p.alpha.As<double>(), b.y() * (1 - b.y())})};
    })
    .Portable(HardSigmoidKernel, kTakesHalves);
PLAIT_LOWERING(hard_sigmoid, LowerHardSigmoid);

Program WithNumber(const Formula& formula, Scalar number) {
  return {{{&formula, {Operand::Input(0), Operand::Number(number)}}}};
}

const Formula& kSmoothL1 = Formula::Named("SmoothL1");
constexpr double kDefaultSigma = 1;

struct SmoothL1Params : dmlc::Parameter<SmoothL1Params> {
  Scalar scalar;
  PLAIT_PARAMS(SmoothL1Params) {
    DMLC_DECLARE_FIELD(scalar)
        .set_default(kDefaultSigma)
        .describe("s, which narrows the parabola.");
  }
};

void SmoothL1Kernel(const SmoothL1Params& p, const KernelCall& k) {
  kSmoothL1.Map(k, k.in[0], p.scalar, k.out[0]);
}

Program LowerSmoothL1(const Operation& operation) {
  return WithNumber(kSmoothL1, NumberAttr(operation, "scalar", kDefaultSigma));
}

PLAIT_OP(smooth_l1, SmoothL1Params)
    .Doc("Huber's loss: (s * x)^2 / 2 while |x| < 1 / s^2, and |x| - 0.5 / s^2 beyond.")
    .Elementwise()
    .Input("data", "The operand, x.")
    .DTypes(kFloats)
    .InPlace(0)
    .Gradient([](const SmoothL1Params& p, Backward& b) -> Exprs {
      const Expr slope = b.x() * std::pow(p.scalar.As<double>(), 2);
      return {b.dy() * Call("clip", {slope}, {{"a_min", "-1"}, {"a_max", "1"}})};
    })
    .Portable(SmoothL1Kernel, kTakesHalves);
PLAIT_LOWERING(smooth_l1, LowerSmoothL1);

const Formula& kDivision = Formula::Named("Division");

Scalar RootOfLastExtent(const Shape& x) { return std::sqrt(static_cast<double>(x[x.rank() - 1])); }

void DivSqrtDimKernel(const NoParams&, const KernelCall& k) {
  kDivision.Map(k, k.in[0], RootOfLastExtent(k.in[0].shape), k.out[0]);
}

Program LowerDivSqrtDim(const Operation&, Span<const Shape> inputs) {
  return WithNumber(kDivision, RootOfLastExtent(inputs[0]));
}

PLAIT_OP(_contrib_div_sqrt_dim, NoParams)
    .Doc("Divides by the square root of the last axis's extent, as attention does.")
    .Input("data", "An array with at least one axis.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.TieAll();
      PLAIT_CHECK(!s.in(0).has_rank() || s.in(0).rank() > 0, "the input must have an axis");
    })
    .InPlace(0)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_contrib_div_sqrt_dim", {b.dy()})};
    })
    .Portable(DivSqrtDimKernel, kTakesHalves);
PLAIT_LOWERING(_contrib_div_sqrt_dim, LowerDivSqrtDim);

}  // namespace
}  // namespace plait::op
