#pragma once

#include <cstdint>

namespace plait {

/// Adds a value to a digest that depends on the order of its values.
inline uint64_t Mix(uint64_t state, uint64_t value) {
  state = (state ^ value) * 0x9e3779b97f4a7c15;
  return state ^ (state >> 29);
}

}  // namespace plait
