#pragma once

// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

#include <cstdint>

#include "base/arithmetic.h"
#include "operator/kernel.h"

namespace plait::op {

struct PhiloxBlock {
  uint32_t words[4];
};

constexpr int kPhiloxRounds = 10;
constexpr uint32_t kPhiloxFactor0 = 0xd2511f53;
constexpr uint32_t kPhiloxFactor1 = 0xcd9e8d57;
constexpr uint32_t kPhiloxKeyStep0 = 0x9e3779b9;
constexpr uint32_t kPhiloxKeyStep1 = 0xbb67ae85;

PLAIT_HOST_DEVICE constexpr uint32_t LowWord(uint64_t bits) { return static_cast<uint32_t>(bits); }
PLAIT_HOST_DEVICE constexpr uint32_t HighWord(uint64_t bits) { return LowWord(bits >> 32); }

/// 128 random bits that depend on the counter and the key alone.
PLAIT_HOST_DEVICE constexpr PhiloxBlock Philox(PhiloxBlock counter, uint32_t key0, uint32_t key1) {
  PhiloxBlock state = counter;
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t left = uint64_t{kPhiloxFactor0} * state.words[0];
    const uint64_t right = uint64_t{kPhiloxFactor1} * state.words[2];
    state = {{HighWord(right) ^ state.words[1] ^ key0, LowWord(right),
              HighWord(left) ^ state.words[3] ^ key1, LowWord(left)}};
    key0 += kPhiloxKeyStep0;
    key1 += kPhiloxKeyStep1;
  }
  return state;
}

/// Block number `index` of one call's random bits.
PLAIT_HOST_DEVICE constexpr PhiloxBlock RandomBlock(RandomKey key, uint64_t index) {
  return Philox({{LowWord(index), HighWord(index), LowWord(key.call), HighWord(key.call)}},
                LowWord(key.seed), HighWord(key.seed));
}

/// A call's key, in a form that the body of a loop can carry to any device.
class CallKey {
 public:
  explicit CallKey(const KernelCall& k) : key_(k.random), stored_(k.stored_random) {}
  PLAIT_HOST_DEVICE RandomKey operator*() const { return stored_ != nullptr ? *stored_ : key_; }

 private:
  RandomKey key_;
  const RandomKey* stored_;
};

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
