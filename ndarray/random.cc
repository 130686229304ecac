#include "ndarray/random.h"

#include <pthread.h>

#include <atomic>
#include <random>
#include <utility>

#include "operator/random/scramble.h"

namespace plait {
namespace {

uint64_t Entropy() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

std::atomic<uint64_t> current_seed{Entropy()};
std::atomic<uint64_t> calls{0};
std::atomic<uint64_t> forks{0};
thread_local RandomKey* scoped_next = nullptr;

// Each child draws numbers of its own, which still follow from the parent's seed.
[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { ++forks; }, nullptr, [] { Seed(op::Scramble(op::Scramble(current_seed) + forks)); });

}  // namespace

void Seed(uint64_t seed) {
  if (scoped_next != nullptr) {
    *scoped_next = {seed, 0};
    return;
  }
  SetRandomState({seed, 0, 0});
}

RandomState GetRandomState() { return {current_seed, calls, forks}; }

void SetRandomState(const RandomState& state) {
  current_seed = state[0];
  calls = state[1];
  forks = state[2];
}

RandomKey ReserveRandomKey() {
  if (scoped_next != nullptr) return {scoped_next->seed, scoped_next->call++};
  return {current_seed, calls++};
}

RandomScope::RandomScope(RandomKey key)
    : next_{op::Scramble(op::Scramble(key.seed) ^ ~key.call), 0},
      outer_(std::exchange(scoped_next, &next_)) {}

RandomScope::~RandomScope() { scoped_next = outer_; }

}  // namespace plait
