#include "operator/broadcast.h"

#include <algorithm>

namespace plait::op {
namespace {

int64_t ExtentFromEnd(const Shape& shape, int back) {
  return back < shape.rank() ? shape[shape.rank() - 1 - back] : 1;
}

}  // namespace

Shape BroadcastShape(const Shape& a, const Shape& b) {
  if (a == b) return a;
  Shape result;
  for (int back = std::max(a.rank(), b.rank()) - 1; back >= 0; --back) {
    const int64_t m = ExtentFromEnd(a, back);
    const int64_t n = ExtentFromEnd(b, back);
    if (m == Shape::kUnknown || n == Shape::kUnknown) {
      const int64_t other = std::max(m, n);
      result.push_back(other == 1 ? Shape::kUnknown : other);
      continue;
    }
    PLAIT_CHECK(m == n || m == 1 || n == 1, "the shapes do not broadcast: on axis ", -1 - back,
                " the extents must match or one must be 1, got ", m, " and ", n);
    result.push_back(m == 1 ? n : m);
  }
  return result;
}

BroadcastWalk::BroadcastWalk(const Shape& a, const Shape& b, const Shape& result) {
  int64_t a_size = 1;
  int64_t b_size = 1;
  for (int back = 0; back < result.rank(); ++back) {
    const int64_t extent = ExtentFromEnd(result, back);
    if (extent == 1) continue;
    const int64_t a_stride = ExtentFromEnd(a, back) == 1 ? 0 : a_size;
    const int64_t b_stride = ExtentFromEnd(b, back) == 1 ? 0 : b_size;
    if (!extents.empty() && a_stride == a_strides.back() * extents.back() &&
        b_stride == b_strides.back() * extents.back()) {
      extents.back() *= extent;
    } else {
      extents.push_back(extent);
      a_strides.push_back(a_stride);
      b_strides.push_back(b_stride);
    }
    a_size *= ExtentFromEnd(a, back);
    b_size *= ExtentFromEnd(b, back);
  }
  if (extents.empty()) extents = a_strides = b_strides = {1};
}

}  // namespace plait::op
