#pragma once

// Living beside the interpreter's lock, its signals and its end.

#include <memory>

#include "python/bindings/bindings.h"

namespace plait::python {

/// Makes every wait in the engine release the interpreter's lock and answer to Ctrl-C, and
/// prepares for fork and exit.
void AttachToInterpreter();

/// Holds the interpreter's lock, from any thread. Fails if the interpreter is exiting.
class Entry {
 public:
  Entry();
  ~Entry();
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  /// Calls a method. An exception becomes an `Error` that holds its traceback, so that no Python
  /// object travels through the engine.
  template <typename... Args>
  py::object Call(py::handle object, const char* method, Args&&... args) const {
    return Apply(object.attr(method), py::make_tuple(std::forward<Args>(args)...));
  }

 private:
  static py::object Apply(const py::object& function, const py::tuple& args);

  PyGILState_STATE state_;
};

/// Owns a Python object, and may be dropped on any thread.
using SharedObject = std::shared_ptr<PyObject>;
SharedObject Share(py::object object);

}  // namespace plait::python
