#include "python/bindings/bindings.h"

namespace {

pybind11::handle error_type;

// A message may quote a path or part of a file, and those need not be UTF-8.
void TranslateError(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const plait::Error& error) {
    const pybind11::bytes message(error.what());
    pybind11::set_error(error_type, message.attr("decode")("utf-8", "backslashreplace"));
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  using namespace plait::python;  // NOLINT(google-build-using-namespace)
  module.doc() = "Plait's compiled core. Private: use the `plait` package.";
  module.attr("__version__") = PLAIT_VERSION;
  error_type = py::exception<plait::Error>(module, "MXNetError", PyExc_RuntimeError).release();
  py::register_exception_translator(TranslateError);
  BindRuntime(module);
  BindOperators(module);
  BindArrayType(module);
  BindArrayFunctions(module);
  BindCalls(module);
  BindAutograd(module);
  BindSparse(module);
  BindText(module);
  BindKvstore(module);
  BindDlpack(module);
  BindSymbols(module);
  BindCallbacks(module);
  BindGroups(module);
  BindImageBatches(module);
  BindRecords(module);
}
