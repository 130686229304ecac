#pragma once

#include <array>
#include <cstdint>

#include "operator/kernel.h"

namespace plait {

/// Starts the process's random numbers again from `seed`. Calls already pushed keep theirs.
void Seed(uint64_t seed);

/// Where the process's random numbers stand: the seed, and the calls and forks since it was set.
using RandomState = std::array<uint64_t, 3>;
RandomState GetRandomState();
void SetRandomState(const RandomState& state);

/// The key for one call of a random operator. It is taken at the push, so the numbers depend on
/// the order of the program and not on the order of execution.
RandomKey ReserveRandomKey();

/// While it lives, this thread draws from a sequence that follows from `key` alone. It is for tasks
/// that push random calls themselves, at moments that the program's order does not fix.
class RandomScope {
 public:
  explicit RandomScope(RandomKey key);
  ~RandomScope();
  RandomScope(const RandomScope&) = delete;
  RandomScope& operator=(const RandomScope&) = delete;

 private:
  RandomKey next_;
  RandomKey* const outer_;
};

}  // namespace plait
