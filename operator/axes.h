#pragma once

#include "base/shape.h"

namespace plait::op {

/// A shape as three axes: all before one axis, that axis, and all after it.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

/// A negative `axis` counts from the end.
AxisSplit SplitAt(const Shape& shape, int64_t axis);

/// One flag for each axis of a shape.
using AxisSet = SmallVector<bool, 8>;

/// Flags the listed axes. Fails on one that is out of range or listed twice.
AxisSet MarkAxes(const Ints& axes, int rank);

/// `shape` with extent 1 on the marked axes.
Shape Collapse(Shape shape, const AxisSet& marked);

/// `shape` without the marked axes. As in MXNet, (1,) is left if that is all of them.
Shape Remove(const Shape& shape, const AxisSet& marked);

/// `shape` with another extent on one axis.
Shape WithExtent(Shape shape, int axis, int64_t extent);

/// `shape` with a new axis, or without one. `axis` is that of the longer shape, and may be
/// negative. An unknown rank stays unknown.
Shape WithAxis(const Shape& shape, int64_t axis, int64_t extent);
Shape WithoutAxis(const Shape& shape, int64_t axis);

/// Axes `first` to `last - 1` of `shape`.
Shape Extents(const Shape& shape, int first, int last);

/// The number of elements, or `Shape::kUnknown`. Fails if it overflows.
int64_t CountElements(const Shape& shape);

}  // namespace plait::op
