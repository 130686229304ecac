#include "ndarray/memory.h"

#include "engine/engine.h"
#include "engine/trace.h"
#include "storage/host.h"

namespace plait {

Buffer AllocateHost(int64_t bytes) {
  Buffer buffer = HostPool().TryAllocate(bytes);
  if (!buffer) {
    Engine::Default().Drain();
    buffer = HostPool().TryAllocate(bytes);
    PLAIT_CHECK(buffer, "out of memory: cannot allocate ", bytes, " bytes, with ",
                HostPool().stats().live, " in use");
  }
  TraceMemory();
  return buffer;
}

void EmptyCache() {
  Engine::Default().Drain();
  HostPool().ReleaseCache();
  TraceMemory();
}

void TraceMemory() {
  if (!trace::IsOn()) return;
  const MemoryStats stats = HostPool().stats();
  trace::RecordCounter("host live bytes", stats.live);
  trace::RecordCounter("host cached bytes", stats.cached);
}

}  // namespace plait
