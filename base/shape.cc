#include "base/shape.h"

#include <ostream>
#include <string>
#include <vector>

namespace plait {
namespace {

std::ostream& PrintTuple(std::ostream& out, const std::vector<std::string>& items) {
  return out << '(' << StrJoin(items) << (items.size() == 1 ? ",)" : ")");
}

}  // namespace

// The text is read back as an attribute, and a stream would group digits by the program's locale.
std::ostream& operator<<(std::ostream& out, const Ints& ints) {
  std::vector<std::string> items;
  for (const int64_t item : ints) items.push_back(std::to_string(item));
  return PrintTuple(out, items);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  if (!shape.has_rank()) return out << '?';
  std::vector<std::string> extents;
  for (const int64_t extent : shape) {
    extents.push_back(extent == Shape::kUnknown ? "?" : std::to_string(extent));
  }
  return PrintTuple(out, extents);
}

bool Merge(Shape& known, const Shape& other) {
  if (!other.has_rank()) return true;
  if (!known.has_rank()) {
    known = other;
    return true;
  }
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || a == Shape::kUnknown || b == Shape::kUnknown;
  };
  if (!std::equal(known.begin(), known.end(), other.begin(), other.end(), agree)) return false;
  for (int axis = 0; axis < known.rank(); ++axis) {
    if (known[axis] == Shape::kUnknown) known[axis] = other[axis];
  }
  return true;
}

bool Merge(DType& known, DType other) {
  if (known == DType::kUnknown) known = other;
  return other == DType::kUnknown || known == other;
}

Shape ZeroAsUnknown(const Ints& extents) {
  if (extents.empty()) return Shape::Unknown();
  Shape shape;
  for (const int64_t extent : extents) {
    PLAIT_CHECK(extent >= Shape::kUnknown, "the shape ", extents, " has a negative extent");
    shape.push_back(extent == 0 ? Shape::kUnknown : extent);
  }
  return shape;
}

int NormalizeAxis(int64_t axis, int rank) {
  PLAIT_CHECK(axis >= -rank && axis < rank, "axis ", axis, " is out of range for ", rank,
              rank == 1 ? " axis" : " axes");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t CountBytes(const Shape& shape, DType dtype) {
  // Zeros are left out of the product, so that no partial product of an empty array overflows.
  int64_t bytes = SizeOf(dtype);
  bool empty = false;
  for (const int64_t extent : shape) {
    PLAIT_CHECK(extent >= 0, "the shape ", shape.extents(), " has a negative extent");
    empty |= extent == 0;
    PLAIT_CHECK(extent == 0 || !__builtin_mul_overflow(bytes, extent, &bytes), "the shape ", shape,
                " has too many elements");
  }
  return empty ? 0 : bytes;
}

}  // namespace plait
