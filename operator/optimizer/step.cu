// Each rule has one kernel for each type that it computes in. The arrays' own dtypes are decided at
// run time, by branches that all threads take together.

#include <cmath>
#include <limits>

#include "operator/cuda/walk.cuh"
#include "operator/optimizer/step.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

#include "operator/optimizer/rules.h"

constexpr int kLanes = 4;

template <typename To, typename From>
__device__ cuda::Pack<To, kLanes> ConvertPack(const cuda::Pack<From, kLanes>& from) {
  cuda::Pack<To, kLanes> to;
  PLAIT_UNROLL_LOOP for (int lane = 0; lane < kLanes; ++lane) to[lane] = Convert<To>(from[lane]);
  return to;
}

/// An array of any float dtype, whose elements are read and written as `T`. It may be absent.
template <typename T>
class Floats {
 public:
  using Values = cuda::Pack<T, kLanes>;

  Floats() = default;
  explicit Floats(const Tensor& x) : address_(x.address), dtype_(x.dtype) {}

  bool IsAligned() const {
    return address_ == nullptr ||
           reinterpret_cast<uintptr_t>(address_) % (kLanes * SizeOf(dtype_)) == 0;
  }

  __device__ Values Load(int64_t at, bool whole) const {
    if (dtype_ == DType::kFloat32) return LoadAs<float>(at, whole);
    if (dtype_ == DType::kFloat16) return LoadAs<Float16>(at, whole);
    if (dtype_ == DType::kBFloat16) return LoadAs<BFloat16>(at, whole);
    return LoadAs<double>(at, whole);
  }

  __device__ void Store(int64_t at, bool whole, const Values& values) const {
    if (dtype_ == DType::kFloat32) return StoreAs<float>(at, whole, values);
    if (dtype_ == DType::kFloat16) return StoreAs<Float16>(at, whole, values);
    if (dtype_ == DType::kBFloat16) return StoreAs<BFloat16>(at, whole, values);
    if (dtype_ == DType::kFloat64) return StoreAs<double>(at, whole, values);
  }

 private:
  template <typename Stored>
  __device__ Values LoadAs(int64_t at, bool whole) const {
    return ConvertPack<T>(cuda::LoadPack<kLanes>(static_cast<const Stored*>(address_) + at, whole));
  }

  template <typename Stored>
  __device__ void StoreAs(int64_t at, bool whole, const Values& values) const {
    cuda::StorePack(static_cast<Stored*>(address_) + at, ConvertPack<Stored>(values), whole);
  }

  void* address_ = nullptr;
  DType dtype_ = DType::kUnknown;
};

template <typename T, typename Rule>
struct Update {
  static constexpr int kInputs = 2 + Rule::kStates;

  __device__ void operator()(int64_t in_grad, bool whole) const {
    int64_t at = in_grad;
    if (rows != nullptr) {
      const cuda::Divisor::Result place = width.Divide(in_grad);
      const int64_t row = rows[place.quotient];
      if (row < 0 || row >= length) return;
      at = row * width.value() + place.remainder;
    }
    cuda::Pack<T, kLanes> packs[kInputs];
    PLAIT_UNROLL_LOOP for (int i = 0; i < kInputs; ++i) {
      packs[i] = in[i].Load(i == 1 ? in_grad : at, whole);
    }
    Rule own = rule;
    own.r.Fetch();
    PLAIT_UNROLL_LOOP for (int lane = 0; lane < kLanes; ++lane) {
      T values[kInputs];
      PLAIT_UNROLL_LOOP for (int i = 0; i < kInputs; ++i) values[i] = packs[i][lane];
      values[0] = own(values[0], values[1], values + 2);
      PLAIT_UNROLL_LOOP for (int i = 0; i < kInputs; ++i) packs[i][lane] = values[i];
    }
    result.Store(at, whole, packs[0]);
    PLAIT_UNROLL_LOOP for (int i = 2; i < kInputs; ++i) in[i].Store(at, whole, packs[i]);
    copy.Store(at, whole, packs[0]);
  }

  Rule rule;
  Floats<T> result;
  Floats<T> copy;
  Floats<T> in[kInputs];
  // For a step by rows: those, and the extents of the weight.
  const int64_t* rows = nullptr;
  int64_t length = 0;
  cuda::Divisor width{};
};

template <typename T, typename Rule>
void Launch(Stream& stream, const Step& step, const Rule& rule) {
  Update<T, Rule> update{
      rule, Floats<T>(*step.result), {}, {Floats<T>(*step.weight), Floats<T>(*step.grad)}};
  if (step.copy != nullptr) update.copy = Floats<T>(*step.copy);
  for (int i = 0; i < Rule::kStates; ++i) update.in[2 + i] = Floats<T>(step.states[i]);
  bool aligned = update.result.IsAligned() && update.copy.IsAligned();
  for (const Floats<T>& x : update.in) aligned &= x.IsAligned();
  if (step.rows != nullptr) {
    update.rows = step.rows;
    update.length = step.weight->shape[0];
    update.width = cuda::Divisor(step.grad->size() / step.grad->shape[0]);
    aligned &= update.width.value() % kLanes == 0;
  }
  cuda::ForEachPack<kLanes>(stream, step.grad->size(), aligned, update);
}

void TakeStepGpu(Stream& stream, const Step& step) {
  Dispatch<kReals>(step.dtype(), [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    WithRule<T>(step, [&](const auto& rule) { Launch<T>(stream, step, rule); });
  });
}

[[maybe_unused]] const auto installed = take_step_on_gpu = TakeStepGpu;

}  // namespace
}  // namespace plait::op
