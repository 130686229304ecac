#include "engine/scheduler.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

namespace plait::detail {
namespace {

// A runner watches an empty queue for a few microseconds, which is what replacing it would cost.
// It looks seldom, so as to leave the queue's cache lines with the pusher.
constexpr int kLooks = 4;
constexpr int kPausesBetweenLooks = 32;

// A runner that follows a chain goes back to the queue this often, in case older tasks are there.
constexpr int kLongestStreak = 64;

struct Loan {
  const std::atomic<uint64_t>* signal = nullptr;
  uint64_t seen = 0;

  bool IsOver() const {
    return signal != nullptr && signal->load(std::memory_order_relaxed) != seen;
  }
};

thread_local Loan this_threads_loan;

}  // namespace

Scheduler::Scheduler(ThreadPool& pool, Execute execute)
    : pool_(pool), most_runners_(pool.size()), execute_(std::move(execute)) {}

void Scheduler::AwaitIdle() {
  for (;; std::this_thread::yield()) {
    const std::lock_guard lock(lock_);
    if (runners_ == 0) return;
  }
}

void Scheduler::Add(TaskList tasks) {
  std::unique_lock lock(lock_);
  while (Task* task = tasks.Pop()) Enqueue(task);
  const int added = RunnersToAdd();
  lock.unlock();
  Start(added);
}

void Scheduler::Lend(const std::atomic<uint64_t>& signal, uint64_t seen) {
  // Taking a task from here is quicker than waiting for a worker to wake and take it.
  std::unique_lock lock(lock_);
  const bool joins = !heap_.empty() && runners_ < most_runners_;
  if (joins) ++runners_, ++seekers_;
  lock.unlock();

  this_threads_loan = {&signal, seen};
  joins ? Run() : pool_.Lend();
  this_threads_loan = {};
}

void Scheduler::Run() {
  const Loan loan = this_threads_loan;
  Task* task = nullptr;
  bool seeking = true;
  int streak = 0;
  for (int looks = 0; looks < kLooks && !loan.IsOver();) {
    const int64_t queued = head_priority_.load(std::memory_order_relaxed);
    const auto gives_way = [&] {
      return queued > task->priority || (queued == task->priority && ++streak > kLongestStreak);
    };
    if (task == nullptr ? queued != kEmpty || !seeking : gives_way()) {
      streak = 0;
      const std::lock_guard lock(lock_);
      if (task != nullptr) Enqueue(task);
      task = Take(seeking);
      seeking = task == nullptr;
    }
    if (task != nullptr) {
      task = execute_(*task);
      looks = 0;
    } else {
      for (int i = 0; i < kPausesBetweenLooks; ++i) SpinPause();
      ++looks;
    }
  }

  std::unique_lock lock(lock_);
  if (task != nullptr) Enqueue(task);
  if (seeking) --seekers_;
  --runners_;
  const int added = RunnersToAdd();
  lock.unlock();
  if (added > 0) Start(added);  // With no runner left, the scheduler may be gone.
}

Task* Scheduler::Take(bool was_seeking) {
  seekers_ += (heap_.empty() ? 1 : 0) - (was_seeking ? 1 : 0);
  if (heap_.empty()) return nullptr;
  Task* task = heap_.front().task;
  std::pop_heap(heap_.begin(), heap_.end());
  heap_.pop_back();
  const int64_t head = heap_.empty() ? kEmpty : heap_.front().priority;
  if (head != task->priority) head_priority_.store(head, std::memory_order_relaxed);
  return task;
}

void Scheduler::Enqueue(Task* task) {
  if (heap_.empty() || task->priority > heap_.front().priority) {
    head_priority_.store(task->priority, std::memory_order_relaxed);
  }
  heap_.push_back({task->priority, task->id, task});
  std::push_heap(heap_.begin(), heap_.end());
}

int Scheduler::RunnersToAdd() {
  const int unclaimed = static_cast<int>(heap_.size()) - seekers_;
  const int added = std::clamp(unclaimed, 0, most_runners_ - runners_);
  runners_ += added;
  seekers_ += added;
  return added;
}

void Scheduler::Start(int runners) {
  for (int i = 0; i < runners; ++i) pool_.Submit([this] { Run(); });
}

}  // namespace plait::detail
