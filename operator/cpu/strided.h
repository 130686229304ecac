#pragma once

// Operators that only rearrange elements describe where they are, and `Copy` moves them.

#include "operator/tensor.h"

namespace plait::op {

/// A view of a tensor's elements in another arrangement.
struct Strided {
  Strided(const Tensor& tensor);

  /// `count` positions along one axis, starting at `first`.
  Strided Slice(int axis, int64_t first, int64_t count) const;
  /// Axis i of the result is axis `axes[i]` of this view.
  Strided Permute(const Ints& axes) const;
  /// Repeats elements to fill `target`, by NumPy's rules.
  Strided Broadcast(const Shape& target) const;

  std::byte* base;
  /// The bytes in one element.
  int64_t width;
  Shape shape;
  /// In elements.
  Ints strides;
};

/// Copies between views of one shape and width that do not overlap. Threaded.
void Copy(const Strided& from, const Strided& to);

}  // namespace plait::op
