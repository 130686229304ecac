#include "engine/trace.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include "base/spin_lock.h"

namespace plait::trace {
namespace {

// About half a gigabyte, and more than a viewer can open.
constexpr size_t kMostEvents = 4'000'000;

struct Recorder {
  SpinLock lock;
  Recording recording;
  int lanes = 0;

  bool HasRoom() {
    if (recording.tasks.size() + recording.counters.size() < kMostEvents) return true;
    ++recording.dropped;
    return false;
  }
};

// Never destroyed. A forked child starts a new one, as the parent's may be locked.
Recorder* recorder = new Recorder();
thread_local int this_threads_lane = -1;

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  recorder = new Recorder();
  this_threads_lane = -1;
});

}  // namespace

std::atomic<bool> recording_is_on{false};

int64_t Now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void RecordCounter(const char* name, int64_t value) {
  const std::lock_guard lock(recorder->lock);
  if (recorder->HasRoom()) recorder->recording.counters.push_back({name, Now(), value});
}

TaskScope::TaskScope(uint64_t id, const char* name, const char* label) {
  event_.id = id;
  event_.name = name;
  if (label != nullptr) event_.label = label;
  event_.start_ns = Now();
}

TaskScope::~TaskScope() {
  event_.end_ns = Now();
  const std::lock_guard lock(recorder->lock);
  if (this_threads_lane < 0) this_threads_lane = recorder->lanes++;
  event_.lane = this_threads_lane;
  if (recorder->HasRoom()) recorder->recording.tasks.push_back(std::move(event_));
}

void TaskScope::Follows(uint64_t predecessor) {
  auto& known = event_.predecessors;
  if (predecessor != 0 && std::find(known.begin(), known.end(), predecessor) == known.end()) {
    known.push_back(predecessor);
  }
}

Recording Snapshot() {
  const std::lock_guard lock(recorder->lock);
  return recorder->recording;
}

void Clear() {
  const std::lock_guard lock(recorder->lock);
  recorder->recording = {};
}

}  // namespace plait::trace
