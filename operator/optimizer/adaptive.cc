// Updates that give each element a rate of its own, from the past of its gradient.

#include "operator/optimizer/update_form.h"

namespace plait::op {
namespace {

const Port kMean{"mean", "The running mean of g."};
const Port kVar{"var", "The running mean of g * g."};

struct AdamParams : UpdateParams<AdamParams> {
  PLAIT_PARAMS(AdamParams) {
    DMLC_DECLARE_FIELD(lr).describe("The learning rate, with any correction for bias applied.");
    DeclareMoments(manager);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
    DeclareLazy(manager);
  }
};

const UpdateForm kAdam(
    StepRule::kAdam,
    "A step of Adam. With g = clip(grad + wd * weight), it moves mean towards g and var towards g "
    "* g, and gives weight - lr * mean / (sqrt(var) + epsilon).",
    {kMean, kVar});

PLAIT_UPDATE_OP(adam_update, AdamParams, kAdam);
PLAIT_UPDATE_OP(_lazy_adam_update, AdamParams, kAdam.Lazy());
PLAIT_UPDATE_OP(_mp_adam_update, AdamParams, kAdam.Mixed());
PLAIT_UPDATE_OP(_lazy_mp_adam_update, AdamParams, kAdam.Mixed().Lazy());

struct AdamaxParams : UpdateParams<AdamaxParams> {
  PLAIT_PARAMS(AdamaxParams) {
    DMLC_DECLARE_FIELD(lr).describe("The learning rate, with any correction for bias applied.");
    DMLC_DECLARE_FIELD(beta1).set_default(0.9).describe("How much of mean is kept.");
    DMLC_DECLARE_FIELD(beta2).set_default(0.999).describe("How much of peak is kept.");
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kAdamax(
    StepRule::kAdamax,
    "A step of AdaMax. With g = clip(grad + wd * weight), it moves mean towards g, sets peak to "
    "max(beta2 * peak, |g|), and gives weight - lr * mean / peak, or weight where peak is 0.",
    {kMean, {"peak", "The fading maximum of |g|."}});

PLAIT_UPDATE_OP(_adamax_update, AdamaxParams, kAdamax);
PLAIT_UPDATE_OP(_mp_adamax_update, AdamaxParams, kAdamax.Mixed());

struct NadamParams : UpdateParams<NadamParams> {
  PLAIT_PARAMS(NadamParams) {
    DeclareRate(manager);
    DeclareMoments(manager);
    DeclareStepNumber(manager);
    DMLC_DECLARE_FIELD(grad_share).describe("How much g counts in the step.");
    DMLC_DECLARE_FIELD(mean_share).describe("How much mean counts.");
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kNadam(
    StepRule::kNadam,
    "A step of Nadam. It moves mean and var as Adam does, and gives weight - lr * (grad_share * g "
    "+ mean_share * mean) / (sqrt(var / (1 - beta2^t)) + epsilon).",
    {kMean, kVar});

PLAIT_UPDATE_OP(_nadam_update, NadamParams, kNadam);
PLAIT_UPDATE_OP(_mp_nadam_update, NadamParams, kNadam.Mixed());

struct AdamWParams : UpdateParams<AdamWParams> {
  PLAIT_PARAMS(AdamWParams) {
    DeclareRate(manager);
    DeclareMoments(manager);
    DeclareDecay(manager);
    DMLC_DECLARE_FIELD(eta).describe("Multiplies the whole step, as a schedule does.");
    DeclareClip(manager);
  }
};

struct ManyAdamWParams : UpdateParams<ManyAdamWParams> {
  PLAIT_PARAMS(ManyAdamWParams) {
    DeclareRates(manager);
    DeclareMoments(manager);
    DeclareDecays(manager);
    DMLC_DECLARE_FIELD(etas).describe("Each weight's eta, which multiplies its whole step.");
    DeclareClip(manager);
    DeclareCount(manager);
  }
};

const UpdateForm kAdamW =
    UpdateForm(StepRule::kAdamW,
               "A step of Adam with decoupled weight decay. With g = clip(grad), it moves mean "
               "towards g and var towards g * g, and gives weight - eta * (lr * mean / (sqrt(var) "
               "+ epsilon) + wd * weight).",
               {kMean, kVar})
        .Rescaled();
const UpdateForm kManyAdamW = kAdamW.Many({"lrs", "wds", "etas"});

PLAIT_UPDATE_OP(_adamw_update, AdamWParams, kAdamW);
PLAIT_UPDATE_OP(_mp_adamw_update, AdamWParams, kAdamW.Mixed());
PLAIT_UPDATE_OP(_multi_adamw_update, ManyAdamWParams, kManyAdamW);
PLAIT_UPDATE_OP(_multi_mp_adamw_update, ManyAdamWParams, kManyAdamW.Mixed());

struct AdaGradParams : UpdateParams<AdaGradParams> {
  PLAIT_PARAMS(AdaGradParams) {
    DeclareRate(manager);
    DeclareEpsilon(manager, /*usual=*/1e-7);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kAdaGrad(StepRule::kAdaGrad,
                          "A step of AdaGrad. With g = clip(grad), it adds g * g to history and "
                          "gives weight - lr * (g / sqrt(history + epsilon) + wd * weight).",
                          {{"history", "The sum of g * g."}});

PLAIT_UPDATE_OP(_sparse_adagrad_update, AdaGradParams, kAdaGrad);
PLAIT_UPDATE_OP(_lazy_adagrad_update, AdaGradParams, kAdaGrad.Lazy());
PLAIT_UPDATE_OP(_mp_sparse_adagrad_update, AdaGradParams, kAdaGrad.Mixed());
PLAIT_UPDATE_OP(_lazy_mp_adagrad_update, AdaGradParams, kAdaGrad.Mixed().Lazy());

struct AdaDeltaParams : UpdateParams<AdaDeltaParams> {
  PLAIT_PARAMS(AdaDeltaParams) {
    DMLC_DECLARE_FIELD(rho).set_default(0.9).describe("How much of a running mean is kept.");
    DeclareEpsilon(manager, /*usual=*/1e-5);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kAdaDelta(
    StepRule::kAdaDelta,
    "A step of AdaDelta. With g = clip(grad), it moves var towards g * g, takes d = g * "
    "sqrt((acc + epsilon) / (var + epsilon)), moves acc towards d * d, and gives weight - d - "
    "wd * weight.",
    {kVar, {"acc", "The running mean of d * d."}});

PLAIT_UPDATE_OP(_adadelta_update, AdaDeltaParams, kAdaDelta);
PLAIT_UPDATE_OP(_mp_adadelta_update, AdaDeltaParams, kAdaDelta.Mixed());

template <bool kIsCentred>
struct RmsPropParams : UpdateParams<RmsPropParams<kIsCentred>> {
  using Base = UpdateParams<RmsPropParams>;
  using Base::clip_weights, Base::gamma1, Base::gamma2;

  PLAIT_PARAMS(RmsPropParams) {
    this->DeclareRate(manager);
    DMLC_DECLARE_FIELD(gamma1).set_default(0.95).describe("How much of a running mean is kept.");
    if (kIsCentred)
      DMLC_DECLARE_FIELD(gamma2).set_default(0.9).describe("How much of delta is kept.");
    this->DeclareEpsilon(manager);
    this->DeclareDecay(manager);
    this->DeclareRescaleAndClip(manager);
    DMLC_DECLARE_FIELD(clip_weights).set_default(-1).describe("Bounds the new weight, unless < 0.");
  }
};

const UpdateForm kRmsProp(StepRule::kRmsProp,
                          "A step of RMSProp. With g = clip(grad + wd * weight), it moves n "
                          "towards g * g and gives weight - lr * g / sqrt(n + epsilon).",
                          {{"n", kVar.doc}});
const UpdateForm kCentredRmsProp(
    StepRule::kCentredRmsProp,
    "A step of Graves's RMSProp. With h = clip(grad + wd * weight), it moves n towards h * h and g "
    "towards h, sets delta to gamma2 * delta - lr * h / sqrt(n - g * g + epsilon), and gives "
    "weight + delta.",
    {{"n", "The running mean of h * h."},
     {"g", "The running mean of h."},
     {"delta", "The last step."}});

PLAIT_UPDATE_OP(rmsprop_update, RmsPropParams<false>, kRmsProp);
PLAIT_UPDATE_OP(_mp_rmsprop_update, RmsPropParams<false>, kRmsProp.Mixed());
PLAIT_UPDATE_OP(rmspropalex_update, RmsPropParams<true>, kCentredRmsProp);
PLAIT_UPDATE_OP(_mp_rmspropalex_update, RmsPropParams<true>, kCentredRmsProp.Mixed());

struct FtrlParams : UpdateParams<FtrlParams> {
  PLAIT_PARAMS(FtrlParams) {
    DeclareRate(manager);
    DMLC_DECLARE_FIELD(lamda1).set_default(0.01).describe("The strength of the L1 penalty.");
    DMLC_DECLARE_FIELD(beta).set_default(1).describe("Holds back the first steps.");
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kFtrl(
    StepRule::kFtrl,
    "A step of Follow the Regularised Leader. With g = clip(grad), it adds g * g to n, and g - "
    "weight * (the rise in sqrt(n)) / lr to z. It gives 0 where |z| <= lamda1, and elsewhere "
    "(sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd).",
    {{"z", "The sum of the corrected gradients."}, {"n", "The sum of g * g."}});

PLAIT_UPDATE_OP(ftrl_update, FtrlParams, kFtrl);
PLAIT_UPDATE_OP(_lazy_ftrl_update, FtrlParams, kFtrl.Lazy());
PLAIT_UPDATE_OP(_mp_ftrl_update, FtrlParams, kFtrl.Mixed());
PLAIT_UPDATE_OP(_lazy_mp_ftrl_update, FtrlParams, kFtrl.Mixed().Lazy());

struct FtmlParams : UpdateParams<FtmlParams> {
  PLAIT_PARAMS(FtmlParams) {
    DeclareRate(manager);
    DeclareMoments(manager, /*usual_epsilon=*/1e-8, /*usual_beta1=*/0.6);
    DeclareStepNumber(manager);
    DeclareDecay(manager);
    DeclareRescale(manager);
    DeclareClip(manager, "clip_grad");
  }
};

const UpdateForm kFtml(
    StepRule::kFtml,
    "A step of Follow the Moving Leader. With g = clip(grad + wd * weight), it moves v towards g * "
    "g and sets d to (1 - beta1^t) / lr * (sqrt(v / (1 - beta2^t)) + epsilon). It moves z towards "
    "g, takes (d - beta1 * the old d) * weight from it, and gives -z / d.",
    {{"d", "The last divisor."},
     {"v", kVar.doc},
     {"z", "The running mean of the corrected gradients."}});

PLAIT_UPDATE_OP(ftml_update, FtmlParams, kFtml);
PLAIT_UPDATE_OP(_mp_ftml_update, FtmlParams, kFtml.Mixed());

}  // namespace
}  // namespace plait::op
