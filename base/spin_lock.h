#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

namespace plait {

constexpr size_t kCacheLine = 64;

/// Tells the core that this thread is spinning.
inline void SpinPause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A lock for sections of a few dozen instructions. It yields when the holder seems descheduled.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) {
      for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
        spins < kSpinsBeforeYield ? SpinPause() : std::this_thread::yield();
      }
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  static constexpr int kSpinsBeforeYield = 128;
  std::atomic<bool> held_{false};
};

}  // namespace plait
