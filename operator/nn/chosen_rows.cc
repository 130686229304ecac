#include "operator/nn/chosen_rows.h"

#include <algorithm>

#include "base/parallel.h"
#include "operator/cpu/elements.h"
#include "operator/cpu/rows.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"

#define HWY_TARGET_INCLUDE "operator/nn/chosen_rows.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

/// One thread's view of a table's rows as `T`, whatever floats it holds.
template <typename T>
class RowReader {
 public:
  RowReader(const Tensor& table, int64_t width)
      : table_(table),
        width_(width),
        bytes_(width * SizeOf(table.dtype)),
        is_narrow_(Contains(kHalves, table.dtype)),
        widened_(is_narrow_ ? width : 1) {}

  /// Valid until the next call.
  HWY_INLINE const T* operator[](int64_t id) const {
    return is_narrow_ ? Widen(id) : table_.data<T>() + id * width_;
  }

  /// Further along a row, the processor's own prefetching has taken over.
  HWY_INLINE void Foresee(int64_t id) const {
    Prefetch(table_.bytes() + id * bytes_, std::min<int64_t>(bytes_, 512));
  }

 private:
  [[gnu::noinline]] const T* Widen(int64_t id) const {
    Store({table_.bytes() + id * bytes_, {width_}, table_.dtype},
          {widened_.data(), {width_}, DType::kFloat32});
    return widened_.data();
  }

  const Tensor& table_;
  int64_t width_;
  int64_t bytes_;
  bool is_narrow_;
  ThreadScratch<T> widened_;
};

template <typename T>
HWY_INLINE T Dot(const T* a, const T* b, int64_t count) {
  using V = Vec<T>;
  V even = T(0);
  V odd = T(0);
  int64_t i = 0;
  for (; i + 2 * V::kLanes <= count; i += 2 * V::kLanes) {
    even = MulAdd(V::Load(a + i), V::Load(b + i), even);
    odd = MulAdd(V::Load(a + i + V::kLanes), V::Load(b + i + V::kLanes), odd);
  }
  for (; i < count; i += V::kLanes) {
    const int64_t lanes = std::min(V::kLanes, count - i);
    even = MulAdd(V::Load(a + i, lanes), V::Load(b + i, lanes), even);
  }
  return SumOfLanes(even + odd);
}

/// The scores from `first` to before `last`, in the order of the ids.
template <typename T>
void ScoreRows(const ChosenRows& chosen, int64_t first, int64_t last, const T* x,
               const Tensor& table, const Tensor* bias, T padding, T* y) {
  const RowReader<T> rows(table, chosen.width);
  const RowReader<T> biases(bias != nullptr ? *bias : table, 1);
  const int64_t* ids = chosen.ids;
  for (int64_t i = first, sample = first / chosen.each; i < last; ++i) {
    if (i == (sample + 1) * chosen.each) ++sample;
    if (i + kRowsAhead < last && chosen.IsRow(ids[i + kRowsAhead])) {
      rows.Foresee(ids[i + kRowsAhead]);
      if (bias != nullptr) biases.Foresee(ids[i + kRowsAhead]);
    }
    if (!chosen.IsRow(ids[i])) {
      y[i] = padding;
      continue;
    }
    const T product = Dot(x + sample * chosen.width, rows[ids[i]], chosen.width);
    y[i] = bias != nullptr ? product + *biases[ids[i]] : product;
  }
}

/// The results of the samples from `first` to before `last`.
template <typename T>
void MixRows(const ChosenRows& chosen, int64_t first, int64_t last, const T* shares,
             const Tensor& table, T* y) {
  using V = Vec<T>;
  const RowReader<T> rows(table, chosen.width);
  const int64_t* ids = chosen.ids;
  for (int64_t sample = first; sample < last; ++sample) {
    T* sum = y + sample * chosen.width;
    std::fill_n(sum, chosen.width, T(0));
    for (int64_t i = sample * chosen.each; i < (sample + 1) * chosen.each; ++i) {
      if (i + kRowsAhead < last * chosen.each && chosen.IsRow(ids[i + kRowsAhead])) {
        rows.Foresee(ids[i + kRowsAhead]);
      }
      if (!chosen.IsRow(ids[i])) continue;
      const T* row = rows[ids[i]];
      const V share = shares[i];
      ForEachVector<T>(chosen.width, [&](int64_t at, int64_t n) HWY_ATTR {
        MulAdd(share, V::Load(row + at, n), V::Load(sum + at, n)).Store(sum + at, n);
      });
    }
  }
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void ScoreRowsCpu(const SelectiveFields& p, const KernelCall& k) {
  CheckColumns(k);
  const Tensor* bias = p.no_bias ? nullptr : &k.in[3];
  RunOnChosenRows(k, [&](const ChosenRows& chosen, const Tensor& x, const Tensor& y) {
    Dispatch<kReals>(y.dtype, [&](auto tag) {
      using T = PLAIT_TYPE(tag);
      const auto score = PLAIT_SIMD(ScoreRows<T>);
      // A range starts with no row foreseen, so it must be many times that far.
      const int64_t grain = std::max(GrainFor(chosen.width), 16 * kRowsAhead);
      ParallelFor(y.size(), grain, [&](int64_t first, int64_t last) {
        score(chosen, first, last, x.data<T>(), k.in[2], bias, p.pad_value.As<T>(), y.data<T>());
      });
    });
  });
}

void MixRowsCpu(const KernelCall& k) {
  RunOnChosenRows(k, [&](const ChosenRows& chosen, const Tensor& x, const Tensor& y) {
    Dispatch<kReals>(y.dtype, [&](auto tag) {
      using T = PLAIT_TYPE(tag);
      const auto mix = PLAIT_SIMD(MixRows<T>);
      const int64_t grain = GrainFor(chosen.each * chosen.width);
      ParallelFor(chosen.samples, grain, [&](int64_t first, int64_t last) {
        mix(chosen, first, last, x.data<T>(), k.in[2], y.data<T>());
      });
    });
  });
}

}  // namespace plait::op
#endif
