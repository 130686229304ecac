#pragma once

#include <cstdint>

#include "base/dtype.h"

namespace plait::op {

/// The dtype holds this integer, and every one from 0 to it.
inline int64_t LargestExactInteger(DType dtype) {
  if (dtype == DType::kBFloat16) return int64_t{1} << 8;
  if (dtype == DType::kFloat16) return int64_t{1} << 11;
  if (dtype == DType::kFloat32) return int64_t{1} << 24;
  if (dtype == DType::kFloat64) return int64_t{1} << 53;
  return Dispatch<kIntegers | SetOf({DType::kBool})>(
      dtype, [](auto tag) -> int64_t { return std::numeric_limits<PLAIT_TYPE(tag)>::max(); });
}

/// Fails, and offers the `remedy`, if `dtype` would round a position along an axis of `length`.
inline void CheckPositionsFit(int64_t length, DType dtype, const char* remedy) {
  PLAIT_CHECK(length - 1 <= LargestExactInteger(dtype), "the result's dtype, ", dtype,
              ", is exact up to ", LargestExactInteger(dtype), ", but there are ", length,
              " positions. ", remedy);
}

}  // namespace plait::op
