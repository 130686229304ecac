#pragma once

#include <cstdint>
#include <cstring>

/// Marks a function that both the host compiler and nvcc compile.
#ifdef __CUDACC__
#define PLAIT_HOST_DEVICE __host__ __device__
#else
#define PLAIT_HOST_DEVICE
#endif

namespace plait {

PLAIT_HOST_DEVICE constexpr int64_t CeilDiv(int64_t n, int64_t step) {
  return (n + step - 1) / step;
}

PLAIT_HOST_DEVICE constexpr int64_t RoundUp(int64_t n, int64_t step) {
  return CeilDiv(n, step) * step;
}

template <typename To, typename From>
PLAIT_HOST_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

}  // namespace plait
