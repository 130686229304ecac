#include "operator/nn/softmax_loops.h"

#include <limits>

#include "base/parallel.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/nn/softmax_loops.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

// The formulas below run over a line of vectors, which is one of these two. `ForEach` calls
// `body(offset, count)` for each vector. `Sum` and `Max` finish a lane-wise reduction.

// One contiguous distribution, whose values share the lanes.
template <typename T>
struct Row {
  template <typename Body>
  HWY_INLINE void ForEach(Body body) const {
    ForEachVector<T>(length, [&](int64_t i, int64_t count) HWY_ATTR { body(start + i, count); });
  }
  HWY_INLINE static Vec<T> Sum(Vec<T> x) { return SumOfLanes(x); }
  HWY_INLINE static Vec<T> Max(Vec<T> x) { return hn::MaxOfLanes(typename Vec<T>::Tag(), x.raw); }

  int64_t start;
  int64_t length;
};

// `count` distributions side by side, one in each lane.
template <typename T>
struct Columns {
  template <typename Body>
  [[gnu::flatten]] void ForEach(Body body) const {
    for (int64_t i = 0; i < length; ++i) body(start + i * stride, count);
  }
  HWY_INLINE static Vec<T> Sum(Vec<T> x) { return x; }
  HWY_INLINE static Vec<T> Max(Vec<T> x) { return x; }

  int64_t start;
  int64_t length;
  int64_t stride;
  int64_t count;
};

template <typename T, typename Body>
void ForEachLine(AxisSplit shape, Body body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const int64_t strips = CeilDiv(shape.inner, kLanes);
  // An exponential is the work of several light elements.
  const int64_t grain = GrainFor(4 * shape.length * std::min(shape.inner, kLanes));
  ParallelFor(shape.outer * strips, grain, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      if (shape.inner == 1) {
        body(Row<T>{i * shape.length, shape.length});
      } else {
        const int64_t column = i % strips * kLanes;
        body(Columns<T>{i / strips * shape.length * shape.inner + column, shape.length, shape.inner,
                        std::min(kLanes, shape.inner - column)});
      }
    }
  });
}

template <typename T, typename Line>
void ForwardLine(Line line, bool log, T scale, const T* x, T* y) {
  using V = Vec<T>;
  constexpr T kMasked = -std::numeric_limits<T>::infinity();

  // A NaN may be missed here: it reaches every result through the total.
  V largest = kMasked;
  line.ForEach([&](int64_t at, int64_t n)
                   HWY_ATTR { largest = hn::Max(largest.raw, V::Load(x + at, n, kMasked).raw); });
  largest = Line::Max(largest);
  const V shift = Select(largest == kMasked, V(0), largest);

  V total = T(0);
  line.ForEach([&](int64_t at, int64_t n) HWY_ATTR {
    const V shifted = (V::Load(x + at, n, kMasked) - shift) * scale;
    const V power = Exp(shifted);
    total += power;
    (log ? shifted : power).Store(y + at, n);
  });
  // The largest value contributes 1, so only a wholly masked line has less.
  total = Max(Line::Sum(total), V(1));

  const V factor = log ? V(1) : V(1) / total;
  const V offset = log ? -Log(total) : V(0);
  line.ForEach([&](int64_t at, int64_t n)
                   HWY_ATTR { MulAdd(V::Load(y + at, n), factor, offset).Store(y + at, n); });
}

template <typename T, typename Line>
void BackwardLine(Line line, bool log, T scale, const T* dy, const T* y, T* dx) {
  using V = Vec<T>;
  V total = T(0);
  line.ForEach([&](int64_t at, int64_t n) HWY_ATTR {
    total += log ? V::Load(dy + at, n) : V::Load(dy + at, n) * V::Load(y + at, n);
  });
  total = Line::Sum(total);
  line.ForEach([&](int64_t at, int64_t n) HWY_ATTR {
    const V gradient = V::Load(dy + at, n);
    const V result = V::Load(y + at, n);
    ((log ? gradient - Exp(result) * total : (gradient - total) * result) * scale)
        .Store(dx + at, n);
  });
}

template <typename T>
void SoftmaxForward(const Softmax& how, const T* x, T* y) {
  ForEachLine<T>(how.shape, [&](auto line) HWY_ATTR {
    ForwardLine(line, how.log, static_cast<T>(how.scale), x, y);
  });
}

template <typename T>
void SoftmaxBackward(const Softmax& how, const T* dy, const T* y, T* dx) {
  ForEachLine<T>(how.shape, [&](auto line) HWY_ATTR {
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
