#pragma once

// A call's random numbers form one endless sequence. These give any stretch of it, so kernels
// share the work out as they like and get the same values.

#include <algorithm>
#include <cstdint>

#include "base/function_ref.h"
#include "base/parallel.h"
#include "operator/kernel.h"
#include "operator/random/sources.h"

namespace plait::op {

/// Receives items `first` to `first + count - 1` of a sequence.
template <typename T>
using DrawSink = FunctionRef<void(int64_t first, int64_t count, const T* items)>;

// Each hands the first `count` items to `sink`, in cache-sized pieces, on all free threads. The
// pieces start at multiples of 4. `T` is float or double.

void DrawWords(RandomKey key, int64_t count, DrawSink<uint32_t> sink);

/// Uniform in [0, 1).
template <typename T>
void DrawUniform(RandomKey key, int64_t count, DrawSink<T> sink);

/// Normal, with mean 0 and variance 1.
template <typename T>
void DrawNormal(RandomKey key, int64_t count, DrawSink<T> sink);

/// The primitive of this name, on the CPU.
void DrawMask(RandomKey key, const Tensor& mask, double rate);

// The same for each source. `items` is whatever gives them by subscript.

template <typename Real, typename Sink>
void DrawFrom(Units<Real>, RandomKey key, int64_t count, const Sink& sink) {
  DrawUniform<Real>(key, count, sink);
}

template <typename Real, typename Sink>
void DrawFrom(Normals<Real>, RandomKey key, int64_t count, const Sink& sink) {
  DrawNormal<Real>(key, count, sink);
}

template <typename Sink>
void DrawFrom(WholeBlocks, RandomKey key, int64_t count, const Sink& sink) {
  struct Items {
    const uint32_t* operator[](int64_t i) const { return words + 4 * i; }
    const uint32_t* words;
  };
  DrawWords(key, 4 * count, [&](int64_t first, int64_t size, const uint32_t* words) {
    sink(first / 4, size / 4, Items{words});
  });
}

template <typename Sink>
void DrawFrom(Streams, RandomKey key, int64_t count, const Sink& sink) {
  struct Items {
    RandomStream operator[](int64_t i) const { return {key, first + i}; }
    RandomKey key;
    int64_t first;
  };
  ParallelFor(count, GrainFor(64), [&](int64_t first, int64_t last) {
    sink(first, last - first, Items{key, first});
  });
}

/// The CPU's side of `operator/random/sample.h`.
template <typename T, typename SamplerFor>
void Sample(const KernelCall& k, T* y, LoopBounds bounds, const SamplerFor& sampler_for) {
  using Source = typename decltype(sampler_for(0))::Source;
  const auto sink = [&](int64_t first, int64_t count, auto items) {
    T* const piece = y + first;
    for (int64_t row = first / bounds.columns, i = 0; i < count; ++row) {
      const auto sample = sampler_for(row);
      const int64_t end = std::min(count, (row + 1) * bounds.columns - first);
      for (; i < end; ++i) piece[i] = sample(items[i]);
    }
  };
  DrawFrom(Source{}, k.random, bounds.rows * bounds.columns, sink);
}

}  // namespace plait::op
