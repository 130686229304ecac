#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/function_ref.h"
#include "engine/scheduler.h"

namespace plait::detail {

/// Where threads wait for the engine. One of them at a time works for it meanwhile.
///
/// A thread that works inside TBB cannot time out, so a heartbeat wakes all waiters at intervals,
/// to look for interrupts and stalls. It stops when nobody waits.
class WaitingRoom {
 public:
  explicit WaitingRoom(Scheduler& scheduler) : scheduler_(scheduler) {}
  ~WaitingRoom();

  /// Returns once `done(beat)`, which is asked again after every wake-up; `beat` tells whether a
  /// heartbeat has passed since the last time. Unless `interruptible` is false, the host language
  /// may end the wait with an exception.
  void WaitUntil(FunctionRef<bool(bool beat)> done, bool interruptible = true);

  void WakeAll();

 private:
  class Seat;

  void Sleep(uint64_t wakeups_seen);
  void Beat();

  Scheduler& scheduler_;
  std::atomic<uint64_t> wakeups_{0};
  std::atomic<uint64_t> beats_{0};
  std::atomic<bool> lent_{false};

  std::mutex mutex_;
  std::condition_variable woken_;
  std::condition_variable heart_roused_;
  int waiters_ = 0;
  bool visited_ = false;
  bool beating_ = false;
  bool closing_ = false;
  std::thread heart_;
};

}  // namespace plait::detail
