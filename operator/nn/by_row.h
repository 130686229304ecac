#pragma once

// What the operators share that take a batch as a matrix, with a row for each sample.

#include <cstdint>
#include <vector>

#include "operator/gradient.h"
#include "operator/host_values.h"
#include "operator/inference.h"
#include "operator/wide_type.h"

namespace plait::op {

/// States that an input is a matrix, and gives what is known of its shape.
inline Shape MatrixInput(Shapes& s, int input) {
  s.SetIn(input, {Shape::kUnknown, Shape::kUnknown});
  return s.in(input);
}

/// The elements of an array with a row for each sample, for an operator that `ReadsOnHost`. Fails,
/// naming the row and the input `name`, unless each is a whole number from `first` to `end - 1`.
inline std::vector<int64_t> ReadIds(const KernelCall& k, const Tensor& x, const char* name,
                                    int64_t first, int64_t end) {
  std::vector<int64_t> ids = ReadIntegers(k, x, name);
  for (int64_t i = 0, count = x.size(); i < count; ++i) {
    PLAIT_CHECK(ids[i] >= first && ids[i] < end, name, " must be from ", first, " to ", end - 1,
                ", but row ", i / (count / x.shape[0]), " has ", ids[i]);
  }
  return ids;
}

/// `x` with a new axis of extent 1.
inline Expr WithAxis(Expr x, int axis) {
  return Call("expand_dims", {x}, {{"axis", FormatAttr(axis)}});
}

/// For matrices (N, P) and (N, Q), each sample's outer product: (N, P, Q).
inline Expr OuterProducts(Expr a, Expr b) { return WithAxis(a, 2) * WithAxis(b, 1); }

}  // namespace plait::op
