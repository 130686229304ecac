// cuDNN takes the batch's statistics where the channels come before other axes. Its quick way with
// the channels last is for float16 alone and may overflow into NaN, so there our kernels run.

#include "operator/nn/cuda/batch_norm.h"

#include "operator/gpu_kernel.h"
#include "operator/nn/cuda/cudnn_ops.h"
#include "operator/primitives.h"

namespace plait::cuda {
namespace {

using op::BatchNormFields;

BatchNorm Settings(const BatchNormFields& p, const KernelCall& k) {
  return {p, op::SplitAt(k.in[0].shape, p.axis)};
}

bool GoesToCudnn(const KernelCall& k, const BatchNorm& how) {
  return !how.cudnn_off && how.UsesBatchStats(k.is_train) && k.req[0] != Req::kNull &&
         SuitsCudnn(k.in[0]) && SuitsCudnn(k.out[0]) && how.shape.inner > 1 &&
         std::max(how.shape.outer, how.shape.length) <= kMostPerGridAxis;
}

/// What both of cuDNN's passes take.
struct CudnnArguments {
  CudnnArguments(const KernelCall& k, const BatchNorm& how, const Tensor& stored_gamma)
      : data(Describe({k.in[0].dtype, how.shape.outer, how.shape.length, {how.shape.inner, 1}})),
        channels(Describe({stored_gamma.dtype, 1, how.shape.length, {1, 1}})),
        gamma(how.fix_gamma ? k.Scratch(stored_gamma.shape, stored_gamma.dtype) : stored_gamma),
        one(1, gamma.dtype),
        zero(0, gamma.dtype) {
    if (how.fix_gamma) op::Fill(k, gamma, 1);
  }

  TensorDescriptor data;
  TensorDescriptor channels;
  Tensor gamma;
  Factor one;
  Factor zero;
};

bool NormalizeWithCudnn(const KernelCall& k, const BatchNorm& how) {
  const CudnnArguments a(k, how, k.in[1]);
  const Tensor mean = OutputOrScratch(k, 1);
  const Tensor inverse_std = OutputOrScratch(k, 2);
  const auto routine = [&](void* y) {
    return cudnnBatchNormalizationForwardTraining(
        CudnnOf(k).get(), CUDNN_BATCHNORM_SPATIAL, a.one.address(), a.zero.address(), a.data.get(),
        k.in[0].address, a.data.get(), y, a.channels.get(), a.gamma.address, k.in[2].address,
        /*exponentialAverageFactor=*/0, /*resultRunningMean=*/nullptr,
        /*resultRunningVariance=*/nullptr, how.eps.As<double>(), mean.address, inverse_std.address);
  };
  if (!WriteApartFrom(k, k.in[0], "normalise", routine)) return false;
  if (how.Moves(k.is_train)) MoveStatistics(k, how, mean, inverse_std);
  return true;
}

bool NormalizeGradWithCudnn(const KernelCall& k, const BatchNorm& how) {
  const CudnnArguments a(k, how, k.in[2]);
  const Tensor gamma_grad = OutputOrScratch(k, 1);
  const auto routine = [&](void* dx) {
    return cudnnBatchNormalizationBackward(
        CudnnOf(k).get(), CUDNN_BATCHNORM_SPATIAL, a.one.address(), a.zero.address(),
        a.one.address(), a.zero.address(), a.data.get(), k.in[1].address, a.data.get(),
        k.in[0].address, a.data.get(), dx, a.channels.get(), a.gamma.address, gamma_grad.address,
        OutputOrScratch(k, 2).address, how.eps.As<double>(), k.in[3].address, k.in[4].address);
  };
  if (!WriteApartFrom(k, k.in[0], "pass a gradient through normalisation", routine)) return false;
  if (how.fix_gamma) op::Fill(k, gamma_grad, 0);
  return true;
}

void BatchNormGpu(const BatchNormFields& p, const KernelCall& k) {
  const BatchNorm how = Settings(p, k);
  if (!GoesToCudnn(k, how) || !NormalizeWithCudnn(k, how)) Normalize(k, how);
}

void BatchNormGradGpu(const BatchNormFields& p, const KernelCall& k) {
  const BatchNorm how = Settings(p, k);
  if (!GoesToCudnn(k, how) || !SuitsCudnn(k.in[1]) || !NormalizeGradWithCudnn(k, how)) {
    NormalizeGrad(k, how);
  }
}

void FusedGpu(const BatchNormFields& p, const KernelCall& k) { Normalize(k, Settings(p, k)); }

void FusedGradGpu(const BatchNormFields& p, const KernelCall& k) {
  NormalizeGrad(k, Settings(p, k));
}

PLAIT_GPU_KERNEL(_fused_batch_norm, BatchNormFields, FusedGpu, kTakesHalves | kSkipsNull);
PLAIT_GPU_KERNEL(_fused_batch_norm_grad, BatchNormFields, FusedGradGpu, kTakesHalves | kSkipsNull);
PLAIT_GPU_KERNEL(BatchNorm, BatchNormFields, BatchNormGpu, kTakesHalves | kSkipsNull);
PLAIT_GPU_KERNEL(_contrib_SyncBatchNorm, BatchNormFields, BatchNormGpu, kTakesHalves | kSkipsNull);
PLAIT_GPU_KERNEL(_contrib_BatchNormWithReLU, BatchNormFields, FusedGpu, kTakesHalves | kSkipsNull);
PLAIT_GPU_KERNEL(_batch_norm_grad, BatchNormFields, BatchNormGradGpu, kTakesHalves | kSkipsNull);

}  // namespace
}  // namespace plait::cuda
