// Walks over a pooling's windows, for images with their channels last. See `simd.h` for how to
// include it.

// This guard opens once for each target.
#if defined(PLAIT_OPERATOR_CPU_POOLING_WINDOWS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_OPERATOR_CPU_POOLING_WINDOWS_H
#undef PLAIT_OPERATOR_CPU_POOLING_WINDOWS_H
#else
#define PLAIT_OPERATOR_CPU_POOLING_WINDOWS_H
#endif

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/span.h"
#include "operator/cpu/pooling.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// The part of a window that holds data, along one axis, as offsets into an image.
struct Reach {
  int64_t length() const { return last - first; }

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
      most_items = std::max(most_items, last - first);
      tiles &= reaches[i].first == (i == 0 ? 0 : reaches[i - 1].last);
    }
    tiles &= !reaches.empty() && reaches.back().last == axis.input * step;
  }

  int64_t step;
  int64_t most_items = 0;
  /// Whether each item lies in exactly one window.
  bool tiles = true;
  std::vector<Reach> reaches;
};

/// One window, over a few vectors of channels, whose work the processor can overlap.
template <typename T, int kCount>
struct Box {
  static constexpr int kVectors = kCount;

  /// Where its items lie from `corner`, in row-major order.
  Span<const int64_t> offsets;
  int64_t corner;
  int64_t output;
  /// The divisor of a mean.
  T count;
  /// Where the last vector starts, from the first, and the channels in it.
  int64_t last;
  int64_t lanes;

  HWY_INLINE int64_t Start(int j) const { return j == kVectors - 1 ? last : j * Vec<T>::kLanes; }
  HWY_INLINE int64_t Lanes(int j) const { return j == kVectors - 1 ? lanes : Vec<T>::kLanes; }
  HWY_INLINE Vec<T> Load(const T* pixel, int j) const {
    return Vec<T>::Load(pixel + Start(j), Lanes(j));
  }
  HWY_INLINE void Store(Vec<T> items, T* pixel, int j) const {
    items.Store(pixel + Start(j), Lanes(j));
  }

  /// Calls `body(j)` for each vector.
  template <typename Body>
  HWY_INLINE void ForEachVector(Body body) const {
    PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) body(j);
  }
  /// Calls `body(offset of the pixel, j)` for each vector of each item.
  template <typename Body>
  HWY_INLINE void ForEach(Body body) const {
    for (const int64_t offset : offsets) {
      PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) body(corner + offset, j);
    }
  }
};

/// The windows over one image whose pixels, and whose results, are `pixel` items apart.
struct Windows {
  Windows(Pool pool, const Window& w, int64_t pixel)
      : x(pool, w.width, pixel),
        y(pool, w.height, x.step * w.width.input),
        z(pool, w.depth, y.step * w.height.input),
        lines(w.depth.output * w.height.output) {}

  bool tiles() const { return x.tiles && y.tiles && z.tiles; }
  /// An offset beyond every item that this line of results reads.
  int64_t End(int64_t line) const {
    const auto height = static_cast<int64_t>(y.reaches.size());
    return z.reaches[line / height].last - z.step + y.reaches[line % height].last;
  }

  /// Lists the offsets of a window's items from its corner, and gives their number.
  int64_t List(Reach depth, Reach height, Reach width, int64_t* offsets) const {
    int64_t count = 0;
    for (int64_t i = 0; i < depth.length(); i += z.step) {
      for (int64_t j = i; j < i + height.length(); j += y.step) {
        for (int64_t k = j; k < j + width.length(); k += x.step) offsets[count++] = k;
      }
    }
    return count;
  }

  AxisReaches x, y, z;
  int64_t lines;
};

template <int kValue>
using Count = std::integral_constant<int, kValue>;

/// The windows of some lines of results, over the first `channels` items of each pixel.
template <typename T>
struct Boxes {
  const Windows& windows;
  int64_t channels;
  int64_t first_line = 0;
  int64_t lines = windows.lines;

  /// Calls `body(box)` for each. If `kMayRepeat`, a last vector that would
  /// not be full steps back, and takes some channels again.
  template <bool kMayRepeat, typename Body>
  [[gnu::flatten, gnu::noinline]] void ForEach(const Body& given) const {
    // No store can reach this copy, so it stays in registers.
    const Body body = given;
    constexpr int64_t kLanes = Vec<T>::kLanes;
    constexpr int kWide = 3;
    constexpr int64_t kLeastWide = kMayRepeat ? (kWide - 1) * kLanes + 1 : kWide * kLanes;
    const auto height = static_cast<int64_t>(windows.y.reaches.size());
    const auto width = static_cast<int64_t>(windows.x.reaches.size());
    const ThreadScratch<int64_t> memory(windows.z.most_items * windows.y.most_items *
                                        windows.x.most_items);
    const int64_t pixel = windows.x.step, span = channels;
    int64_t output = first_line * width * pixel;
    for (int64_t line = first_line; line < first_line + lines; ++line) {
      const Reach z = windows.z.reaches[line / height];
      const Reach y = windows.y.reaches[line % height];
      Span<const int64_t> offsets;
      int64_t listed = -1;
      for (const Reach x : windows.x.reaches) {
        if (std::exchange(listed, x.length()) != x.length()) {
          offsets = Span<const int64_t>(memory.data(), windows.List(z, y, x, memory.data()));
        }
        const T count = T(z.count) * T(y.count) * T(x.count);
        const int64_t corner = z.first + y.first + x.first;
        const auto visit = [&](auto vectors, int64_t c, int64_t last, int64_t lanes) HWY_ATTR {
          body(Box<T, vectors>{offsets, corner + c, output + c, count, last, lanes});
        };
        int64_t c = 0;
        for (; c + kLeastWide <= span; c += kWide * kLanes) {
          visit(Count<kWide>(), c, std::min((kWide - 1) * kLanes, span - c - kLanes), kLanes);
        }
        for (; c + kLanes <= span; c += kLanes) visit(Count<1>(), c, 0, kLanes);
        if (c < span && kMayRepeat && span >= kLanes) {
          visit(Count<1>(), span - kLanes, 0, kLanes);
        } else if (c < span) {
          visit(Count<1>(), c, 0, span - c);
        }
        output += pixel;
      }
    }
  }
};

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
