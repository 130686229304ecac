// Selection by a mask, on a GPU. A running count of the mask gives each kept position its place.

#include "operator/cuda/scan.h"
#include "operator/cuda/walk.cuh"
#include "operator/gpu_kernel.h"
#include "operator/primitives.h"
#include "operator/tensor/boolean_mask_fields.h"

namespace plait::op {
namespace {

// How many positions are kept before each, and then in all.
const int64_t* CountKept(const KernelCall& k, const Tensor& mask) {
  const Tensor keeps = k.Scratch(mask.shape, DType::kBool);
  Store(k, mask, keeps);
  int64_t* counts = k.Scratch<int64_t>(mask.size() + 1);
  Fill(k, {counts, {}, DType::kInt64}, 0);
  Store(k, keeps, {counts + 1, mask.shape, DType::kInt64});
  cuda::AccumulateInPlace(k, counts, mask.size() + 1);
  return counts;
}

// Where the elements of the whole lie in a selection of `count` positions.
struct Places {
  Places(const int64_t* kept_before, AxisSplit whole, int64_t count)
      : kept_before(kept_before), inner(whole.inner), length(whole.length), count(count) {}

  // Negative for an element that is left out.
  __device__ int64_t Of(int64_t index) const {
    const cuda::Divisor::Result column = inner.Divide(index);
    const cuda::Divisor::Result row = length.Divide(column.quotient);
    const int64_t place = kept_before[row.remainder];
    if (kept_before[row.remainder + 1] == place || place >= count) return -1;
    return (row.quotient * count + place) * inner.value() + column.remainder;
  }

  const int64_t* kept_before;
  cuda::Divisor inner;
  cuda::Divisor length;
  int64_t count;
};

template <typename Word>
void Gather(Stream& stream, const Tensor& whole, Places places, Word* selection) {
  const Word* from = whole.data<Word>();
  cuda::ForEach(stream, whole.size(), [=] __device__(int64_t i) {
    if (const int64_t place = places.Of(i); place >= 0) selection[place] = from[i];
  });
}

template <typename Word>
void Scatter(Stream& stream, const Word* selection, Places places, const Tensor& whole) {
  Word* to = whole.data<Word>();
  cuda::ForEach(stream, whole.size(), [=] __device__(int64_t i) {
    const int64_t place = places.Of(i);
    to[i] = place >= 0 ? selection[place] : 0;
  });
}

void BooleanMaskGpu(const MaskFields& p, const KernelCall& k) {
  const Tensor& x = k.in[0];
  const int axis = NormalizeAxis(p.axis, x.shape.rank());
  const int64_t* kept_before = CountKept(k, k.in[1]);
  int64_t count = 0;
  k.memory->Fetch(&count, kept_before + x.shape[axis], sizeof(count));
  void* y = k.memory->AllocateOutput(0, WithExtent(x.shape, axis, count));
  if (x.size() == 0) return;
  const Places places(kept_before, SplitAt(x.shape, axis), count);
  DispatchWidth(SizeOf(x.dtype),
                [&](auto tag) { Gather(*k.stream, x, places, static_cast<PLAIT_TYPE(tag)*>(y)); });
}
PLAIT_GPU_KERNEL(_contrib_boolean_mask, MaskFields, BooleanMaskGpu, kTakesHalves);

// Comparing the selection's length with the mask's count would mean waiting for the GPU. So the
// positions that a short selection lacks get zeros, and what a long one has to spare is ignored.
void BooleanMaskGradGpu(const MaskFields& p, const KernelCall& k) {
  const Tensor& dy = k.in[0];
  const Tensor& dx = k.out[0];
  const int axis = NormalizeAxis(p.axis, dx.shape.rank());
  PLAIT_CHECK(
      dy.shape.rank() == dx.shape.rank() && dy.shape == WithExtent(dx.shape, axis, dy.shape[axis]),
      "the mask selects along axis ", axis, " of the shape ", dx.shape, ", but the gradient has ",
      dy.shape);
  const Places places(CountKept(k, k.in[1]), SplitAt(dx.shape, axis), dy.shape[axis]);
  DispatchWidth(SizeOf(dx.dtype),
                [&](auto tag) { Scatter(*k.stream, dy.data<PLAIT_TYPE(tag)>(), places, dx); });
}
PLAIT_GPU_KERNEL(_boolean_mask_grad, MaskFields, BooleanMaskGradGpu, kTakesHalves);

}  // namespace
}  // namespace plait::op
