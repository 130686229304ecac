#pragma once

// Run-time choice among the instruction sets that Highway compiles a file for. It is all in this
// header so that the engine's library need not link Highway.

#include <hwy/targets.h>

#include <cstdint>
#include <vector>

#include "base/env.h"
#include "base/error.h"

namespace plait {

struct InstructionSet {
  /// Highway's number for it.
  int64_t target;
  /// As `PLAIT_SIMD` spells it.
  const char* name;
};

[[gnu::cold]] inline InstructionSet ChooseInstructionSet() {
  constexpr InstructionSet kBestFirst[] = {
      {HWY_AVX3, "avx512"}, {HWY_AVX2, "avx2"}, {HWY_STATIC_TARGET, "baseline"}};
  const int64_t usable = (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET;
  const auto wanted = GetEnv("PLAIT_SIMD");
  std::vector<const char*> names;
  for (const InstructionSet& set : kBestFirst) {
    if ((set.target & usable) == 0) continue;
    if (!wanted || *wanted == set.name) return set;
    names.push_back(set.name);
  }
  Fail("PLAIT_SIMD must be one of ", StrJoin(names), " on this processor, got '", *wanted, "'");
}

/// The best that the processor has, unless `PLAIT_SIMD` names another.
inline const InstructionSet& InstructionSetInUse() {
  static const InstructionSet set = ChooseInstructionSet();
  return set;
}

/// Picks the version for the set in use. Those that were not compiled are null.
template <typename Function>
Function PickSimd(Function baseline, decltype(baseline) avx2, decltype(baseline) avx512) {
  const int64_t target = InstructionSetInUse().target;
  if (target == HWY_AVX3 && avx512 != nullptr) return avx512;
  return target == HWY_AVX2 && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace plait

/// The version of a per-target function, or of a template with one argument, for this processor.
#define PLAIT_SIMD(function)                                                   \
  ::plait::PickSimd(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                    HWY_CHOOSE_AVX3(function))
