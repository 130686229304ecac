// Gradient descent: plain, with momentum, corrected for delay, and by signs.

#include "operator/optimizer/update_form.h"

namespace plait::op {
namespace {

enum Extras { kNone, kWithMomentum };

template <Extras kExtras>
struct SgdParams : UpdateParams<SgdParams<kExtras>> {
  PLAIT_PARAMS(SgdParams) {
    this->DeclareRate(manager);
    if (kExtras == kWithMomentum) this->DeclareMomentum(manager);
    this->DeclareDecay(manager);
    this->DeclareRescaleAndClip(manager);
    this->DeclareLazy(manager);
  }
};

template <Extras kExtras>
struct ManyParams : UpdateParams<ManyParams<kExtras>> {
  PLAIT_PARAMS(ManyParams) {
    this->DeclareRates(manager);
    this->DeclareDecays(manager);
    if (kExtras == kWithMomentum) this->DeclareMomentum(manager);
    this->DeclareRescaleAndClip(manager);
    this->DeclareCount(manager);
  }
};

template <Extras kExtras>
struct PreloadedParams : UpdateParams<PreloadedParams<kExtras>> {
  PLAIT_PARAMS(PreloadedParams) {
    if (kExtras == kWithMomentum) this->DeclareMomentum(manager);
    this->DeclareRescaleAndClip(manager);
    this->DeclareCount(manager);
  }
};

const UpdateForm kSgd(
    StepRule::kSgd,
    "A step of gradient descent: weight - lr * g, with g = clip(grad) + wd * weight.");
const UpdateForm kManySgd = kSgd.Many({"lrs", "wds"});

PLAIT_UPDATE_OP(sgd_update, SgdParams<kNone>, kSgd);
PLAIT_UPDATE_OP(mp_sgd_update, SgdParams<kNone>, kSgd.Mixed());
PLAIT_UPDATE_OP(_lazy_sgd_update, SgdParams<kNone>, kSgd.Lazy());
PLAIT_UPDATE_OP(_lazy_mp_sgd_update, SgdParams<kNone>, kSgd.Mixed().Lazy());
PLAIT_UPDATE_OP(multi_sgd_update, ManyParams<kNone>, kManySgd);
PLAIT_UPDATE_OP(multi_mp_sgd_update, ManyParams<kNone>, kManySgd.Mixed());
PLAIT_UPDATE_OP(preloaded_multi_sgd_update, PreloadedParams<kNone>, kSgd.Preloaded());
PLAIT_UPDATE_OP(preloaded_multi_mp_sgd_update, PreloadedParams<kNone>, kSgd.Preloaded().Mixed());

const UpdateForm kMomentum(StepRule::kMomentum,
                           "A step of gradient descent with momentum. With g = clip(grad) + wd * "
                           "weight, it sets mom to momentum * mom - lr * g and gives weight + mom.",
                           {{"mom", "The last step."}});
const UpdateForm kManyMomentum = kMomentum.Many({"lrs", "wds"});

PLAIT_UPDATE_OP(sgd_mom_update, SgdParams<kWithMomentum>, kMomentum);
PLAIT_UPDATE_OP(mp_sgd_mom_update, SgdParams<kWithMomentum>, kMomentum.Mixed());
PLAIT_UPDATE_OP(_lazy_sgd_mom_update, SgdParams<kWithMomentum>, kMomentum.Lazy());
PLAIT_UPDATE_OP(_lazy_mp_sgd_mom_update, SgdParams<kWithMomentum>, kMomentum.Mixed().Lazy());
PLAIT_UPDATE_OP(multi_sgd_mom_update, ManyParams<kWithMomentum>, kManyMomentum);
PLAIT_UPDATE_OP(multi_mp_sgd_mom_update, ManyParams<kWithMomentum>, kManyMomentum.Mixed());
PLAIT_UPDATE_OP(preloaded_multi_sgd_mom_update, PreloadedParams<kWithMomentum>,
                kMomentum.Preloaded());
PLAIT_UPDATE_OP(preloaded_multi_mp_sgd_mom_update, PreloadedParams<kWithMomentum>,
                kMomentum.Preloaded().Mixed());

struct NesterovParams : UpdateParams<NesterovParams> {
  PLAIT_PARAMS(NesterovParams) {
    DeclareRate(manager);
    DeclareMomentum(manager);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kNesterov(
    StepRule::kNesterov,
    "A step with Nesterov's momentum. With g = clip(grad) + wd * weight, it sets mom to momentum * "
    "mom - lr * g and gives weight + momentum * mom - lr * g.",
    {{"mom", "The velocity."}});

PLAIT_UPDATE_OP(nag_mom_update, NesterovParams, kNesterov);
PLAIT_UPDATE_OP(mp_nag_mom_update, NesterovParams, kNesterov.Mixed());

const UpdateForm kLateNesterov(
    StepRule::kLateNesterov,
    "The step of nag_mom_update, except that the decay in the new mom is that of the new weight.",
    {{"mom", "The velocity."}});

PLAIT_UPDATE_OP(_late_nag_mom_update, NesterovParams, kLateNesterov);
PLAIT_UPDATE_OP(_mp_late_nag_mom_update, NesterovParams, kLateNesterov.Mixed());

struct DelayedParams : UpdateParams<DelayedParams> {
  PLAIT_PARAMS(DelayedParams) {
    DeclareRate(manager);
    DeclareMomentum(manager);
    DMLC_DECLARE_FIELD(lamda).set_default(0.04).describe("The strength of the correction.");
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const Port kPrevious{"previous", "The weight before the last step."};
const UpdateForm kDelayed(
    StepRule::kDelayed,
    "A step of DCASGD. With g = clip(grad), it gives weight - lr * (g + wd * weight + lamda * g * "
    "g * (weight - previous)).",
    {kPrevious});
const UpdateForm kDelayedMomentum(StepRule::kDelayedMomentum,
                                  "A step of DCASGD, to which momentum * mom is added.",
                                  {{"mom", "The last step."}, kPrevious});

PLAIT_UPDATE_OP(_dcasgd_update, DelayedParams, kDelayed);
PLAIT_UPDATE_OP(_mp_dcasgd_update, DelayedParams, kDelayed.Mixed());
PLAIT_UPDATE_OP(_dcasgd_mom_update, DelayedParams, kDelayedMomentum);
PLAIT_UPDATE_OP(_mp_dcasgd_mom_update, DelayedParams, kDelayedMomentum.Mixed());

struct SignSgdParams : UpdateParams<SignSgdParams> {
  PLAIT_PARAMS(SignSgdParams) {
    DeclareRate(manager);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kSignSgd(StepRule::kSignSgd,
                          "A step by the gradient's sign: weight - lr * (sign(grad) + wd * "
                          "weight). It ignores rescale_grad and clip_gradient.");

PLAIT_UPDATE_OP(signsgd_update, SignSgdParams, kSignSgd);
PLAIT_UPDATE_OP(_mp_signsgd_update, SignSgdParams, kSignSgd.Mixed());

struct SignumParams : UpdateParams<SignumParams> {
  PLAIT_PARAMS(SignumParams) {
    DeclareRate(manager);
    DeclareMomentum(manager);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
    DMLC_DECLARE_FIELD(wd_lh).set_default(0).describe("A weight decay that is kept out of g.");
  }
};

const UpdateForm kSignum(
    StepRule::kSignum,
    "A step by the momentum's sign. With g = clip(grad) + wd * weight, it moves mom towards -g and "
    "gives weight + lr * (sign(mom) - wd_lh * weight).",
    {{"mom", "The running mean of -g."}});

PLAIT_UPDATE_OP(signum_update, SignumParams, kSignum);
PLAIT_UPDATE_OP(_mp_signum_update, SignumParams, kSignum.Mixed());

}  // namespace
}  // namespace plait::op
