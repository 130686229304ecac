#pragma once

// Engines other than the process's own, for tests and benchmarks.

#include <cstdint>
#include <memory>

#include "base/thread_pool.h"
#include "engine/engine.h"

namespace plait {

/// A push waits while more than either of these is pending.
struct PendingLimit {
  int64_t tasks = 2048;
  int64_t bytes = int64_t{64} << 20;
};

/// Runs each task inside its push: the reference, and the debugging mode.
std::unique_ptr<Engine> MakeSerialEngine();

/// Runs tasks on `pool`, which no other engine may use, or on the process's pool if it is null.
std::unique_ptr<Engine> MakeThreadedEngine(ThreadPool* pool, PendingLimit limit = {});

}  // namespace plait
