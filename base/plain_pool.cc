#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/thread_pool.h"

namespace plait {
namespace {

class PlainPool final : public ThreadPool {
 public:
  explicit PlainPool(int size) : size_(size) {
    for (int i = 0; i < std::max(size - 1, 1); ++i) {
      threads_.emplace_back([this] {
        std::unique_lock lock(mutex_);
        WorkUntil(stopping_, lock);
      });
    }
  }

  ~PlainPool() override {
    Raise(stopping_);
    for (std::thread& thread : threads_) thread.join();
  }

  int size() const override { return size_; }

  void Submit(std::function<void()> job) override {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    work_arrived_.notify_one();
  }

  void ForEach(int64_t count, FunctionRef<void(int64_t)> body) override {
    Loop loop{count, body};
    std::unique_lock lock(mutex_);
    loops_.push_back(&loop);
    work_arrived_.notify_all();
    Join(loop, lock);
    loop_left_.wait(lock, [&] { return loop.threads == 0; });
    if (loop.error) std::rethrow_exception(loop.error);
  }

  void Lend() override {
    std::unique_lock lock(mutex_);
    WorkUntil(recalled_, lock);
    recalled_ = false;
  }

  void Recall() override { Raise(recalled_); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Loop {
    const int64_t count;
    const FunctionRef<void(int64_t)> body;
    std::atomic<int64_t> next{0};
    int threads = 0;
    std::exception_ptr error{};
  };

  void Raise(bool& flag) {
    const std::lock_guard lock(mutex_);
    flag = true;
    work_arrived_.notify_all();
  }

  void WorkUntil(const bool& flag, Lock& lock) {
    while (!flag) {
      if (!jobs_.empty()) {
        const std::function<void()> job = std::move(jobs_.front());
        jobs_.pop_front();
        lock.unlock();
        job();
        lock.lock();
      } else if (!loops_.empty()) {
        Join(*loops_.front(), lock);
      } else {
        work_arrived_.wait(lock);
      }
    }
  }

  void Join(Loop& loop, Lock& lock) {
    ++loop.threads;
    lock.unlock();
    std::exception_ptr error;
    try {
      for (int64_t i = loop.next++; i < loop.count; i = loop.next++) loop.body(i);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) loop.error = std::move(error);
    loops_.erase(std::remove(loops_.begin(), loops_.end(), &loop), loops_.end());
    if (--loop.threads == 0) loop_left_.notify_all();
  }

  const int size_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable loop_left_;
  std::deque<std::function<void()>> jobs_;
  std::vector<Loop*> loops_;
  bool recalled_ = false;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace

std::unique_ptr<ThreadPool> MakePlainPool(int size) { return std::make_unique<PlainPool>(size); }

}  // namespace plait
