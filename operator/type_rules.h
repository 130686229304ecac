#pragma once

#include "operator/inference.h"

namespace plait::op {

/// The output has the first input's dtype. The other inputs may have any, and take the first's if
/// nothing else decides.
template <typename Params>
void TypeOfFirstInput(const Params&, Types& t) {
  t.Tie(0, 0);
  for (int i = 1; i < t.num_inputs(); ++i) {
    if (t.in(i) == DType::kUnknown) t.SetIn(i, t.in(0));
  }
}

/// The output has the dtype that the attribute `dtype` names.
template <typename Params>
void TypeFromParams(const Params& p, Types& t) {
  t.SetOut(0, p.dtype);
}

}  // namespace plait::op
