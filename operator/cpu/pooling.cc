// Vectors run along the channels, so one loop fills every lane for any window, however small or
// strided. With the channels first, planes are transposed to that form a vector's worth at a time.

#include "operator/cpu/pooling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

#define HWY_TARGET_INCLUDE "operator/cpu/pooling.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/pooling_windows.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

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
void ForEachBundle(const PoolShape& s, Body body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const int64_t grain = GrainFor(std::max(s.window.inputs(), s.window.outputs()) * kLanes) * kLanes;
  ParallelFor(s.batch * s.channels, grain, [&](int64_t first, int64_t last) HWY_ATTR {
    for (; first < last; first += kLanes) body(first, std::min(kLanes, last - first));
  });
}

template <typename T>
void Reduce(Pool pool, const Boxes<T>& boxes, const T* x, T* y) {
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  const auto fold = [&](T start, auto step, auto finish) HWY_ATTR {
    boxes.template ForEach<true>([=](const auto& box) HWY_ATTR {
      V totals[std::decay_t<decltype(box)>::kVectors];
      box.ForEachVector([&](int j) HWY_ATTR { totals[j] = start; });
      box.ForEach([&](int64_t i, int j)
                      HWY_ATTR { totals[j] = step(totals[j], box.Load(x + i, j)); });
      box.ForEachVector([&](int j)
                            HWY_ATTR { box.Store(finish(totals[j], box), y + box.output, j); });
    });
  };
  switch (pool) {
    case Pool::kMax:
      return fold(
          -Limits::infinity(), [](V most, V v) HWY_ATTR { return Max(v, most); },
          [](V most, const auto& box)
              HWY_ATTR { return box.offsets.empty() ? Limits::lowest() : most; });
    case Pool::kSum:
    case Pool::kPaddedMean:
    case Pool::kMean:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return sum + v; },
          [pool](V sum, const auto& box)
              HWY_ATTR { return pool == Pool::kSum ? sum : sum / V(box.count); });
    case Pool::kNorm2:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return MulAdd(v, v, sum); },
          [](V sum, const auto&) HWY_ATTR { return Sqrt(sum); });
    case Pool::kNorm3:
      return fold(
          0, [](V sum, V v) HWY_ATTR { return MulAdd(v * v, v, sum); },
          [](V sum, const auto&)
              HWY_ATTR { return PerLane<T>([](T v, T) { return std::cbrt(v); }, sum, sum); });
  }
}

/// Adds to `dx` or, where the windows tile the image, overwrites it.
template <bool kTiles, typename T>
void Spread(Pool pool, const Boxes<T>& boxes, const T* dy, const T* x, const T* y, T* dx) {
  using V = Vec<T>;
  // `share(box, offset of the pixel, j, grad)` gives an item its part of `grad`, which it may
  // change.
  const auto spread = [&](auto start, auto share) HWY_ATTR {
    boxes.template ForEach<kTiles>([=](const auto& box) HWY_ATTR {
      V grads[std::decay_t<decltype(box)>::kVectors];
      box.ForEachVector([&](int j)
                            HWY_ATTR { grads[j] = start(box.Load(dy + box.output, j), box); });
      box.ForEach([&](int64_t i, int j) HWY_ATTR {
        const V part = share(box, i, j, grads[j]);
        box.Store(kTiles ? part : box.Load(dx + i, j) + part, dx + i, j);
      });
    });
  };
  const auto whole = [](V grad, const auto&) HWY_ATTR { return grad; };
  if (IsLinear(pool)) {
    spread([pool](V grad, const auto& box)
               HWY_ATTR { return pool == Pool::kSum ? grad : grad / V(box.count); },
           [](const auto&, int64_t, int, V grad) HWY_ATTR { return grad; });
  } else if (pool == Pool::kMax) {
    // The first item that equals the maximum takes the gradient, and leaves none for the rest.
    spread(whole, [=](const auto& box, int64_t i, int j, V& left) HWY_ATTR {
      const V item = box.Load(x + i, j);
      const auto wins = hn::Or(item == box.Load(y + box.output, j), item != item);
      const V part = hn::IfThenElseZero(wins, left.raw);
      left = hn::IfThenZeroElse(wins, left.raw);
      return part;
    });
  } else {
    spread(whole, [=](const auto& box, int64_t i, int j, V grad) HWY_ATTR {
      const V norm = box.Load(y + box.output, j);
      const V ratio = Select(norm == T(0), V(0), box.Load(x + i, j) / norm);
      return grad * (pool == Pool::kNorm2 ? ratio : ratio * ratio);
    });
  }
}

