#pragma once

#include <algorithm>

#include "operator/primitives.h"

namespace plait::op {

/// The places (i, i + `offset`) of two axes. They make the last axis, after all the others.
struct Diagonal {
  Shape ShapeIn(const Shape& x) const {
    const int down = NormalizeAxis(row_axis, x.rank());
    const int across = NormalizeAxis(column_axis, x.rank());
    PLAIT_CHECK(down != across, "axis1 and axis2 must differ, but both are axis ", down);
    const int64_t length =
        offset < 0 ? std::min(x[down] + offset, x[across]) : std::min(x[down], x[across] - offset);
    Shape shape = Others(x);
    shape.push_back(std::max<int64_t>(length, 0));
    return shape;
  }

  Strided In(const Tensor& x) const {
    Strided view(x);
    const int64_t down = view.strides[NormalizeAxis(row_axis, x.shape.rank())];
    const int64_t across = view.strides[NormalizeAxis(column_axis, x.shape.rank())];
    view.shape = ShapeIn(x.shape);
    view.strides = Others(Shape(view.strides)).extents();
    view.strides.push_back(down + across);
    if (view.shape.size() > 0) view.base += offset * (offset < 0 ? -down : across) * view.width;
    return view;
  }

  /// Fills `matrices` with zeros, and puts `values` on the diagonal.
  void Write(const KernelCall& k, const Tensor& values, const Tensor& matrices) const {
    const Strided places = In(matrices);
    Fill(k, matrices, 0);
    Copy(k, Strided(values).Broadcast(places.shape), places);
  }

  Shape Others(const Shape& x) const {
    const auto [first, last] =
        std::minmax({NormalizeAxis(row_axis, x.rank()), NormalizeAxis(column_axis, x.rank())});
    return WithoutAxis(WithoutAxis(x, last), first);
  }

  int64_t offset;
  int64_t row_axis = 0;
  int64_t column_axis = 1;
};

}  // namespace plait::op
