#include "operator/axes.h"

#include <algorithm>

namespace plait::op {

AxisSplit SplitAt(const Shape& shape, int64_t axis) {
  const int at = NormalizeAxis(axis, shape.rank());
  return {shape.Product(0, at), shape[at], shape.Product(at + 1, shape.rank())};
}

AxisSet MarkAxes(const Ints& axes, int rank) {
  AxisSet marked(rank, false);
  for (const int64_t axis : axes) {
    const int at = NormalizeAxis(axis, rank);
    PLAIT_CHECK(!marked[at], "the axes ", axes, " name axis ", at, " twice");
    marked[at] = true;
  }
  return marked;
}

Shape Collapse(Shape shape, const AxisSet& marked) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (marked[axis]) shape[axis] = 1;
  }
  return shape;
}

Shape Remove(const Shape& shape, const AxisSet& marked) {
  Shape rest;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!marked[axis]) rest.push_back(shape[axis]);
  }
  return rest.rank() == 0 ? Shape{1} : rest;
}

Shape WithExtent(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

Shape WithAxis(const Shape& shape, int64_t axis, int64_t extent) {
  if (!shape.has_rank()) return shape;
  Ints extents = shape.extents();
  extents.push_back(extent);
  const int at = NormalizeAxis(axis, shape.rank() + 1);
  std::rotate(extents.begin() + at, extents.end() - 1, extents.end());
  return Shape(extents);
}

Shape WithoutAxis(const Shape& shape, int64_t axis) {
  if (!shape.has_rank()) return shape;
  const int at = NormalizeAxis(axis, shape.rank());
  Ints extents(shape.begin(), shape.begin() + at);
  extents.append(shape.begin() + at + 1, shape.end());
  return Shape(extents);
}

Shape Extents(const Shape& shape, int first, int last) {
  return Shape(Ints(shape.begin() + first, shape.begin() + last));
}

int64_t CountElements(const Shape& shape) {
  return shape.known() ? CountBytes(shape, DType::kUint8) : Shape::kUnknown;
}

}  // namespace plait::op