/// A vector of the items that are `stride` apart, which is 1 or 2.
template <typename T>
HWY_INLINE Vec<T> LoadEvery([[maybe_unused]] int64_t stride, const T* x) {
  using V = Vec<T>;
#if HWY_TARGET != HWY_SCALAR
  if (stride == 2)
    return hn::ConcatEven(typename V::Tag(), V::Load(x + V::kLanes).raw, V::Load(x).raw);
#endif
  return V::Load(x);
}

/// Whether lines are long enough for vectors to run along them, and every window holds data.
template <typename T>
bool SuitsLines(const Window& w) {
  const auto has_data = [](const WindowAxis& axis) {
    return axis.pad < axis.kernel && (axis.output - 1) * axis.stride - axis.pad < axis.input;
  };
  return w.depth.input == 1 && w.depth.kernel == 1 && w.depth.pad == 0 && w.depth.output == 1 &&
         w.width.stride <= 2 && w.width.output >= Vec<T>::kLanes &&
         w.width.kernel <= w.width.input && w.height.input > 0 && has_data(w.width) &&
         has_data(w.height);
}

/// Max pooling with no transposes: down the columns of each line of windows, and then along it.
template <typename T>
void MaxAlongLines(const PoolShape& s, const T* x, T* y) {
  using V = Vec<T>;
  constexpr T kPadding = -std::numeric_limits<T>::infinity();
  const WindowAxis& across = s.window.width;
  const AxisReaches down(Pool::kMax, s.window.height, across.input);
  const auto lines = static_cast<int64_t>(down.reaches.size());
  const int64_t padded =
      std::max(across.pad + across.input, across.output * across.stride + across.kernel) +
      2 * V::kLanes;
  ParallelFor(
      s.batch * s.channels, GrainFor(s.window.inputs()), [&](int64_t first, int64_t last) HWY_ATTR {
        const WindowAxis w = across;  // No store can reach this copy, so it stays in registers.
        const ThreadScratch<T> columns(lines * padded);
        std::fill_n(columns.data(), lines * padded, kPadding);
        for (int64_t plane = first; plane < last; ++plane) {
          const T* image = x + plane * s.window.inputs();
          for (int64_t line = 0; line < lines; ++line) {
            const Reach rows = down.reaches[line];
            T* to = &columns[line * padded + w.pad];
            ForEachVector<T>(w.input, [&](int64_t i, int64_t lanes) HWY_ATTR {
              V most = V::Load(image + rows.first + i, lanes);
              for (int64_t row = rows.first + w.input; row < rows.last; row += w.input) {
                most = Max(V::Load(image + row + i, lanes), most);
              }
              most.Store(to + i, lanes);
            });
          }
          for (int64_t line = 0; line < lines; ++line) {
            const T* from = &columns[line * padded];
            T* to = y + (plane * lines + line) * w.output;
            ForEachVector<T>(w.output, [&](int64_t i, int64_t lanes) HWY_ATTR {
              V most = LoadEvery(w.stride, from + i * w.stride);
              for (int64_t j = 1; j < w.kernel; ++j) {
                most = Max(LoadEvery(w.stride, from + i * w.stride + j), most);
              }
              most.Store(to + i, lanes);
            });
          }
        }
      });
}

template <typename T>
void PoolPlanes(Pool pool, const PoolShape& s, const Tensor& x, const Tensor& y) {
  if (pool == Pool::kMax && SuitsLines<T>(s.window))
    return MaxAlongLines(s, x.data<T>(), y.data<T>());
  const Windows windows(pool, s.window, Vec<T>::kLanes);
  ForEachBundle<T>(s, [&](int64_t first, int64_t count) HWY_ATTR {
    const Bundle<T> input(s.window.inputs(), first, count);
    const Bundle<T> output(s.window.outputs(), first, count);
    Reduce<T>(pool, {windows, Vec<T>::kLanes}, input.Read(x), output.data());
    output.Write(y);
  });
}

template <typename T>
void PoolPlanesGrad(Pool pool, const PoolShape& s, const Tensor& dy, const Tensor& x,
                    const Tensor& y, const Tensor& dx) {
  const Windows windows(pool, s.window, Vec<T>::kLanes);
  ForEachBundle<T>(s, [&](int64_t first, int64_t count) HWY_ATTR {
    const Bundle<T> input(IsLinear(pool) ? 0 : s.window.inputs(), first, count);
    const Bundle<T> output(IsLinear(pool) ? 0 : s.window.outputs(), first, count);
    const Bundle<T> output_grad(s.window.outputs(), first, count);
    const Bundle<T> input_grad(s.window.inputs(), first, count);
    Spread<false, T>(pool, {windows, Vec<T>::kLanes}, output_grad.Read(dy), input.Read(x),
                     output.Read(y), input_grad.Clear());
    input_grad.Write(dx);
  });
}

