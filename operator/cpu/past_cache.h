#pragma once

// Storing straight to memory spares reading each line before it is written. That suits an array
// that the cache could not keep anyway, unless the kernel has just read those very lines.

#include <algorithm>
#include <cstdint>

#include "base/span.h"
#include "operator/tensor.h"

namespace plait::op {

constexpr int64_t kPastCacheBytes = int64_t{16} << 20;

inline bool GoesPastCache(const Tensor& y, Span<const Tensor> inputs) {
  const auto is_output = [&](const Tensor& x) { return x.address == y.address; };
  return y.nbytes() >= kPastCacheBytes && std::none_of(inputs.begin(), inputs.end(), is_output);
}

/// As `memcpy`, at any alignment.
void CopyPastCache(const void* from, void* to, int64_t bytes);

/// Other threads may not see such stores until the thread that made them has called this.
void FinishStoresPastCache();

}  // namespace plait::op
