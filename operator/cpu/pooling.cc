// Planes are pooled a vector's worth at a time, transposed so that each has a lane. One loop then
// fills every lane for any window, however small or strided.

#include "operator/cpu/pooling.h"

#include <vector>

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

#define HWY_TARGET_INCLUDE "operator/cpu/pooling.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// The part of a window that holds data, along one axis, as offsets into the transposed planes.
struct Reach {
  int64_t first;
  int64_t last;
  /// What the axis contributes to the divisor of a mean.
  int64_t count;
};

struct AxisReaches {
  AxisReaches(Pool pool, const WindowAxis& axis, int64_t step) : step(step), reaches(axis.output) {
    for (int64_t i = 0; i < axis.output; ++i) {
      const int64_t start = i * axis.stride - axis.pad;
      const int64_t first = std::clamp<int64_t>(start, 0, axis.input);
      const int64_t last = std::clamp<int64_t>(start + axis.kernel, 0, axis.input);
      const int64_t padded = std::min(axis.kernel, axis.input + axis.pad - start);
      const int64_t count = pool == Pool::kPaddedMean ? padded : last - first;
      reaches[i] = {first * step, last * step, std::max<int64_t>(count, 1)};
    }
  }

  int64_t step;
  std::vector<Reach> reaches;
};

/// One window.
template <typename T>
struct Box {
  Reach z, y, x;
  int64_t z_step, y_step;

  bool empty() const { return z.first == z.last || y.first == y.last || x.first == x.last; }
  T count() const { return T(z.count) * T(y.count) * T(x.count); }

  /// Calls `body(offset)` for each item, in row-major order.
  template <typename Body>
  HWY_INLINE void ForEach(Body body) const {
    for (int64_t i = z.first; i < z.last; i += z_step) {
      for (int64_t j = i + y.first; j < i + y.last; j += y_step) {
        for (int64_t k = j + x.first; k < j + x.last; k += Vec<T>::kLanes) body(k);
      }
    }
  }
};

template <typename T>
class Boxes {
 public:
  Boxes(Pool pool, const Window& w)
      : x_(pool, w.width, Vec<T>::kLanes),
        y_(pool, w.height, x_.step * w.width.input),
        z_(pool, w.depth, y_.step * w.height.input) {}

  /// Calls `body(box, offset of its output)` for each window.
  template <typename Body>
  [[gnu::flatten, gnu::noinline]] void ForEach(Body body) const {
    const int64_t z_step = z_.step;
    const int64_t y_step = y_.step;
    int64_t output = 0;
    for (const Reach z : z_.reaches) {
      for (const Reach y : y_.reaches) {
        for (const Reach x : x_.reaches) {
          body(Box<T>{z, y, x, z_step, y_step}, output);
          output += Vec<T>::kLanes;
        }
      }
    }
  }

 private:
  AxisReaches x_, y_, z_;
};

/// Planes `first` to `first + count - 1` of an array, with a vector for each pixel.
template <typename T>
class Bundle {
 public:
  Bundle(int64_t pixels, int64_t first, int64_t count)
      : memory_(pixels * kLanes), pixels_(pixels), first_(first), count_(count) {}

  T* data() const { return memory_.data(); }
  T* Clear() const {
    std::fill_n(data(), pixels_ * kLanes, T(0));
    return data();
  }
  const T* Read(const Tensor& planes) const {
    if (count_ < kLanes) Clear();
    Transpose<T>({planes.data<T>() + first_ * pixels_, pixels_}, count_, pixels_, {data(), kLanes});
    return data();
  }
  void Write(const Tensor& planes) const {
    Transpose<T>({data(), kLanes}, pixels_, count_, {planes.data<T>() + first_ * pixels_, pixels_});
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  ThreadScratch<T> memory_;
  int64_t pixels_, first_, count_;
};

/// Calls `body(first, count)` for each vector's worth of an array's planes, on all free threads.
template <typename T, typename Body>
void ForEachBundle(const Window& window, const Shape& shape, Body body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const int64_t grain = GrainFor(std::max(window.inputs(), window.outputs()) * kLanes) * kLanes;
  ParallelFor(shape[0] * shape[1], grain, [&](int64_t first, int64_t last) HWY_ATTR {
    for (; first < last; first += kLanes) body(first, std::min(kLanes, last - first));
  });
}

template <typename T>
void Reduce(Pool pool, const Boxes<T>& boxes, const T* x, T* y) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  const auto fold = [&](T start, auto step, auto finish) HWY_ATTR {
    boxes.ForEach([=](const Box<T>& box, int64_t output) HWY_ATTR {
      V total = start;
      box.ForEach([&](int64_t i) HWY_ATTR { total = step(total, V::Load(x + i)); });
      finish(total, box).Store(y + output);
    });
  };
  switch (pool) {
    case Pool::kMax:
      return fold(
          -Limits::infinity(), [](V most, V v) HWY_ATTR { return Max(v, most); },
          [](V most, const Box<T>& box) HWY_ATTR { return box.empty() ? Limits::lowest() : most; });
    case Pool::kSum:
    case Pool::kPaddedMean:
    case Pool::kMean:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return sum + v; },
          [pool](V sum, const Box<T>& box)
              HWY_ATTR { return pool == Pool::kSum ? sum : sum / box.count(); });
    case Pool::kNorm2:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return MulAdd(v, v, sum); },
          [](V sum, const Box<T>&) HWY_ATTR { return Sqrt(sum); });
    case Pool::kNorm3:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return MulAdd(v * v, v, sum); },
          [](V sum, const Box<T>&)
              HWY_ATTR { return PerLane<T>([](T v, T) { return std::cbrt(v); }, sum, sum); });
  }
}

