#pragma once

#include <cstddef>

#include "base/spin_lock.h"

namespace plait::detail {

/// Starts to bring `object` into this core's cache, for writing.
///
/// Tasks and values move between the pusher's core and a worker's, and that is most of what they
/// cost. An atomic update waits for its line before the next one asks; prefetches overlap.
template <typename T>
void Prefetch(const T* object) {
  for (size_t offset = 0; offset < sizeof(T); offset += kCacheLine) {
    const char* line = reinterpret_cast<const char*>(object) + offset;
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(*line));  // The builtin needs -mprfchw to ask for writing.
#else
    __builtin_prefetch(line, /*rw=*/1);
#endif
  }
}

}  // namespace plait::detail
