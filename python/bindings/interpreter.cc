#include "python/bindings/interpreter.h"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "engine/wait_hooks.h"

namespace plait::python {
namespace {

/// Set once the last `atexit` function has run: from then on only `closer` may take the lock.
std::atomic<bool> closed{false};
std::thread::id closer;
/// Threads between finding the interpreter open and getting its lock.
std::atomic<int> entering{0};

bool IsShutOut() { return closed && std::this_thread::get_id() != closer; }

[[noreturn]] void SleepForEver() {
  for (;;) pause();
}

// An exiting interpreter kills any other thread that asks for the lock, by unwinding it. That would
// abort the process at the first destructor, so the thread sleeps here instead.
template <typename Body>
auto OrSleepForEver(Body body) noexcept {
  try {
    return body();
  } catch (abi::__forced_unwind&) {
    SleepForEver();
  }
}

bool HoldsLock() { return Py_IsInitialized() != 0 && PyGILState_Check() != 0; }

void* ReleaseLock() { return HoldsLock() ? PyEval_SaveThread() : nullptr; }

void RetakeLock(void* thread) noexcept {
  if (thread == nullptr) return;
  if (IsShutOut()) SleepForEver();
  OrSleepForEver([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(thread)); });
}

void CheckSignals(void* thread) {
  if (thread == nullptr) return;
  RetakeLock(thread);
  const auto release = [](void*) { PyEval_SaveThread(); };
  const std::unique_ptr<void, decltype(release)> on_return(thread, release);
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

constexpr WaitHooks kHooks = {ReleaseLock, CheckSignals, RetakeLock};

void Close() {
  closer = std::this_thread::get_id();
  closed = true;
  for (const HostWait unlocked; entering > 0;) std::this_thread::yield();
}

// The engine drains itself before any fork, but by then Python holds locks that tasks may need:
// its own, and those that modules such as `logging` take in their hooks. The latest hook runs
// first, so ours is added again once there are more modules.
void DrainFirstAtFork() {
  static Py_ssize_t modules_then = 0;
  const Py_ssize_t modules = PyDict_Size(PyImport_GetModuleDict());
  if (modules <= modules_then) return;
  modules_then = modules;
  const py::cpp_function drain([] { Engine::Default().Drain(); });
  py::module_::import("os").attr("register_at_fork")(py::arg("before") = drain);
}

}  // namespace

void AttachToInterpreter() {
  SetWaitHooks(&kHooks);
  pthread_atfork(nullptr, nullptr, [] { entering = 0; });

  // `atexit` drops its arguments after it has called every function, any of which may use Plait.
  py::module_::import("atexit").attr("register")(py::cpp_function([](py::handle) {}),
                                                 py::capsule(Close));
  DrainFirstAtFork();
}

Entry::Entry() {
  ++entering;
  const bool open = !closed || HoldsLock();
  if (open) state_ = OrSleepForEver(PyGILState_Ensure);
  --entering;
  PLAIT_CHECK(open, "the interpreter is exiting");
}

Entry::~Entry() {
  OrSleepForEver([&] { PyGILState_Release(state_); });
}

py::object Entry::Apply(const py::object& function, const py::tuple& args) {
  const auto call = [](py::handle callee, py::handle arguments) {
    PyObject* result =
        OrSleepForEver([&] { return PyObject_CallObject(callee.ptr(), arguments.ptr()); });
    return py::reinterpret_steal<py::object>(result);
  };
  if (py::object result = call(function, args)) return result;
  const py::error_already_set error;
  // On the program's own thread, Ctrl-C must stay what it is.
  if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
  const py::object format = py::module_::import("traceback").attr("format_exception");
  const py::object trace = error.trace() ? error.trace() : py::none();
  const py::object lines = call(format, py::make_tuple(error.type(), error.value(), trace));
  if (!lines) Fail(py::error_already_set().what());
  Fail(py::str("")
           .attr("join")(lines)
           .attr("rstrip")()
           .attr("encode")("utf-8", "replace")
           .cast<std::string>());
}

SharedObject Share(py::object object) {
  DrainFirstAtFork();
  return {object.release().ptr(), [](PyObject* owned) {
            try {
              const Entry entry;
              OrSleepForEver([&] { Py_DECREF(owned); });
            } catch (const Error&) {
              // The interpreter is exiting, and the object goes with it.
            }
          }};
}

}  // namespace plait::python
