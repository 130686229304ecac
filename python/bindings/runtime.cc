// The engine, memory, random numbers and files.

#include "base/file.h"
#include "base/thread_budget.h"
#include "ndarray/memory.h"
#include "ndarray/random.h"
#include "operator/cpu/simd.h"
#include "python/bindings/bindings.h"
#include "python/bindings/interpreter.h"
#include "storage/host.h"

namespace plait::python {

void BindRuntime(py::module_& module) {
  InstallWaitHooks();
  module.def("wait_all", [] { Engine::Default().WaitForAll(); });
  module.def("thread_budget", ThreadBudget);
  module.def("simd_target", op::SimdTargetName);
  module.def("require_device", RequireAvailable);
  module.def("seed", Seed);

  module.def("empty_cache", EmptyCache);
  module.def("reset_peak_memory", [] { HostPool().ResetPeak(); });
  module.def("memory_stats", [] {
    const MemoryStats stats = HostPool().stats();
    return std::tuple(stats.live, stats.cached, stats.peak);
  });

  module.def("write_atomically", [](const std::string& path, std::string_view bytes) {
    AtomicFile file(path);
    file.Write(bytes);
    file.Commit();
  });
}

}  // namespace plait::python
