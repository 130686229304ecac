#pragma once

#include <chrono>

namespace plait {

/// How often a wait looks up from what it waits for.
constexpr std::chrono::milliseconds kHeartbeat{50};

constexpr auto kWaitInComputeTask =
    "a compute task must not wait for the engine; push it with PushBlocking";

/// What a host language does around every wait in the engine, a held-back push included.
/// Python releases its global lock, and looks for Ctrl-C.
struct WaitHooks {
  /// Returns a token for the other two.
  void* (*enter)();
  /// Called on each heartbeat. May throw, which ends the wait.
  void (*poll)(void* token);
  void (*leave)(void* token) noexcept;
};

/// `hooks` must last for ever.
void SetWaitHooks(const WaitHooks* hooks);

/// Calls the hooks, if there are any, around its own lifetime.
class HostWait {
 public:
  HostWait();
  ~HostWait();
  HostWait(const HostWait&) = delete;
  HostWait& operator=(const HostWait&) = delete;

  void Poll() const;

 private:
  const WaitHooks* const hooks_;
  void* const token_;
};

}  // namespace plait
