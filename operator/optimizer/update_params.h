#pragma once

#include "operator/optimizer/step.h"
#include "operator/params.h"
#include "operator/reals.h"

namespace plait::op {

/// The attributes of every update operator. Each declares the ones that it has.
struct UpdateFields : StepFields {
  int num_weights = 1;
  // Each that is declared has a value for every weight, in the place of one field's for all.
  Reals lrs, wds, etas;
  Ints step_count;
  bool lazy_update = true;
};

/// The base of an update operator's parameters, with the declarations that several share.
template <typename Params>
struct UpdateParams : UpdateFields, dmlc::Parameter<Params> {
  using Manager = dmlc::parameter::ParamManagerSingleton<Params>;

  void DeclareRate(Manager* manager) { DMLC_DECLARE_FIELD(lr).describe("The learning rate."); }

  void DeclareDecay(Manager* manager) {
    DMLC_DECLARE_FIELD(wd).set_default(0).describe("The weight decay.");
  }

  void DeclareMomentum(Manager* manager) {
    DMLC_DECLARE_FIELD(momentum).set_default(0).describe("How much of mom is kept.");
  }

  void DeclareMoments(Manager* manager, double usual_epsilon = 1e-8, double usual_beta1 = 0.9) {
    DMLC_DECLARE_FIELD(beta1)
        .set_default(usual_beta1)
        .describe("How much of the running mean of g is kept.");
    DMLC_DECLARE_FIELD(beta2).set_default(0.999).describe("The same for that of g * g.");
    DeclareEpsilon(manager, usual_epsilon);
  }

  void DeclareEpsilon(Manager* manager, double usual = 1e-8) {
    DMLC_DECLARE_FIELD(epsilon).set_default(usual).describe("Keeps the divisor above zero.");
  }

  void DeclareStepNumber(Manager* manager) {
    DMLC_DECLARE_FIELD(t).describe("The number of this step, counting from 1.");
  }

  void DeclareRescale(Manager* manager) {
    DMLC_DECLARE_FIELD(rescale_grad).set_default(1).describe("Multiplies the gradient first.");
  }

  void DeclareClip(Manager* manager, const char* name = "clip_gradient") {
    this->DECLARE(manager, name, clip_gradient)
        .set_default(-1)
        .describe("The bound of clip; none if < 0.");
  }

  void DeclareRescaleAndClip(Manager* manager) {
    DeclareRescale(manager);
    DeclareClip(manager);
  }

  void DeclareLazy(Manager* manager) {
    DMLC_DECLARE_FIELD(lazy_update)
        .set_default(true)
        .describe("With a row-sparse gradient, changes only the rows that it stores.");
  }

  void DeclareRates(Manager* manager, const char* name = "lrs") {
    this->DECLARE(manager, name, lrs).describe("Each weight's learning rate.");
  }

  void DeclareDecays(Manager* manager) { DMLC_DECLARE_FIELD(wds).describe("Each weight's decay."); }

  void DeclareCount(Manager* manager, const char* name = "num_weights") {
    this->DECLARE(manager, name, num_weights)
        .set_default(1)
        .set_lower_bound(1)
        .describe("The number of weights.");
  }
};

}  // namespace plait::op
