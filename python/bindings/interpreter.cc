#include "python/bindings/interpreter.h"

#include <cxxabi.h>
#include <unistd.h>

#include "engine/wait_hooks.h"
#include "python/bindings/bindings.h"

namespace plait::python {
namespace {

void* ReleaseLock() {
  return Py_IsInitialized() != 0 && PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr;
}

// An exiting interpreter kills a daemon thread that asks for the lock, by unwinding it. That would
// abort the process at the first destructor, so the thread sleeps here instead.
void RetakeLock(void* thread) noexcept {
  try {
    if (thread != nullptr) PyEval_RestoreThread(static_cast<PyThreadState*>(thread));
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

void CheckSignals(void* thread) {
  if (thread == nullptr) return;
  RetakeLock(thread);
  const auto release = [](void*) { PyEval_SaveThread(); };
  const std::unique_ptr<void, decltype(release)> on_return(thread, release);
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

constexpr WaitHooks kHooks = {ReleaseLock, CheckSignals, RetakeLock};

}  // namespace

void InstallWaitHooks() { SetWaitHooks(&kHooks); }

}  // namespace plait::python
