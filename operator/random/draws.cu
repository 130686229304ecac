// The GPU's dropout masks.

#include "operator/primitives.h"
#include "operator/random/draws.cuh"
#include "operator/random/samplers.h"

namespace plait::op {
namespace {

void DrawMaskGpu(const KernelCall& k, const Tensor& mask, double rate) {
  Dispatch<kFloats>(mask.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    Sample(k, mask.data<T>(), {1, mask.size()}, InEveryRow<MaskSampler<T>>{MaskSampler<T>(rate)});
  });
}
PLAIT_GPU_PRIMITIVE(draw_mask, DrawMaskGpu);

}  // namespace
}  // namespace plait::op
