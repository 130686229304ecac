#pragma once

// The inference and gradient rules that the vision operators share. Where these take a `Params`,
// `params.ResultShape(inputs)` gives the output's shape from the inputs' known shapes, and fails if
// they do not fit.

#include <functional>

#include "operator/common_rules.h"
#include "operator/registry.h"

namespace plait::op::vision {

/// Fails unless `shape` fits `pattern`, in which `kAny` matches every extent.
inline void CheckFits(const char* name, const Shape& shape, Shape pattern, const char* meaning) {
  PLAIT_CHECK(Merge(pattern, shape), name, " must have shape ", pattern, ", for (", meaning,
              "), got ", shape);
}
constexpr int64_t kAny = Shape::kUnknown;

inline void CheckImages(const char* name, const Shape& shape) {
  CheckFits(name, shape, {kAny, kAny, kAny, kAny}, "batch, channels, height, width");
}

/// Fails unless an attribute is a height and a width.
inline void CheckSize(const char* name, const Ints& size) {
  const auto fits = [](int64_t extent) { return extent > 0 && extent <= INT32_MAX; };
  PLAIT_CHECK(size.size() == 2 && fits(size[0]) && fits(size[1]), name,
              " must be a height and a width, each from 1 to ", INT32_MAX, ", got ", size);
}

template <typename Params>
void InferResult(const Params& p, Shapes& s) {
  if (AllKnown(s.inputs())) s.SetOut(0, p.ResultShape(s.inputs()));
}

// A gradient operator takes the output's gradient and then the forward operator's inputs.

/// For one whose outputs are the gradients of its inputs `kInputs`, as far as it has those.
template <typename Params, int... kInputs>
void InferGradients(const Params& p, Shapes& s) {
  int output = 0;
  for (const int input : {kInputs...}) {
    if (input < s.num_inputs()) s.Tie(input, output++);
  }
  const Span<const Shape> forward(s.inputs().data() + 1, s.inputs().size() - 1);
  if (AllKnown(forward)) s.SetIn(0, p.ResultShape(forward));
}

}  // namespace plait::op::vision
