#include "operator/optimizer/step.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/primitives.h"

#define HWY_TARGET_INCLUDE "operator/optimizer/step.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

#include "operator/optimizer/rules.h"

/// `arrays` has `n` elements of type `T` for the result, the weight, the gradient and each state.
template <typename T>
void Loop(const Step& step, void* const* arrays, int64_t n) {
  WithRule<T>(step, [&](auto rule) HWY_ATTR {
    using V = Vec<T>;
    constexpr int kInputs = 2 + decltype(rule)::kStates;
    rule.r.Fetch();
    T* result = static_cast<T*>(arrays[0]);
    T* in[kInputs];
    for (int i = 0; i < kInputs; ++i) in[i] = static_cast<T*>(arrays[1 + i]);
    ForEachVector<T>(n, [=](int64_t at, int64_t count) HWY_ATTR {
      V values[kInputs];
      PLAIT_UNROLL for (int i = 0; i < kInputs; ++i) values[i] = V::Load(in[i] + at, count);
      rule(values[0], values[1], values + 2).Store(result + at, count);
      PLAIT_UNROLL for (int i = 2; i < kInputs; ++i) values[i].Store(in[i] + at, count);
    });
  });
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

constexpr int kFirstState = 3;
constexpr int kMostArrays = kFirstState + Step::kMostStates;
// Arrays of another dtype than the rule's pass through buffers of this length, in the cache.
constexpr int64_t kBlock = 4096;

Tensor Part(const Tensor& x, int64_t first, int64_t count) {
  return {x.bytes() + first * SizeOf(x.dtype), {count}, x.dtype};
}

void RunBlock(const Step& step, int64_t first, int64_t count, std::byte* buffers) {
  const DType dtype = step.dtype();
  const int64_t width = SizeOf(dtype);
  std::array<const Tensor*, kMostArrays> arrays{step.result, step.weight, step.grad};
  int used = kFirstState;
  for (const Tensor& state : step.states) arrays[used++] = &state;

  std::array<void*, kMostArrays> places{};
  for (int i = 0; i < used; ++i) {
    const bool converts = arrays[i]->dtype != dtype;
    places[i] = converts ? buffers + i * kBlock * width : arrays[i]->bytes() + first * width;
    if (converts && i > 0) Store(Part(*arrays[i], first, count), {places[i], {count}, dtype});
  }
  (dtype == DType::kFloat32 ? PLAIT_SIMD(Loop<float>) : PLAIT_SIMD(Loop<double>))(
      step, places.data(), count);

  const auto write = [&](int i, const Tensor& to) {
    Store({places[i], {count}, dtype}, Part(to, first, count));
  };
  for (int i = 0; i < used; ++i) {
    if (arrays[i]->dtype != dtype && (i == 0 || i >= kFirstState)) write(i, *arrays[i]);
  }
  if (step.copy != nullptr) write(0, *step.copy);
}

}  // namespace

void (*take_step_on_gpu)(Stream&, const Step&) = nullptr;

void TakeStep(const KernelCall& k, const Step& step) {
  if (k.stream != nullptr) return Loaded(take_step_on_gpu)(*k.stream, step);
  ParallelFor(step.weight->size(), kGrain, [&](int64_t first, int64_t last) {
    const ThreadScratch<std::byte> buffers(kMostArrays * kBlock * SizeOf(step.dtype()));
    for (int64_t at = first; at < last; at += kBlock) {
      RunBlock(step, at, std::min(kBlock, last - at), buffers.data());
    }
  });
}

}  // namespace plait::op
#endif
