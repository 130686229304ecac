#include "operator/cpu/simd.h"

#include "base/env.h"
#include "base/error.h"

namespace plait::op {
namespace {

struct Target {
  int64_t id;
  const char* name;
};

constexpr Target kBestFirst[] = {
    {HWY_AVX3, "avx512"}, {HWY_AVX2, "avx2"}, {HWY_STATIC_TARGET, "baseline"}};

Target Choose() {
  const int64_t usable = (hwy::SupportedTargets() & HWY_TARGETS) | HWY_STATIC_TARGET;
  const auto wanted = GetEnv("PLAIT_SIMD");
  std::vector<const char*> names;
  for (const Target& target : kBestFirst) {
    if ((target.id & usable) == 0) continue;
    if (!wanted || *wanted == target.name) return target;
    names.push_back(target.name);
  }
  Fail("PLAIT_SIMD must be one of ", StrJoin(names), " on this processor, got '", *wanted, "'");
}

const Target& Chosen() {
  static const Target target = Choose();
  return target;
}

}  // namespace

int64_t SimdTarget() { return Chosen().id; }
const char* SimdTargetName() { return Chosen().name; }

}  // namespace plait::op
