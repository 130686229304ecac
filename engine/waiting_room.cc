#include "engine/waiting_room.h"

#include <utility>

#include "engine/wait_hooks.h"

namespace plait::detail {

class WaitingRoom::Seat {
 public:
  explicit Seat(WaitingRoom& room) : room_(room) {
    const std::lock_guard lock(room.mutex_);
    if (!room.heart_.joinable()) room.heart_ = std::thread([&room] { room.Beat(); });
    ++room.waiters_;
    room.visited_ = true;
    if (!std::exchange(room.beating_, true)) room.heart_roused_.notify_one();
  }

  // Whoever stays behind takes over the work.
  ~Seat() {
    const std::lock_guard lock(room_.mutex_);
    if (--room_.waiters_ > 0 && !room_.lent_) room_.woken_.notify_one();
  }

  Seat(const Seat&) = delete;
  Seat& operator=(const Seat&) = delete;

 private:
  WaitingRoom& room_;
};

WaitingRoom::~WaitingRoom() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  heart_roused_.notify_one();
  lock.unlock();
  if (heart_.joinable()) heart_.join();
}

void WaitingRoom::WaitUntil(FunctionRef<bool(bool)> done, bool interruptible) {
  if (done(false)) return;
  const HostWait host;
  const Seat seat(*this);
  for (uint64_t beats_seen = beats_;;) {
    const uint64_t wakeups_seen = wakeups_;
    const uint64_t beats = beats_;
    const bool beat = std::exchange(beats_seen, beats) != beats;
    if (done(beat)) return;
    if (beat && interruptible) host.Poll();
    Sleep(wakeups_seen);
  }
}

void WaitingRoom::Sleep(uint64_t wakeups_seen) {
  if (!lent_.exchange(true)) {
    if (wakeups_ == wakeups_seen) scheduler_.Lend(wakeups_, wakeups_seen);
    lent_ = false;
  } else {
    std::unique_lock lock(mutex_);
    woken_.wait(lock, [&] { return wakeups_ != wakeups_seen || !lent_; });
  }
}

void WaitingRoom::WakeAll() {
  {
    const std::lock_guard lock(mutex_);
    ++wakeups_;
  }
  woken_.notify_all();
  if (lent_) scheduler_.Recall();
}

// It goes on for one beat after the last waiter, so that a run of short waits rouses it once.
void WaitingRoom::Beat() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    heart_roused_.wait(lock, [&] { return beating_ || closing_; });
    heart_roused_.wait_for(lock, kHeartbeat, [&] { return closing_; });
    beating_ = std::exchange(visited_, false) || waiters_ > 0;
    if (waiters_ == 0) continue;
    lock.unlock();
    ++beats_;
    WakeAll();
    lock.lock();
  }
}

}  // namespace plait::detail
