#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "base/function_ref.h"

namespace plait {

/// The items of a loop, cut into one share for each thread. A thread that begins with the same
/// share of every loop finds that part of each array in its own caches.
class Shares {
 public:
  static constexpr int64_t kMostItems = INT32_MAX;

  Shares(int64_t count, int threads);

  /// Calls `body` on the items of share `own`, and then on what it can take from the others. Each
  /// item goes to one caller. No two callers at a time may have the same `own`.
  void Work(int own, FunctionRef<void(int64_t)> body);

 private:
  struct alignas(8) Range {
    int32_t first;
    int32_t last;
  };
  struct alignas(64) Share {
    std::atomic<Range> left;
  };

  bool Refill(int own);

  std::vector<Share> shares_;
};

}  // namespace plait
