#include "operator/nn/softmax_loops.h"

#include <limits>

#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/nn/softmax_loops.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/lines.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

// An exponential is the work of several light elements.
constexpr int64_t kWork = 4;

template <typename T>
constexpr T kMasked = -std::numeric_limits<T>::infinity();

/// Copies the scores with the scale's sign, and masks those beyond their line's length.
template <typename T>
void Prepare(Row<T> row, const Softmax& how, const T* x, T* y) {
  const int64_t kept = how.Kept(row.number);
  const Vec<T> sign = T(how.scale < 0 ? -1 : 1);
  std::fill(y + row.start + kept, y + row.start + row.length, kMasked<T>);
  row.length = kept;
  row.ForEach([&](int64_t at, int64_t n, int64_t)
                  HWY_ATTR { (Vec<T>::Load(x + at, n) * sign).Store(y + at, n); });
}

template <typename T>
void Prepare(Columns<T> columns, const Softmax& how, const T* x, T* y) {
  const T sign = how.scale < 0 ? -1 : 1;
  columns.ForEach([&](int64_t at, int64_t n, int64_t i) {
    for (int64_t lane = 0; lane < n; ++lane) {
      y[at + lane] = i < how.Kept(columns.number + lane) ? x[at + lane] * sign : kMasked<T>;
    }
  });
}

template <typename T, typename Line>
void ForwardLine(Line line, bool log, T scale, const T* x, T* y) {
  using V = Vec<T>;

  // A NaN may be missed here: it reaches every result through the total.
  V largest = kMasked<T>;
  line.ForEach([&](int64_t at, int64_t n, int64_t) HWY_ATTR {
    largest = hn::Max(largest.raw, V::Load(x + at, n, kMasked<T>).raw);
  });
  largest = Line::Max(largest);
  const V shift = Select(largest == kMasked<T>, V(0), largest);

  V total = T(0);
  line.ForEach([&](int64_t at, int64_t n, int64_t) HWY_ATTR {
    const V shifted = (V::Load(x + at, n, kMasked<T>) - shift) * scale;
    const V power = Exp(shifted);
    total += power;
    (log ? shifted : power).Store(y + at, n);
  });
  // The largest value contributes 1, so only a wholly masked line has less.
  total = Max(Line::Sum(total), V(1));

  const V factor = log ? V(1) : V(1) / total;
  const V offset = log ? -Log(total) : V(0);
  line.ForEach([&](int64_t at, int64_t n, int64_t)
                   HWY_ATTR { MulAdd(V::Load(y + at, n), factor, offset).Store(y + at, n); });
}

template <typename T, typename Line>
void BackwardLine(Line line, bool log, T scale, const T* dy, const T* y, T* dx) {
  using V = Vec<T>;
  V total = T(0);
  line.ForEach([&](int64_t at, int64_t n, int64_t) HWY_ATTR {
    total += log ? V::Load(dy + at, n) : V::Load(dy + at, n) * V::Load(y + at, n);
  });
  total = Line::Sum(total);
  line.ForEach([&](int64_t at, int64_t n, int64_t) HWY_ATTR {
    const V gradient = V::Load(dy + at, n);
    const V result = V::Load(y + at, n);
    ((log ? gradient - Exp(result) * total : (gradient - total) * result) * scale)
        .Store(dx + at, n);
  });
}

template <typename T>
void SoftmaxForward(const Softmax& how, const T* x, T* y) {
  const bool prepares = how.scale < 0 || how.lengths != nullptr;
  Lines<T>(how.shape).ForEachInParallel(kWork, [&](auto line) HWY_ATTR {
    if (prepares) Prepare(line, how, x, y);
    ForwardLine(line, how.log, static_cast<T>(std::abs(how.scale)), prepares ? y : x, y);
  });
}

template <typename T>
void SoftmaxBackward(const Softmax& how, const T* dy, const T* y, T* dx) {
  Lines<T>(how.shape).ForEachInParallel(kWork, [&](auto line) HWY_ATTR {
    BackwardLine(line, how.log, static_cast<T>(how.scale), dy, y, dx);
  });
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void Softmax::Forward(const Tensor& x, const Tensor& y) const {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(SoftmaxForward<T>)(*this, x.data<T>(), y.data<T>());
  });
}

void Softmax::Backward(const Tensor& dy, const Tensor& y, const Tensor& dx) const {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(SoftmaxBackward<T>)(*this, dy.data<T>(), y.data<T>(), dx.data<T>());
  });
}

}  // namespace plait::op
#endif