template <typename T>
void Spread(Pool pool, const Boxes<T>& boxes, const T* dy, const T* x, const T* y, T* dx) {
  using V = Vec<T>;
  const auto give = [dx](int64_t i, V share) HWY_ATTR { (V::Load(dx + i) + share).Store(dx + i); };
  if (IsLinear(pool)) {
    boxes.ForEach([=](const Box<T>& box, int64_t output) HWY_ATTR {
      const V share = V::Load(dy + output) / (pool == Pool::kSum ? T(1) : box.count());
      box.ForEach([&](int64_t i) HWY_ATTR { give(i, share); });
    });
  } else if (pool == Pool::kMax) {
    // The first item that equals the maximum takes the gradient, and leaves none for the rest.
    boxes.ForEach([=](const Box<T>& box, int64_t output) HWY_ATTR {
      const V most = V::Load(y + output);
      V left = V::Load(dy + output);
      box.ForEach([&](int64_t i) HWY_ATTR {
        const V item = V::Load(x + i);
        const auto wins = hn::Or(item == most, item != item);
        give(i, hn::IfThenElseZero(wins, left.raw));
        left = hn::IfThenZeroElse(wins, left.raw);
      });
    });
  } else {
    boxes.ForEach([=](const Box<T>& box, int64_t output) HWY_ATTR {
      const V norm = V::Load(y + output);
      const V grad = V::Load(dy + output);
      box.ForEach([&](int64_t i) HWY_ATTR {
        const V ratio = Select(norm == T(0), V(0), V::Load(x + i) / norm);
        give(i, grad * (pool == Pool::kNorm2 ? ratio : ratio * ratio));
      });
    });
  }
}

template <typename T>
void PoolPlanes(Pool pool, const Window& window, const Tensor& x, const Tensor& y) {
  const Boxes<T> boxes(pool, window);
  ForEachBundle<T>(window, x.shape, [&](int64_t first, int64_t count) HWY_ATTR {
    const Bundle<T> input(window.inputs(), first, count);
    const Bundle<T> output(window.outputs(), first, count);
    Reduce(pool, boxes, input.Read(x), output.data());
    output.Write(y);
  });
}

template <typename T>
void PoolPlanesGrad(Pool pool, const Window& window, const Tensor& dy, const Tensor& x,
                    const Tensor& y, const Tensor& dx) {
  const Boxes<T> boxes(pool, window);
  ForEachBundle<T>(window, dx.shape, [&](int64_t first, int64_t count) HWY_ATTR {
    const Bundle<T> input(IsLinear(pool) ? 0 : window.inputs(), first, count);
    const Bundle<T> output(IsLinear(pool) ? 0 : window.outputs(), first, count);
    const Bundle<T> output_grad(window.outputs(), first, count);
    const Bundle<T> input_grad(window.inputs(), first, count);
    Spread(pool, boxes, output_grad.Read(dy), input.Read(x), output.Read(y), input_grad.Clear());
    input_grad.Write(dx);
  });
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void PoolPlanes(Pool pool, const Window& window, const Tensor& x, const Tensor& y) {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(PoolPlanes<T>)(pool, window, x, y);
  });
}

void PoolPlanesGrad(Pool pool, const Window& window, const Tensor& dy, const Tensor& x,
                    const Tensor& y, const Tensor& dx) {
  Dispatch<kReals>(dx.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(PoolPlanesGrad<T>)(pool, window, dy, x, y, dx);
  });
}

}  // namespace plait::op
#endif
