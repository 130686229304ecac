#pragma once

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

#include <cstdint>

#include "base/arithmetic.h"
#include "operator/kernel.h"

namespace plait::op {

struct PhiloxBlock {
  uint32_t words[4];
};

/// 128 random bits that depend on the counter and the key alone.
PLAIT_HOST_DEVICE constexpr PhiloxBlock Philox(PhiloxBlock counter, uint32_t key0, uint32_t key1) {
  PhiloxBlock state = counter;
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
    const uint64_t left = uint64_t{0xd2511f53} * state.words[0];
    const uint64_t right = uint64_t{0xcd9e8d57} * state.words[2];
    state = {
        {static_cast<uint32_t>(right >> 32) ^ state.words[1] ^ key0, static_cast<uint32_t>(right),
         static_cast<uint32_t>(left >> 32) ^ state.words[3] ^ key1, static_cast<uint32_t>(left)}};
  }
  return state;
}

/// Block number `index` of one call's random bits.
PLAIT_HOST_DEVICE constexpr PhiloxBlock RandomBlock(RandomKey key, uint64_t index) {
  const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
  return Philox({{low(index), low(index >> 32), low(key.call), low(key.call >> 32)}}, low(key.seed),
                low(key.seed >> 32));
}

/// How many words make one uniform `T`.
template <typename T>
constexpr int kWordsIn = sizeof(T) / sizeof(uint32_t);

/// A float or double in [0, 1), with every digit random.
template <typename T>
PLAIT_HOST_DEVICE constexpr T UnitUniform(const uint32_t* words) {
  if constexpr (kWordsIn<T> == 1) {
    return static_cast<T>(static_cast<int32_t>(words[0] >> 8)) * 0x1p-24F;
  } else {
    return static_cast<int32_t>(words[0] >> 5) * 0x1p-27 +
           static_cast<int32_t>(words[1] >> 6) * 0x1p-53;
  }
}

}  // namespace plait::op
