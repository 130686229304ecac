#pragma once

// One optimizer step for one weight: a single pass over the weight, its gradient and its state.
// Every update operator, in its plain, mixed-precision and many-weight forms, comes down to these.

#include "operator/attr.h"
#include "operator/kernel.h"
#include "operator/wide_type.h"

namespace plait::op {

/// `rules.h` defines these.
enum class StepRule {
  kSgd,
  kMomentum,
  kNesterov,
  kLateNesterov,
  kLars,
  kLarsMomentum,
  kDelayed,
  kDelayedMomentum,
  kSignSgd,
  kSignum,
  kAdaGrad,
  kAdaDelta,
  kRmsProp,
  kCentredRmsProp,
  kFtrl,
  kFtml,
  kAdam,
  kAdamW,
  kAdamax,
  kNadam,
  kLambDirection,
  kLambMove,
};

/// The numbers of all the rules, under their attributes' names. Each rule reads a few.
struct StepFields {
  Scalar lr, wd, rescale_grad, clip_gradient;
  Scalar momentum, wd_lh, lamda;
  Scalar gamma1, gamma2, clip_weights, rho;
  Scalar lamda1, beta;
  Scalar beta1, beta2, epsilon, eta;
  Scalar grad_share, mean_share;
  Scalar lower_bound, upper_bound;
  int64_t t = 1;
  bool bias_correction = true;
};

struct Step {
  static constexpr int kMostStates = 3;

  /// What the rule computes in.
  DType dtype() const { return WideType(weight->dtype); }

  StepRule rule;
  StepFields fields;

  // These have one size and any float dtypes. A result may be the very memory of an input.
  const Tensor* weight = nullptr;
  const Tensor* grad = nullptr;
  Span<const Tensor> states{};
  const Tensor* result = nullptr;
  /// If set, it gets the result too.
  const Tensor* copy = nullptr;
  /// If set, `grad` has only these rows of the others, and no other row is touched. They are int64,
  /// on the device, and all differ.
  const int64_t* rows = nullptr;

  // Single numbers of `dtype()` on the device. Each of the first three, if set, replaces its field.
  const void* lr = nullptr;
  const void* wd = nullptr;
  const void* rescale_grad = nullptr;
  /// For LARS and `kLambMove`: the norms of the weight and of the direction, which is in `grad`.
  const void* weight_norm = nullptr;
  const void* direction_norm = nullptr;
};

/// Runs on the device of `k`, and takes no memory that grows with the arrays.
void TakeStep(const KernelCall& k, const Step& step);

/// Set by the GPU back end.
extern void (*take_step_on_gpu)(Stream& stream, const Step& step);

}  // namespace plait::op
