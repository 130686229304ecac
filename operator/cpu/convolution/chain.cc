#include "operator/cpu/convolution/chain.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "base/thread_pool.h"
#include "operator/cpu/cuts.h"
#include "operator/cpu/thread_scratch.h"

namespace plait::op {
namespace {

// The bands of all links together. With the weights, this fits a second-level cache.
constexpr int64_t kBandBytes = 256 << 10;
// Taller bands start and slide less often. But a free thread would help with them, and draw them
// from this one's cache, so they are for batches that keep all threads busy.
constexpr int64_t kTallBandBytes = 1 << 20;
// Fewer make poor products, and read the weights too often.
constexpr int64_t kLeastBandPixels = 48;
// Neighbouring parts of an image both compute the lines that they share.
constexpr int64_t kLeastPartLines = 7;

/// Lines [first, last) of an image.
struct Lines {
  int64_t first = 0;
  int64_t last = 0;

  int64_t size() const { return last - first; }
};

int64_t InputLine(const ConvolutionShape& s) { return s.window.width.input * s.input_pixel(); }
int64_t OutputLine(const ConvolutionShape& s) { return s.window.width.output * s.output_pixel(); }

/// The input lines that some output lines read.
Lines Sources(const WindowAxis& axis, Lines outputs) {
  if (outputs.size() == 0) return {};
  const auto inside = [&](int64_t line) {
    return std::clamp<int64_t>(line - axis.pad, 0, axis.input);
  };
  return {inside(outputs.first * axis.stride),
          inside((outputs.last - 1) * axis.stride + axis.span())};
}

template <typename T>
class Chain {
 public:
  Chain(const KernelCall& call, Span<const ChainLink> links, int64_t bytes)
      : call_(call), links_(links) {
    const Window& last = links[links.size() - 1].shape.window;
    band_ = std::min(last.height.output, CeilDiv(kLeastBandPixels, last.width.output));
    while (band_ < last.height.output && BufferSize(band_ + 1) * int64_t{sizeof(T)} <= bytes) {
      ++band_;
    }
  }

  /// Computes some lines of one image's result.
  void Run(int64_t image, Lines lines, const T* x, T* y) const {
    const ThreadScratch<T> memory(BufferSize(band_));
    const size_t count = links_.size();
    // What each link reads, and then what the last one writes.
    SmallVector<Held, 4> held(count + 1);
    const ConvolutionShape& head = links_[0].shape;
    const ConvolutionShape& tail = links_[count - 1].shape;
    held[0] = {const_cast<T*>(x) + image * head.window.inputs() * head.input_pixel()};
    held[count] = {y + image * tail.window.outputs() * tail.output_pixel()};
    T* free = memory.data();
    ForEachBuffer(band_, [&](size_t link, int64_t size) {
      held[link].data = std::exchange(free, free + size);
    });

    const Cuts bands{lines.size(), CeilDiv(lines.size(), band_)};
    SmallVector<Lines, 4> needed(count + 1);
    for (int64_t band = 0; band < bands.count; ++band) {
      needed[count] = {lines.first + bands.first(band), lines.first + bands.first(band + 1)};
      for (size_t i = count; i-- > 0;)
        needed[i] = Sources(links_[i].shape.window.height, needed[i + 1]);
      for (size_t i = 0; i < count; ++i) {
        const Lines missing = i + 1 < count
                                  ? held[i + 1].SlideTo(needed[i + 1], OutputLine(links_[i].shape))
                                  : needed[count];
        if (missing.size() > 0) Compute(links_[i], image, held[i], missing, held[i + 1]);
      }
    }
  }

 private:
  /// Some lines of an image. One that is whole starts at line 0, and never slides.
  struct Held {
    T* data = nullptr;
    Lines lines{};

    /// Keeps what it has of `wanted`, which is no further up, and returns the lines that it lacks.
    Lines SlideTo(Lines wanted, int64_t line) {
      const int64_t kept = std::clamp<int64_t>(lines.last - wanted.first, 0, wanted.size());
      if (kept > 0)
        std::memmove(data, data + (wanted.first - lines.first) * line, kept * line * sizeof(T));
      lines = wanted;
      return {wanted.first + kept, wanted.last};
    }
  };

  /// Calls `visit(link, items)` for the input of each link but the first, for bands of this height.
  template <typename Visit>
  void ForEachBuffer(int64_t band, Visit visit) const {
    for (size_t link = links_.size(); --link > 0;) {
      const WindowAxis& axis = links_[link].shape.window.height;
      band = std::min(axis.input, (band - 1) * axis.stride + axis.span());
      visit(link, RoundUp(band * InputLine(links_[link].shape), 16));
    }
  }

  int64_t BufferSize(int64_t band) const {
    int64_t total = 0;
    ForEachBuffer(band, [&](size_t, int64_t size) { total += size; });
    return total;
  }

  // The lines are a small image of their own, whose padding is what lies above the true one.
  void Compute(const ChainLink& link, int64_t image, const Held& from, Lines lines,
               const Held& to) const {
    ConvolutionShape part = link.shape;
    WindowAxis& height = part.window.height;
    const int64_t first_pixel = (image * height.output + lines.first) * part.window.width.output;
    const Lines sources = Sources(height, lines);
    part.batch = 1;
    height.pad += sources.first - lines.first * height.stride;
    height.input = sources.size();
    height.output = lines.size();
    PassOnPacked<T>(link.shape)
        .run(call_, part, from.data + (sources.first - from.lines.first) * InputLine(part),
             link.packed.data<T>(), link.epilogue.As<T>().From(first_pixel, 0),
             to.data + (lines.first - to.lines.first) * OutputLine(part));
  }

  const KernelCall& call_;
  const Span<const ChainLink> links_;
  /// The most lines of the result that are computed at a time.
  int64_t band_;
};

}  // namespace

// These take no scratch from the call, which several threads could not do at once.
bool CanChain(const ConvolutionShape& s) {
  const bool is_depthwise = s.groups > 1 && s.channels == 1 && s.filters == 1;
  return s.window.depth.padded() == 1 && (is_depthwise || (s.groups == 1 && s.is_pointwise()));
}

// No sum is cut, so the parts may follow the number of threads.
void RunChain(const KernelCall& call, Span<const ChainLink> links, const Tensor& x,
              const Tensor& y) {
  const ConvolutionShape& last = links[links.size() - 1].shape;
  const int64_t lines = last.window.height.output;
  const int64_t threads = ThreadPool::Shared().size();
  const bool has_many_images = last.batch >= 4 * threads;
  const int64_t even_share = has_many_images ? 1 : threads / std::gcd(threads, last.batch);
  const Cuts parts{lines, std::clamp<int64_t>(lines / kLeastPartLines, 1, even_share)};
  Dispatch<kReals>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    const Chain<T> chain(call, links, has_many_images ? kTallBandBytes : kBandBytes);
    ParallelFor(last.batch * parts.count, [&](int64_t task) {
      const int64_t part = task % parts.count;
      chain.Run(task / parts.count, {parts.first(part), parts.first(part + 1)}, x.data<T>(),
                y.data<T>());
    });
  });
}

}  // namespace plait::op
