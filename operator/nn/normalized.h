#pragma once

// Normalisation as a graph, for the second derivatives of the layers whose gradient is one kernel.

#include <utility>

#include "operator/gradient.h"

namespace plait::op {

/// What the gradient of a normalisation's gradient is made of. Each has the data's shape, or
/// broadcasts to it.
struct SecondOrder {
  Expr dy;
  /// These arrive at the gradient of the data, and at that of gamma. The second may be zero.
  Expr data_seed;
  Expr gamma_seed;
  Expr gamma;
};

/// z = (x - mean) / deviation, where the statistics are taken over some axes.
class Normalized {
 public:
  /// `over` holds the attributes of a reduction that keeps its axes. Without `centers`, there is no
  /// mean, and the deviation is the root of the plain sum of squares.
  Normalized(Expr x, Attrs over, double eps, bool centers = true)
      : over_(std::move(over)), centers_(centers) {
    const Expr distance = Centered(x);
    inverse = Call("reciprocal", {Call("sqrt", {Average(distance * distance) + eps})});
    z = distance * inverse;
  }

  /// Takes a gradient of z to that of x.
  Expr PassBack(Expr dz) const { return inverse * (Centered(dz) - z * Average(dz * z)); }

  /// The gradient of x in <data_seed, PassBack(dy gamma)> + <gamma_seed, dy z>.
  Expr DataGrad(const SecondOrder& s) const {
    const Expr u = s.data_seed;
    const Expr g = s.gamma ? s.dy * s.gamma : s.dy;
    Expr dz = -inverse * (u * Average(g * z) + g * Average(u * z));
    if (s.gamma_seed) dz = dz + s.gamma_seed * s.dy;
    return PassBack(dz) - inverse * z * Average(u * PassBack(g));
  }

  Expr inverse;
  Expr z;

 private:
  Expr Average(Expr x) const { return Call(centers_ ? "mean" : "sum", {x}, over_); }
  Expr Centered(Expr x) const { return centers_ ? x - Average(x) : x; }

  Attrs over_;
  bool centers_;
};

/// A vector, repeated along every axis of `like` but one.
inline Expr SpreadAlong(int64_t axis, Expr vector, Expr like) {
  return Call("_sum_grad", {vector, like}, {{"axis", FormatAttr(axis)}, {"exclude", "True"}});
}

/// The transpose of that.
inline Expr SumAlong(int64_t axis, Expr x) {
  return Call("sum", {x}, {{"axis", FormatAttr(axis)}, {"exclude", "True"}});
}

}  // namespace plait::op
