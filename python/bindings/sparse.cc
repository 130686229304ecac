// What the sparse arrays, which are written in Python, need from the core.

#include "python/bindings/sparse.h"

#include <utility>

namespace plait::python {
namespace {

/// Python's `apply(name, args, kwargs)`.
py::handle apply_to_sparse;

/// Only Python's objects and calls hold a tape, so this is used and dropped under its lock.
class SparseGradient final : public autograd::RowReceiver {
 public:
  explicit SparseGradient(py::object array) : array(std::move(array)) {}

  void Receive(const RowGradient& gradient, Req request) override {
    array.attr("_receive")(gradient.rows, gradient.ids, request == Req::kAdd);
  }

  const py::object array;
};

}  // namespace

SparseArray FromRecord(const SparseRecord& record) {
  const auto& [storage, shape, data, indices, indptr] = record;
  return {static_cast<Storage>(storage), shape, data, indices, indptr.value_or(NDArray())};
}

SparseRecord ToRecord(const SparseArray& x) {
  return {static_cast<int>(x.storage), x.shape, x.data, x.indices, x.indptr};
}

py::object CallOnSparse(py::handle name, const py::tuple& args, const py::dict& kwargs) {
  return apply_to_sparse(name, args, kwargs);
}

py::object GradientOf(const Tracked& array) {
  const auto* sparse = static_cast<const SparseGradient*>(array.receiver());
  return sparse != nullptr ? sparse->array : py::cast(array.gradient());
}

void BindSparse(py::module_& module) {
  module.def("set_sparse_caller", [](py::function apply) { apply_to_sparse = apply.release(); });
  module.def("check_format", [](const SparseRecord& x) { CheckFormat(FromRecord(x)); });
  module.def("to_dense", [](const SparseRecord& x) { return ToDense(FromRecord(x)); });
  module.def("placeholder", [](const Shape& shape, DType dtype, Device device) {
    CountBytes(shape, dtype);  // Fails on an impossible shape.
    return NDArray::Placeholder(shape, dtype, device);
  });
  module.def("version", [](const NDArray& array) { return array.version(); });

  module.def("has_history", [](const Tracked& x) { return static_cast<bool>(x.origin()); });
  module.def("with_history", [](const NDArray& array, const Tracked& source) {
    return Tracked(array, source.origin());
  });
  module.def("mark_sparse", [](Tracked& x, const NDArray& like, py::object gradient, int request) {
    x.Mark(like, static_cast<Req>(request), std::make_shared<SparseGradient>(std::move(gradient)));
  });
}

}  // namespace plait::python
