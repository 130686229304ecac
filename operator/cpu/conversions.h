#pragma once

#include <cstdint>

#include "base/half.h"

namespace plait::op {

/// Each converts a run, by the processor's own instruction if it has one.
void ConvertRun(const float* from, Float16* to, int64_t count);
void ConvertRun(const Float16* from, float* to, int64_t count);

/// As `Convert`, to any of `kIntegers`.
template <typename To>
void TruncateRun(const float* from, To* to, int64_t count);

}  // namespace plait::op
