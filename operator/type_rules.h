#pragma once

#include <optional>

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

/// The output has `dtype` if that is given, and else the first input's.
inline void TypeOrThatOfInput(std::optional<DType> dtype, Types& t) {
  dtype ? t.SetOut(0, *dtype) : t.Tie(0, 0);
}

/// The same with the attribute `dtype`, but a total of booleans is an int64.
template <typename Params>
void TypeOfTotal(const Params& p, Types& t) {
  if (p.dtype) return t.SetOut(0, *p.dtype);
  if (t.in(0) == DType::kBool) return t.SetOut(0, DType::kInt64);
  t.SetOut(0, t.in(0));
}

/// The dtype in which to work with fractions of `dtype`'s values.
inline DType FloatType(DType dtype) { return Contains(kFloats, dtype) ? dtype : DType::kFloat64; }

}  // namespace plait::op
