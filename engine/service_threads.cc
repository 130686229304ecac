#include "engine/service_threads.h"

#include <utility>

namespace plait::detail {

ServiceThreads::Waiting::Waiting(ServiceThreads& threads) : threads_(threads) {
  const std::lock_guard lock(threads_.mutex_);
  ++threads_.waiting_;
  threads_.FindThread();
}

ServiceThreads::Waiting::~Waiting() {
  const std::lock_guard lock(threads_.mutex_);
  --threads_.waiting_;
}

ServiceThreads::~ServiceThreads() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  job_arrived_.notify_all();
  lock.unlock();
  for (std::thread& thread : threads_) thread.join();
}

void ServiceThreads::Submit(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  jobs_.push_back(std::move(job));
  FindThread();
}

void ServiceThreads::FindThread() {
  const auto started = static_cast<int>(threads_.size());
  if (static_cast<int>(jobs_.size()) > started - busy_ && started - waiting_ < kMostAtWork) {
    threads_.emplace_back([this] { Serve(); });
  }
  if (!jobs_.empty()) job_arrived_.notify_one();
}

void ServiceThreads::Serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    job_arrived_.wait(lock, [&] { return !jobs_.empty() || closing_; });
    if (jobs_.empty()) return;
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    ++busy_;
    lock.unlock();
    job();
    lock.lock();
    --busy_;
  }
}

}  // namespace plait::detail
