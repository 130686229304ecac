#include "base/thread_pool.h"

#include <pthread.h>

#include <atomic>

#include "base/thread_budget.h"

namespace plait {
namespace {

// Never destroyed: its threads may still be running when the process exits.
std::atomic<ThreadPool*> shared_pool{nullptr};

// TBB in a forked child counts on workers that exist only in the parent. Someone else may have
// started them, so every child avoids it, whether or not the parent had a pool.
bool is_forked_child = false;

void AbandonParentsPool() {
  is_forked_child = true;
  shared_pool = nullptr;
}

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, AbandonParentsPool);

}  // namespace

ThreadPool& ThreadPool::Shared() {
  ThreadPool* pool = shared_pool.load(std::memory_order_acquire);
  if (pool != nullptr) return *pool;
  auto made = is_forked_child ? MakePlainPool(ThreadBudget()) : MakeTbbPool(ThreadBudget());
  return shared_pool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
}

}  // namespace plait
