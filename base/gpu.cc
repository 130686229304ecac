#include "base/gpu.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <string>

#include "base/env.h"
#include "base/error.h"
#include "base/library_path.h"

namespace plait {
namespace {

/// The result of a step that is tried once.
template <typename T>
struct Attempt {
  T* result = nullptr;
  std::string fault;
};

std::atomic<GpuBackend*> substitute{nullptr};
std::atomic<bool> driver_started{false};
bool forked_from_driver = false;

[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked_from_driver = driver_started; });

std::string LibraryPath() {
  return GetEnv("PLAIT_CUDA_LIBRARY").value_or(PathOfLibrary("libplait_cuda.so"));
}

Attempt<void> Load() {
  const std::string path = LibraryPath();
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return {library, {}};
  const std::string cause = dlerror();
  if (cause.rfind(path + ": cannot open", 0) != 0) {
    return {nullptr, "the GPU back end needs CUDA 13, NVRTC, cuBLAS and cuDNN 9, but " + cause};
  }
  return {nullptr, "this Plait was built without its GPU back end (there is no " + path +
                       "); build it again with PLAIT_CUDA=ON"};
}

const Attempt<void>& Library() {
  static const auto* library = new Attempt<void>(Load());
  return *library;
}

Attempt<GpuBackend> Open() {
  if (Library().result == nullptr) return {nullptr, Library().fault};
  void* open = dlsym(Library().result, "plait_open_gpu_backend");
  if (open == nullptr) return {nullptr, LibraryPath() + " is not Plait's GPU back end"};
  try {
    GpuBackend* backend = reinterpret_cast<OpenGpuBackend*>(open)();
    driver_started = true;
    return {backend, {}};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

const Attempt<GpuBackend>& Backend() {
  static const auto* backend = new Attempt<GpuBackend>(Open());
  return *backend;
}

}  // namespace

void LoadGpuLibrary() { PLAIT_CHECK(Library().result != nullptr, Library().fault); }

GpuBackend* FindGpuBackend() {
  if (GpusAreWithParent()) return nullptr;
  return substitute != nullptr ? substitute.load() : Backend().result;
}

Gpu& GpuOf(Device device) {
  PLAIT_CHECK(!GpusAreWithParent(), "cannot use ", device,
              ": this process was forked after its parent had started CUDA, which does not survive "
              "a fork. Fork before the first use of a GPU, or start the process by 'spawn'");
  GpuBackend* backend = FindGpuBackend();
  PLAIT_CHECK(backend != nullptr, "cannot use ", device, ": ", Backend().fault);
  PLAIT_CHECK(0 <= device.id && device.id < backend->count(), "cannot use ", device,
              ": the machine has ", backend->count(), " GPU(s), numbered from 0");
  return backend->gpu(device.id);
}

void SubstituteGpuBackend(GpuBackend& backend) {
  substitute = &backend;
  driver_started = true;
}

bool GpusAreWithParent() { return forked_from_driver; }

}  // namespace plait
