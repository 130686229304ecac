// The process's engine, and how it lives through fork and exit.

#include <pthread.h>

#include <cstdlib>

#include "base/env.h"
#include "engine/factory.h"

namespace plait {

struct detail::EngineInternals {
  static Engine* Start() {
    static Engine* const engine = Make().release();  // Its threads outlast static destructors.
    pthread_atfork([] { engine->BeforeFork(); }, [] { engine->AfterFork(false); },
                   [] { engine->AfterFork(true); });
    std::atexit([] { engine->Abandon(); });
    return engine;
  }

  static std::unique_ptr<Engine> Make() {
    const std::string type = GetEnv("MXNET_ENGINE_TYPE").value_or("ThreadedEngine");
    if (type == "NaiveEngine") return MakeSerialEngine();
    PLAIT_CHECK(type == "ThreadedEngine" || type == "ThreadedEnginePerDevice",
                "MXNET_ENGINE_TYPE must be NaiveEngine, ThreadedEngine or ThreadedEnginePerDevice, "
                "got '",
                type, "'");
    PendingLimit limit;
    limit.tasks = GetEnvInt("PLAIT_MAX_PENDING_TASKS", 1).value_or(limit.tasks);
    limit.bytes = GetEnvInt("PLAIT_MAX_PENDING_BYTES", 1).value_or(limit.bytes);
    return MakeThreadedEngine(nullptr, limit);
  }
};

Engine& Engine::Default() {
  static Engine* const engine = detail::EngineInternals::Start();
  return *engine;
}

}  // namespace plait