/// Threads take channels in blocks of this many.
constexpr int64_t kChannelBlock = 64;

/// Calls `body(boxes, offset of their input, offset of their output)` on all free threads. A thread
/// takes some lines of results or, unless `by_lines`, whole images of some channels.
template <typename T, typename Body>
void ShareOut(const Windows& windows, const PoolShape& s, bool by_lines, Body body) {
  const int64_t inputs = s.window.inputs() * s.channels, outputs = s.window.outputs() * s.channels;
  const int64_t parts = by_lines ? windows.lines : CeilDiv(s.channels, kChannelBlock);
  const auto run = [&](int64_t image, int64_t first, int64_t count, int64_t) HWY_ATTR {
    const int64_t channel = by_lines ? 0 : first * kChannelBlock;
    const Boxes<T> boxes =
        by_lines ? Boxes<T>{windows, s.channels, first, count}
                 : Boxes<T>{windows, std::min(count * kChannelBlock, s.channels - channel)};
    body(boxes, image * inputs + channel, image * outputs + channel);
  };
  ParallelFor(s.batch * parts, GrainFor(std::max(inputs, outputs) / parts),
              [&](int64_t first, int64_t last) HWY_ATTR { ForEachRun(first, last, parts, run); });
}

template <typename T>
void PoolPixels(Pool pool, const PoolShape& s, const Tensor& x, const Tensor& y) {
  const Windows windows(pool, s.window, s.channels);
  ShareOut<T>(windows, s, /*by_lines=*/windows.lines > 1,
              [&](const Boxes<T>& boxes, int64_t input, int64_t output)
                  HWY_ATTR { Reduce<T>(pool, boxes, x.data<T>() + input, y.data<T>() + output); });
}

template <typename T>
void PoolPixelsGrad(Pool pool, const PoolShape& s, const Tensor& dy, const Tensor& x,
                    const Tensor& y, const Tensor& dx) {
  const Windows windows(pool, s.window, s.channels);
  const auto spread = [&](const Boxes<T>& boxes, int64_t input, int64_t output) HWY_ATTR {
    const T* grad = dy.data<T>() + output;
    const T* data = IsLinear(pool) ? nullptr : x.data<T>() + input;
    const T* pooled = IsLinear(pool) ? nullptr : y.data<T>() + output;
    T* sums = dx.data<T>() + input;
    if (windows.tiles()) return Spread<true>(pool, boxes, grad, data, pooled, sums);

    // Pixels are cleared just before their first window, so that they reach memory once.
    int64_t cleared = 0;
    const auto clear_to = [&](int64_t end) HWY_ATTR {
      for (; cleared < end; cleared += s.channels) {
        ForEachVector<T>(boxes.channels, [row = sums + cleared](int64_t i, int64_t lanes)
                                             HWY_ATTR { Vec<T>(0).Store(row + i, lanes); });
      }
    };
    for (int64_t line = 0; line < windows.lines; ++line) {
      clear_to(windows.End(line));
      Spread<false, T>(pool, {windows, boxes.channels, line, 1}, grad, data, pooled, sums);
    }
    clear_to(s.window.inputs() * s.channels);
  };
  // Threads may not share windows that overlap.
  ShareOut<T>(windows, s, /*by_lines=*/windows.tiles() && windows.lines > 1, spread);
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void PoolImages(Pool pool, const PoolShape& shape, const Tensor& x, const Tensor& y) {
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    const auto kernel = shape.channels_last ? PLAIT_SIMD(PoolPixels<T>) : PLAIT_SIMD(PoolPlanes<T>);
    kernel(pool, shape, x, y);
  });
}

void PoolImagesGrad(Pool pool, const PoolShape& shape, const Tensor& dy, const Tensor& x,
                    const Tensor& y, const Tensor& dx) {
  Dispatch<kReals>(dx.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    const auto kernel =
        shape.channels_last ? PLAIT_SIMD(PoolPixelsGrad<T>) : PLAIT_SIMD(PoolPlanesGrad<T>);
    kernel(pool, shape, dy, x, y, dx);
  });
}

}  // namespace plait::op
#endif
