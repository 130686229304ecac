// cuDNN takes the gradient. Its softmax has no temperature, and of a wholly masked line it makes
// NaN; whether there is such a line is not known without waiting. So the forward pass is ours.

#include "operator/nn/cuda/softmax.h"

#include "operator/gpu_kernel.h"
#include "operator/nn/cuda/cudnn_ops.h"
#include "operator/nn/softmax_output_params.h"
#include "operator/nn/softmax_params.h"
#include "operator/primitives.h"
#include "operator/wide_type.h"

namespace plait::cuda {
namespace {

using op::SoftmaxKind;
using op::SoftmaxOutputParams;
using op::SoftmaxParams;

template <SoftmaxKind kKind>
void SoftmaxGpu(const SoftmaxParams& p, const KernelCall& k) {
  const Tensor& y = k.out[0];
  const op::Softmax how = p.ForCall(k, kKind);
  if (k.in[0].dtype == y.dtype) return SoftmaxForward(k, how, k.in[0], y);
  const Tensor scores = k.Scratch(y.shape, op::WideType(y.dtype));
  op::Store(k, k.in[0], scores);
  SoftmaxForward(k, how, scores, scores);
  op::Store(k, scores, y);
}

// cuDNN may write over dy, but not over y.
bool BackwardWithCudnn(const KernelCall& k, const op::Softmax& how, const Tensor& dy,
                       const Tensor& y, const Tensor& dx) {
  if (!SuitsCudnn(dy) || !SuitsCudnn(y) || !SuitsCudnn(dx)) return false;
  const auto [outer, length, inner] = how.shape;
  if (inner > 1 && outer > kMostPerGridAxis) return false;
  const TensorDescriptor each = Describe({y.dtype, outer, length, {inner, 1}});
  return WriteApartFrom(k, y, "pass a gradient through softmax", [&](void* result) {
    return cudnnSoftmaxBackward(
        CudnnOf(k).get(), how.log ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE,
        CUDNN_SOFTMAX_MODE_CHANNEL, Factor(how.scale, y.dtype).address(), each.get(), y.address,
        each.get(), dy.address, Factor(0, y.dtype).address(), each.get(), result);
  });
}

template <SoftmaxKind kKind>
void SoftmaxGradGpu(const SoftmaxParams& p, const KernelCall& k) {
  const op::Softmax how = p.Over(k.out[0].shape, kKind);
  if (!BackwardWithCudnn(k, how, k.in[0], k.in[1], k.out[0])) {
    SoftmaxBackward(k, how, k.in[0], k.in[1], k.out[0]);
  }
}

void SoftmaxOutputGpu(const SoftmaxOutputParams& p, const KernelCall& k) {
  SoftmaxForward(k, {p.Split(k.in[0].shape)}, k.in[0], k.out[0]);
}

void SoftmaxOutputGradGpu(const SoftmaxOutputParams& p, const KernelCall& k) {
  const Tensor& y = k.in[0];
  const Tensor& label = k.in[1];
  CrossEntropy loss{p.Split(y.shape),
                    p.grad_scale.As<double>(),
                    p.smooth_alpha.As<double>(),
                    p.ignore_label.As<double>(),
                    p.use_ignore,
                    p.normalization == op::kValid};
  if (label.shape != y.shape && !loss.averages_valid) {
    loss.scale /=
        static_cast<double>(p.normalization == op::kBatch ? label.size() : loss.shape.inner);
  }
  CrossEntropyGrad(k, loss, y, op::Converted(k, label, op::WideType(y.dtype)), k.out[0]);
}

PLAIT_GPU_KERNEL(softmax, SoftmaxParams, SoftmaxGpu<SoftmaxKind::kMax>, kTakesHalves);
PLAIT_GPU_KERNEL(log_softmax, SoftmaxParams, SoftmaxGpu<SoftmaxKind::kLog>, kTakesHalves);
PLAIT_GPU_KERNEL(softmin, SoftmaxParams, SoftmaxGpu<SoftmaxKind::kMin>, kTakesHalves);
PLAIT_GPU_KERNEL(_softmax_grad, SoftmaxParams, SoftmaxGradGpu<SoftmaxKind::kMax>, kTakesHalves);
PLAIT_GPU_KERNEL(_log_softmax_grad, SoftmaxParams, SoftmaxGradGpu<SoftmaxKind::kLog>, kTakesHalves);
PLAIT_GPU_KERNEL(SoftmaxOutput, SoftmaxOutputParams, SoftmaxOutputGpu, kTakesHalves);
PLAIT_GPU_KERNEL(_softmax_output_grad, SoftmaxOutputParams, SoftmaxOutputGradGpu, kTakesHalves);

}  // namespace
}  // namespace plait::cuda
