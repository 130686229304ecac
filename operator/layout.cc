#include "operator/layout.h"

#include <utility>

#include "base/error.h"

namespace plait::op {

std::string LayoutName(int rank, bool channels_last) {
  const std::string spatial = std::string("DHW").substr(3 - rank);
  return channels_last ? "N" + spatial + "C" : "NC" + spatial;
}

void CheckLayout(const std::optional<std::string>& layout, int rank) {
  PLAIT_CHECK(!layout || *layout == LayoutName(rank, IsChannelsLast(layout)), "layout must be ",
              LayoutName(rank, false), ", ", LayoutName(rank, true), " or None, got ", *layout);
}

Shape ChannelsFirstShape(Shape shape) {
  for (int axis = shape.rank() - 1; axis > 1; --axis) std::swap(shape[axis], shape[axis - 1]);
  return shape;
}

Shape ChannelsLastShape(Shape shape) {
  for (int axis = 2; axis < shape.rank(); ++axis) std::swap(shape[axis], shape[axis - 1]);
  return shape;
}

Shape AxisNumbers(int rank) {
  Shape axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

bool LayoutsCoincide(const Shape& shape) {
  return shape.rank() < 3 || shape[1] == 1 || shape.Product(2, shape.rank()) == 1;
}

Attrs MoveAxisAttr(const char* key, int64_t axis, int rank) {
  return {{key, FormatAttr(ChannelsFirstShape(AxisNumbers(rank))[NormalizeAxis(axis, rank)])}};
}

Attrs MoveAxesAttr(const char* key, Ints axes, int rank) {
  const Shape moved = ChannelsFirstShape(AxisNumbers(rank));
  for (int64_t& axis : axes) axis = moved[NormalizeAxis(axis, rank)];
  return {{key, FormatAttr(axes)}};
}

}  // namespace plait::op
