#include "ndarray/random.h"

#include <pthread.h>

#include <atomic>
#include <random>

namespace plait {
namespace {

uint64_t Entropy() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

// The finaliser of SplitMix64.
uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

std::atomic<uint64_t> current_seed{Entropy()};
std::atomic<uint64_t> calls{0};
std::atomic<uint64_t> forks{0};

// Each child draws numbers of its own, which still follow from the parent's seed.
[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { ++forks; }, nullptr, [] { Seed(Scramble(Scramble(current_seed) + forks)); });

}  // namespace

void Seed(uint64_t seed) {
  current_seed = seed;
  calls = 0;
  forks = 0;
}

RandomKey ReserveRandomKey() { return {current_seed, calls++}; }

}  // namespace plait
