#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace plait::detail {

/// Threads for jobs that block. They start on demand and are kept.
class ServiceThreads {
 public:
  /// Keeps a job's place free for another job while this one waits for the engine, since the
  /// other may be what it waits for.
  class Waiting {
   public:
    explicit Waiting(ServiceThreads& threads);
    ~Waiting();
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;

   private:
    ServiceThreads& threads_;
  };

  ~ServiceThreads();

  /// `job` must not throw.
  void Submit(std::function<void()> job);

 private:
  static constexpr int kMostAtWork = 64;

  void FindThread();
  void Serve();

  std::mutex mutex_;
  std::condition_variable job_arrived_;
  std::deque<std::function<void()>> jobs_;
  std::vector<std::thread> threads_;
  int busy_ = 0;
  int waiting_ = 0;
  bool closing_ = false;
};

}  // namespace plait::detail
