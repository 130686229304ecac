#include "operator/optimizer/step.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/rows.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/part.h"
#include "operator/primitives.h"

#define HWY_TARGET_INCLUDE "operator/optimizer/step.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

#include "operator/optimizer/rules.h"

// Further along a row, the processor's own prefetching has taken over.
constexpr int64_t kMostPrefetched = 64;

/// `arrays` has rows of `n` elements of type `T` for the result, the weight, the gradient and each
/// state. The gradient has just `rows`, one after another.
template <typename T>
void Loop(const Step& step, void* const* arrays, int64_t n, Span<const int64_t> rows) {
  WithRule<T>(step, [&](auto rule) HWY_ATTR {
    using V = Vec<T>;
    constexpr int kInputs = 2 + decltype(rule)::kStates;
    rule.r.Fetch();
    const auto input = [&](int i, int64_t place) HWY_ATTR {
      return static_cast<T*>(arrays[1 + i]) + (i == 1 ? place : rows[place]) * n;
    };
    const auto count_of_rows = static_cast<int64_t>(rows.size());
    for (int64_t place = 0; place < count_of_rows; ++place) {
      for (int i = 0; i < kInputs && place + kRowsAhead < count_of_rows; ++i) {
        Prefetch(input(i, place + kRowsAhead), std::min(n, kMostPrefetched));
      }
      T* result = static_cast<T*>(arrays[0]) + rows[place] * n;
      T* in[kInputs];
      for (int i = 0; i < kInputs; ++i) in[i] = input(i, place);
      ForEachVector<T>(n, [=](int64_t at, int64_t count) HWY_ATTR {
        V values[kInputs];
        PLAIT_UNROLL for (int i = 0; i < kInputs; ++i) values[i] = V::Load(in[i] + at, count);
        rule(values[0], values[1], values + 2).Store(result + at, count);
        PLAIT_UNROLL for (int i = 2; i < kInputs; ++i) values[i].Store(in[i] + at, count);
      });
    }
  });
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

constexpr size_t kGrad = 2;
constexpr size_t kFirstState = 3;
constexpr int kMostArrays = kFirstState + Step::kMostStates;
// Arrays of another dtype than the rule's pass through buffers of this length, in the cache.
constexpr int64_t kBlock = 4096;

/// A step's arrays, in the order that `Loop` takes them.
class Arrays {
 public:
  explicit Arrays(const Step& step) : step_(step), all_{step.result, step.weight, step.grad} {
    for (const Tensor& state : step.states) all_.push_back(&state);
  }

  /// Updates `count` elements from `first` on, whose gradient starts at `grad_first`.
  void Update(int64_t first, int64_t grad_first, int64_t count) const {
    const ThreadScratch<std::byte> buffers(kMostArrays * kBlock * SizeOf(step_.dtype()));
    for (int64_t at = 0; at < count; at += kBlock) {
      UpdateBlock(first + at, grad_first + at, std::min(kBlock, count - at), buffers.data());
    }
  }

  /// Updates rows `first` to `last - 1` of those that the gradient has.
  void UpdateRows(int64_t first, int64_t last, int64_t width) const {
    const auto converts = [&](const Tensor* x) { return x->dtype != step_.dtype(); };
    if (step_.copy != nullptr || std::any_of(all_.begin(), all_.end(), converts)) {
      for (int64_t i = first; i < last; ++i) Update(step_.rows[i] * width, i * width, width);
      return;
    }
    Places places{};
    for (size_t i = 0; i < all_.size(); ++i) places[i] = all_[i]->address;
    places[kGrad] = PartOf(*step_.grad, first * width, {width}).address;
    Run(places, width, {step_.rows + first, static_cast<size_t>(last - first)});
  }

 private:
  using Places = std::array<void*, kMostArrays>;

  void Run(const Places& places, int64_t width, Span<const int64_t> rows) const {
    (step_.dtype() == DType::kFloat32 ? PLAIT_SIMD(Loop<float>) : PLAIT_SIMD(Loop<double>))(
        step_, places.data(), width, rows);
  }

  void UpdateBlock(int64_t first, int64_t grad_first, int64_t count, std::byte* buffers) const {
    const DType dtype = step_.dtype();
    const int64_t width = SizeOf(dtype);
    Places places{};
    for (size_t i = 0; i < all_.size(); ++i) {
      const Tensor part = PartOf(*all_[i], i == kGrad ? grad_first : first, {count});
      const bool converts = part.dtype != dtype;
      places[i] = converts ? buffers + i * kBlock * width : part.address;
      if (converts && i > 0) Store(part, {places[i], {count}, dtype});
    }
    Run(places, count, {int64_t{0}});

    const auto write = [&](size_t i, const Tensor& to) {
      Store({places[i], {count}, dtype}, PartOf(to, first, {count}));
    };
    for (size_t i = 0; i < all_.size(); ++i) {
      if (all_[i]->dtype != dtype && (i == 0 || i >= kFirstState)) write(i, *all_[i]);
    }
    if (step_.copy != nullptr) write(0, *step_.copy);
  }

  const Step& step_;
  SmallVector<const Tensor*, kMostArrays> all_;
};

}  // namespace

void (*take_step_on_gpu)(Stream&, const Step&) = nullptr;

void TakeStep(const KernelCall& k, const Step& step) {
  if (step.grad->size() == 0) return;
  if (k.stream != nullptr) return Loaded(take_step_on_gpu)(*k.stream, step);
  const Arrays arrays(step);
  if (step.rows == nullptr) {
    ParallelFor(step.grad->size(), kGrain,
                [&](int64_t first, int64_t last) { arrays.Update(first, first, last - first); });
    return;
  }
  const auto [outer, count, width] = SplitAt(step.grad->shape, 0);
  for (const int64_t row : Span(step.rows, count)) {
    PLAIT_CHECK(row >= 0 && row < step.weight->shape[0], "the weight has no row ", row);
  }
  ParallelFor(count, GrainFor(width), [&, width = width](int64_t first, int64_t last) {
    arrays.UpdateRows(first, last, width);
  });
}

}  // namespace plait::op
#endif
