#include "python/bindings/bindings.h"

PYBIND11_MODULE(_core, module) {
  using namespace plait::python;  // NOLINT(google-build-using-namespace)
  module.doc() = "Plait's compiled core. Private: use the `plait` package.";
  module.attr("__version__") = PLAIT_VERSION;
  py::register_exception<plait::Error>(module, "MXNetError", PyExc_RuntimeError);
  BindRuntime(module);
  BindOperators(module);
  BindArrayType(module);
  BindArrayFunctions(module);
  BindCalls(module);
  BindAutograd(module);
  BindDlpack(module);
  BindSymbols(module);
  BindCallbacks(module);
}
