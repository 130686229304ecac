#pragma once

// Sums and affine maps by channel, over floats or doubles of shape (outer, channels, inner).

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "base/shape.h"

namespace plait::op {

/// Some consecutive channels of such an array.
struct Channels {
  int64_t outer;
  int64_t total;
  int64_t inner;
  int64_t first;
  int64_t count;

  /// The items in one channel.
  int64_t size() const { return outer * inner; }
};

/// Calls `body` on blocks that cover the channels along `axis`, on all free threads. Where it can
/// be, a block is small enough to stay in cache from one pass over it to the next.
void ForEachChannelBlock(const Shape& shape, int axis, FunctionRef<void(const Channels&)> body);

struct Moments {
  double first = 0;
  double second = 0;
};

/// For each channel of the block, the sums of w and of w (x - center) over its first `size` items.
/// The weight w is `weights`, or x - center if that is null. `centers` starts at the block.
template <typename T>
std::vector<Moments> SumChannels(const Channels& block, int64_t size, const T* x, const T* centers,
                                 const T* weights = nullptr);

/// y = (x - center) scale + shift + gain extra. Each coefficient has an item for each channel of a
/// block. Without an `extra` array, the gains are not read.
template <typename T>
struct ChannelMap {
  const T* centers;
  const T* scales;
  const T* shifts;
  const T* gains = nullptr;
  const T* extra = nullptr;
};

/// `y` may be the same memory as either input.
template <typename T>
void MapChannels(const Channels& block, const ChannelMap<T>& map, const T* x, T* y);

}  // namespace plait::op
