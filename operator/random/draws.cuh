#pragma once

// The GPU's side of `operator/random/sample.h`: one group of a source's items for each thread.

#include "operator/cuda/walk.cuh"
#include "operator/random/sources.h"

namespace plait::op {

template <typename T, typename SamplerFor>
void Sample(const KernelCall& k, T* y, LoopBounds bounds, const SamplerFor& sampler_for) {
  using Source = typename decltype(sampler_for(0))::Source;
  constexpr int kItems = Source::kItems;
  const int64_t count = bounds.rows * bounds.columns;
  const cuda::Divisor columns(bounds.columns);
  const bool has_rows = bounds.rows > 1;
  const bool aligned = cuda::Aligned<kItems>(y);
  const CallKey key(k);
  cuda::ForEach(*k.stream, CeilDiv(count, kItems), [=] __device__(int64_t group) {
    const auto state = Source::Start(*key, group);
    const int64_t first = group * kItems;
    cuda::Pack<T, kItems> values;
    PLAIT_UNROLL_LOOP for (int i = 0; i < kItems; ++i) {
      const int64_t row = has_rows && first + i < count ? columns.Divide(first + i).quotient : 0;
      values[i] = sampler_for(row)(Source::Item(state, i));
    }

    if (aligned && first + kItems <= count) return cuda::StorePack(y + first, values, true);
    PLAIT_UNROLL_LOOP for (int i = 0; i < kItems; ++i) {
      if (first + i < count) y[first + i] = values[i];
    }
  });
}

}  // namespace plait::op
