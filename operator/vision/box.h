#pragma once

#include "operator/scalar_math.h"

namespace plait::op::vision {

/// How four numbers describe a box.
enum BoxFormat {
  kCorners,  ///< Left, top, right and bottom.
  kCentre,   ///< The centre's x and y, width and height.
};

constexpr auto kFormatDoc =
    "A box is (left, top, right, bottom) for corner, and (x, y, width, height) for center.";

/// Finishes the declaration of an attribute that holds a `BoxFormat`.
template <typename Field>
Field& AsBoxFormat(Field& field, BoxFormat usual) {
  return field.add_enum("corner", kCorners).add_enum("center", kCentre).set_default(usual);
}

/// One box in terms of another, its anchor, as in R-CNN (Girshick et al., 2014): how far the centre
/// moves, in the anchor's widths and heights, and the logarithms of how much those grow.
template <typename T>
struct BoxCode {
  /// The same four numbers, such as an attribute holds.
  template <typename Numbers>
  PLAIT_HOST_DEVICE static BoxCode Read(const Numbers& from) {
    return {T(from[0]), T(from[1]), T(from[2]), T(from[3])};
  }
  PLAIT_HOST_DEVICE void Write(T* to) const { to[0] = x, to[1] = y, to[2] = width, to[3] = height; }

  PLAIT_HOST_DEVICE BoxCode operator-(const BoxCode& b) const {
    return {x - b.x, y - b.y, width - b.width, height - b.height};
  }
  PLAIT_HOST_DEVICE BoxCode operator*(const BoxCode& b) const {
    return {x * b.x, y * b.y, width * b.width, height * b.height};
  }
  PLAIT_HOST_DEVICE BoxCode operator/(const BoxCode& b) const {
    return {x / b.x, y / b.y, width / b.width, height / b.height};
  }

  T x, y, width, height;
};

template <typename T>
struct Box {
  PLAIT_HOST_DEVICE static Box Around(T x, T y, T width, T height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  PLAIT_HOST_DEVICE static Box Read(const T* from, int format = kCorners) {
    return format == kCorners ? Box{from[0], from[1], from[2], from[3]}
                              : Around(from[0], from[1], from[2], from[3]);
  }
  PLAIT_HOST_DEVICE void Write(T* to, int format = kCorners) const {
    if (format == kCorners) {
      to[0] = left, to[1] = top, to[2] = right, to[3] = bottom;
    } else {
      to[0] = x(), to[1] = y(), to[2] = width(), to[3] = height();
    }
  }

  PLAIT_HOST_DEVICE T x() const { return (left + right) / 2; }
  PLAIT_HOST_DEVICE T y() const { return (top + bottom) / 2; }
  PLAIT_HOST_DEVICE T width() const { return right - left; }
  PLAIT_HOST_DEVICE T height() const { return bottom - top; }
  /// 0 for a box that is inside out.
  PLAIT_HOST_DEVICE T area() const { return Max(width(), T(0)) * Max(height(), T(0)); }

  /// The area of the intersection over that of the union.
  PLAIT_HOST_DEVICE T Overlap(const Box& b) const {
    const T shared =
        Box{Max(left, b.left), Max(top, b.top), Min(right, b.right), Min(bottom, b.bottom)}.area();
    const T either = area() + b.area() - shared;
    return either == 0 ? 0 : shared / either;
  }

  /// With each side moved to lie between 0 and `most_x` or `most_y`.
  PLAIT_HOST_DEVICE Box Clipped(T most_x, T most_y) const {
    const auto clip = [](T value, T most) { return Max(Min(value, most), T(0)); };
    return {clip(left, most_x), clip(top, most_y), clip(right, most_x), clip(bottom, most_y)};
  }

  // With this box as the anchor.

  PLAIT_HOST_DEVICE BoxCode<T> Encode(const Box& b) const {
    return {(b.x() - x()) / width(), (b.y() - y()) / height(), Log(b.width() / width()),
            Log(b.height() / height())};
  }
  PLAIT_HOST_DEVICE Box Decode(const BoxCode<T>& code) const {
    return Around(x() + code.x * width(), y() + code.y * height(), width() * Exp(code.width),
                  height() * Exp(code.height));
  }

  T left, top, right, bottom;
};

}  // namespace plait::op::vision
