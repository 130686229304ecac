#pragma once

#include <cstdint>

#include "operator/kernel.h"

namespace plait {

/// Starts the process's random numbers again from `seed`. Calls already pushed keep theirs.
void Seed(uint64_t seed);

/// The key for one call of a random operator. It is taken at the push, so the numbers depend on
/// the order of the program and not on the order of execution.
RandomKey ReserveRandomKey();

}  // namespace plait
