// The engine, memory, random numbers and files.

#include "base/file.h"
#include "base/file_kind.h"
#include "base/thread_budget.h"
#include "engine/trace.h"
#include "ndarray/memory.h"
#include "ndarray/random.h"
#include "operator/cpu/simd.h"
#include "python/bindings/bindings.h"
#include "python/bindings/interpreter.h"
#include "storage/pools.h"
#include "symbolic/replay.h"

namespace plait::python {

namespace {

py::tuple TakeTrace() {
  const trace::Recording recording = trace::Take();
  py::list tasks;
  for (const trace::TaskEvent& task : recording.tasks) {
    tasks.append(py::make_tuple(task.id, task.name, task.label,
                                task.stream.empty() ? py::cast(task.thread) : py::cast(task.stream),
                                task.start_ns, task.end_ns,
                                std::vector(task.predecessors.begin(), task.predecessors.end())));
  }
  py::list counters;
  for (const trace::CounterEvent& counter : recording.counters) {
    counters.append(py::make_tuple(counter.name, counter.time_ns, counter.value));
  }
  return py::make_tuple(tasks, counters, recording.dropped);
}

#ifdef __clang__
constexpr auto kCompiler = "Clang " __clang_version__;
#else
constexpr auto kCompiler = "GCC " __VERSION__;
#endif
#ifdef __OPTIMIZE__
constexpr bool kIsOptimized = true;
#else
constexpr bool kIsOptimized = false;
#endif

}  // namespace

void BindRuntime(py::module_& module) {
  AttachToInterpreter();
  module.def("wait_all", [] { Engine::Default().WaitForAll(); });
  module.def("drain", [] { Engine::Default().Drain(); });
  module.def("set_tracing", trace::SetOn);
  module.def("take_trace", TakeTrace);
  module.def("thread_budget", ThreadBudget);
  module.def("simd_target", op::SimdTargetName);
  module.def("describe_build", [] { return std::pair(kCompiler, kIsOptimized); });
  module.def("require_device", RequireAvailable);
  module.def("count_gpus", [] {
    GpuBackend* backend = FindGpuBackend();
    return backend != nullptr ? backend->count() : 0;
  });
  module.def("count_replays", Replay::count);
  module.def("seed", Seed);
  module.def("get_random_state", GetRandomState);
  module.def("set_random_state", SetRandomState);

  module.def("empty_cache", EmptyCache);
  module.def("reset_peak_memory", [](Device device) { PoolOf(device).ResetPeak(); });
  module.def("memory_stats", [](Device device) {
    const MemoryStats stats = PoolOf(device).stats();
    return std::tuple(stats.live, stats.cached, stats.peak);
  });
  module.def("gpu_memory", [](int id) {
    const GpuMemory memory = GpuOf({Device::kGpu, id}).Memory();
    return std::pair(memory.free, memory.total);
  });

  module.def("recognize_file", RecognizeFile);
  module.def("write_atomically", [](const std::string& path, const py::iterable& pieces) {
    AtomicFile file(path);
    for (const py::handle piece : pieces) {
      const py::buffer_info bytes = piece.cast<py::buffer>().request();
      file.Write(bytes.ptr, bytes.size * bytes.itemsize);
    }
    file.Commit();
  });
}

}  // namespace plait::python
