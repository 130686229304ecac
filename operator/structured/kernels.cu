#include <limits>

#include "operator/by_type.h"
#include "operator/gpu_kernel.h"
#include "operator/primitives.h"
#include "operator/structured/crew.cuh"
#include "operator/structured/kernels.h"

namespace plait::op::by_block {
namespace {

#include "operator/structured/common_kernels.h"
#include "operator/structured/crf_kernels.h"
#include "operator/structured/ctc_kernels.h"
#include "operator/structured/lambda_rank_kernels.h"
#include "operator/structured/viterbi_kernels.h"

void CrfLossGpu(const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { CrfLoss<PLAIT_TYPE(tag)>(k); });
}

void CrfLossGradGpu(const KernelCall& k) {
  Dispatch<kReals>(k.out[0].dtype, [&](auto tag) { CrfLossGrad<PLAIT_TYPE(tag)>(k); });
}

PLAIT_GPU_KERNEL(CTCLoss, CtcFields, PLAIT_BY_TYPE(kReals, out[0], CtcLoss));
PLAIT_GPU_KERNEL(_ctc_loss_grad, CtcFields, PLAIT_BY_TYPE(kReals, out[0], CtcLossGrad));
PLAIT_GPU_KERNEL(crf_loss, void, CrfLossGpu);
PLAIT_GPU_KERNEL(_crf_loss_grad, void, CrfLossGradGpu);
PLAIT_GPU_KERNEL(crf_decode, void, CrfDecode);
PLAIT_GPU_KERNEL(lambda_rank_loss, LambdaRankFields, LambdaRankLoss);
PLAIT_GPU_KERNEL(_lambda_rank_loss_grad, LambdaRankFields, LambdaRankLossGrad);

}  // namespace
}  // namespace plait::op::by_block
