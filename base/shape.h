#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <utility>

#include "base/dtype.h"
#include "base/small_vector.h"

namespace plait {

/// A short list of integers: extents, strides, axes or a tuple attribute.
using Ints = SmallVector<int64_t, 5>;

/// Prints as Python does: `(3, 3)`, `(3,)`.
std::ostream& operator<<(std::ostream& out, const Ints& ints);

/// The extents of an array. During inference the rank or any extent may be unknown.
class Shape {
 public:
  static constexpr int64_t kUnknown = -1;

  /// The shape of a scalar.
  Shape() = default;
  Shape(std::initializer_list<int64_t> extents) : extents_(extents) {}
  explicit Shape(Ints extents) : extents_(std::move(extents)) {}

  /// A shape of which not even the rank is known.
  static Shape Unknown() {
    Shape shape;
    shape.has_rank_ = false;
    return shape;
  }

  bool has_rank() const { return has_rank_; }
  /// Whether the rank and every extent are known.
  bool known() const {
    return has_rank_ && std::all_of(begin(), end(), [](int64_t extent) { return extent >= 0; });
  }
  int rank() const { return static_cast<int>(extents_.size()); }

  /// The number of elements.
  int64_t size() const { return Product(0, rank()); }
  /// The product of the extents of axes `first` to `last - 1`.
  int64_t Product(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= extents_[axis];
    return product;
  }

  const Ints& extents() const { return extents_; }
  int64_t& operator[](int axis) { return extents_[axis]; }
  int64_t operator[](int axis) const { return extents_[axis]; }
  const int64_t* begin() const { return extents_.begin(); }
  const int64_t* end() const { return extents_.end(); }
  void push_back(int64_t extent) { extents_.push_back(extent); }

  friend bool operator==(const Shape& a, const Shape& b) {
    return a.has_rank_ == b.has_rank_ && a.extents_ == b.extents_;
  }
  friend bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }

 private:
  Ints extents_;
  bool has_rank_ = true;
};

/// Prints what is unknown as `?`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// Adds what `other` knows to `known`. Returns false, and changes nothing, if they disagree.
bool Merge(Shape& known, const Shape& other);
bool Merge(DType& known, DType other);

/// MXNet's symbolic convention: extent 0 is unknown, and so is the rank of an empty tuple.
Shape ZeroAsUnknown(const Ints& extents);

/// Counts a negative `axis` from the end. Fails unless it is one of `rank` axes.
int NormalizeAxis(int64_t axis, int rank);

/// The bytes that an array takes. Fails on a negative extent, or if the count overflows.
int64_t CountBytes(const Shape& shape, DType dtype);

}  // namespace plait
