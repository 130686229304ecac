// Optimizer steps, each one pass over the weight, the gradient and the state.

#include <limits>

#include "operator/cpu/simd.h"
#include "operator/optimizer/update_params.h"
#include "operator/registry.h"

#define HWY_TARGET_INCLUDE "operator/optimizer/updates.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

// `StepFields` in the dtype of the arrays.
template <typename T>
struct Rates {
  explicit Rates(const StepFields& p)
      : lr(p.lr.As<T>()),
        wd(p.wd.As<T>()),
        rescale(p.rescale_grad.As<T>()),
        bound(p.clip_gradient.As<T>() >= 0 ? p.clip_gradient.As<T>()
                                           : std::numeric_limits<T>::infinity()) {}

  // NaN passes through.
  HWY_INLINE Vec<T> Clip(Vec<T> g) const {
    return Select(g > bound, Vec<T>(bound), Select(g < -bound, Vec<T>(-bound), g));
  }

  T lr, wd, rescale, bound;
};

// `step(weight, grad, state)` returns the new weight, and changes the `kStates` vectors of state.
template <typename T, int kStates, typename Step>
void Update(const KernelCall& k, Step step) {
  using V = Vec<T>;
  ParallelFor(k.in[0].size(), kGrain, [&](int64_t first, int64_t last) HWY_ATTR {
    T* in[2 + kStates];
    for (int i = 0; i < 2 + kStates; ++i) in[i] = k.in[i].data<T>() + first;
    T* out = k.out[0].data<T>() + first;
    ForEachVector<T>(last - first, [=](int64_t at, int64_t n) HWY_ATTR {
      V values[2 + kStates];
      PLAIT_UNROLL for (int i = 0; i < 2 + kStates; ++i) values[i] = V::Load(in[i] + at, n);
      step(values[0], values[1], values + 2).Store(out + at, n);
      PLAIT_UNROLL for (int i = 2; i < 2 + kStates; ++i) values[i].Store(in[i] + at, n);
    });
  });
}

template <typename T>
void SgdStep(const SgdParams& p, const KernelCall& k) {
  Update<T, 0>(k, [r = Rates<T>(p)](Vec<T> weight, Vec<T> grad, Vec<T>*) HWY_ATTR {
    return weight - (r.Clip(grad * r.rescale) + weight * r.wd) * r.lr;
  });
}

template <typename T>
void MomentumStep(const MomentumParams& p, const KernelCall& k) {
  const Rates<T> r(p);
  const T momentum = p.momentum.As<T>();
  Update<T, 1>(k, [=](Vec<T> weight, Vec<T> grad, Vec<T>* state) HWY_ATTR {
    Vec<T>& mom = state[0];
    mom = mom * momentum - (r.Clip(grad * r.rescale) + weight * r.wd) * r.lr;
    return weight + mom;
  });
}

template <typename T>
void AdamStep(const AdamParams& p, const KernelCall& k) {
  const Rates<T> r(p);
  const T beta1 = p.beta1.As<T>();
  const T beta2 = p.beta2.As<T>();
  const T epsilon = p.epsilon.As<T>();
  Update<T, 2>(k, [=](Vec<T> weight, Vec<T> grad, Vec<T>* state) HWY_ATTR {
    Vec<T>& mean = state[0];
    Vec<T>& var = state[1];
    const Vec<T> g = r.Clip(grad * r.rescale + weight * r.wd);
    mean = mean * beta1 + g * (1 - beta1);
    var = var * beta2 + g * g * (1 - beta2);
    return weight - mean * r.lr / (Sqrt(var) + epsilon);
  });
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

#define PLAIT_STEP_KERNEL(Step)                                                                    \
  [](const auto& p, const KernelCall& k) {                                                         \
    (k.in[0].dtype == DType::kFloat32 ? PLAIT_SIMD(Step<float>) : PLAIT_SIMD(Step<double>))(p, k); \
  }

PLAIT_OP(sgd_update, SgdParams)
    .Doc("A step of gradient descent: weight - lr * g, with g = clip(grad) + wd * weight.")
    .Input("weight", "The weight; pass it as `out` too, to update it in place.")
    .Input("grad", "Its gradient.")
    .DTypes(kFloats)
    .Update()
    .Cpu(PLAIT_STEP_KERNEL(SgdStep));

PLAIT_OP(sgd_mom_update, MomentumParams)
    .Doc(
        "A step of gradient descent with momentum. With g = clip(grad) + wd * weight, it sets mom "
        "to momentum * mom - lr * g and gives weight + mom.")
    .Input("weight", "The weight; pass it as `out` too, to update it in place.")
    .Input("grad", "Its gradient.")
    .Input("mom", "The last step.", Port::kState)
    .DTypes(kFloats)
    .Update()
    .Cpu(PLAIT_STEP_KERNEL(MomentumStep));

PLAIT_OP(adam_update, AdamParams)
    .Doc(
        "A step of Adam. With g = clip(grad + wd * weight), it moves mean towards g and var "
        "towards g * g, and gives weight - lr * mean / (sqrt(var) + epsilon).")
    .Input("weight", "The weight; pass it as `out` too, to update it in place.")
    .Input("grad", "Its gradient.")
    .Input("mean", "The running mean of g.", Port::kState)
    .Input("var", "The running mean of g * g.", Port::kState)
    .DTypes(kFloats)
    .Update()
    .Cpu(PLAIT_STEP_KERNEL(AdamStep));

}  // namespace
}  // namespace plait::op
#endif
