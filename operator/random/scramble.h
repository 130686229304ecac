#pragma once

#include <cstdint>

#include "base/arithmetic.h"

namespace plait::op {

/// The finaliser of SplitMix64.
PLAIT_HOST_DEVICE constexpr uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace plait::op
