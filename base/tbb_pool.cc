#include <tbb/global_control.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include "base/shares.h"
#include "base/spin_lock.h"
#include "base/thread_pool.h"

namespace plait {
namespace {

class TbbPool final : public ThreadPool {
 public:
  explicit TbbPool(int size) : size_(size), arena_(std::max(size, 2)) {
    // On one core TBB would otherwise start no worker, and print a warning.
    if (const int places = arena_.max_concurrency(); places > tbb::info::default_concurrency()) {
      oversubscription_.emplace(tbb::global_control::max_allowed_parallelism, places);
    }
  }

  ~TbbPool() noexcept override {}  // NOLINT(modernize-use-equals-default): a member's may throw.

  int size() const override { return size_; }

  void Submit(std::function<void()> job) override { arena_.enqueue(std::move(job)); }

  void ForEach(int64_t count, FunctionRef<void(int64_t)> body) override {
    const auto share_out = [&] {
      if (count > Shares::kMostItems) return tbb::parallel_for(int64_t{0}, count, body);
      const int places = arena_.max_concurrency();
      Shares shares(count, places);
      const auto work = [&](int64_t) {
        shares.Work(tbb::this_task_arena::current_thread_index(), body);
      };
      tbb::parallel_for(int64_t{0}, std::min<int64_t>(count, places), work,
                        tbb::simple_partitioner());
    };
    arena_.execute([&] { tbb::this_task_arena::isolate(share_out); });
  }

  // A thread that waits on a task group works for its arena meanwhile. The group holds one task
  // that never runs, and dropping that task ends the wait.
  void Lend() override {
    arena_.execute([&] {
      {
        const std::lock_guard lock(loan_lock_);
        if (std::exchange(recalled_, false)) return;
        loan_ = loan_group_.defer([] {});
      }
      loan_group_.wait();
    });
  }

  void Recall() override {
    tbb::task_handle loan;
    const std::lock_guard lock(loan_lock_);
    loan = std::move(loan_);
    recalled_ = !loan;
  }

 private:
  const int size_;
  std::optional<tbb::global_control> oversubscription_;
  tbb::task_arena arena_;
  tbb::task_group_context loan_context_{tbb::task_group_context::isolated};
  tbb::task_group loan_group_{loan_context_};
  SpinLock loan_lock_;
  tbb::task_handle loan_;
  bool recalled_ = false;
};

}  // namespace

std::unique_ptr<ThreadPool> MakeTbbPool(int size) { return std::make_unique<TbbPool>(size); }

}  // namespace plait
