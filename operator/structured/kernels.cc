#include "operator/structured/kernels.h"

#include <cmath>

#include "operator/cpu/simd.h"
#include "operator/host_values.h"
#include "operator/primitives.h"

#define HWY_TARGET_INCLUDE "operator/structured/kernels.cc"
#include <hwy/foreach_target.h>

#include "operator/structured/crew.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {
#include "operator/structured/common_kernels.h"
#include "operator/structured/crf_kernels.h"
#include "operator/structured/ctc_kernels.h"
#include "operator/structured/lambda_rank_kernels.h"
#include "operator/structured/viterbi_kernels.h"
}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void CtcLossCpu(const CtcFields& p, const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { PLAIT_SIMD(CtcLoss<PLAIT_TYPE(tag)>)(p, k); });
}

void CtcLossGradCpu(const CtcFields& p, const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) {
    PLAIT_SIMD(CtcLossGrad<PLAIT_TYPE(tag)>)(p, k);
  });
}

void CrfLossCpu(const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { PLAIT_SIMD(CrfLoss<PLAIT_TYPE(tag)>)(k); });
}

void CrfLossGradCpu(const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { PLAIT_SIMD(CrfLossGrad<PLAIT_TYPE(tag)>)(k); });
}

void CrfDecodeCpu(const KernelCall& k) { PLAIT_SIMD(CrfDecode)(k); }

void LambdaRankLossCpu(const LambdaRankFields& p, const KernelCall& k) {
  PLAIT_SIMD(LambdaRankLoss)(p, k);
}

void LambdaRankLossGradCpu(const LambdaRankFields& p, const KernelCall& k) {
  PLAIT_SIMD(LambdaRankLossGrad)(p, k);
}

}  // namespace plait::op
#endif
