#pragma once

// What the files of the extension module `plait._core` share.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ndarray/autograd/tracked.h"

namespace plait::python {

namespace py = pybind11;
using autograd::Tracked;

void BindRuntime(py::module_& module);
void BindOperators(py::module_& module);
void BindArrayType(py::module_& module);
void BindArrayFunctions(py::module_& module);
void BindCalls(py::module_& module);
void BindAutograd(py::module_& module);
void BindSparse(py::module_& module);
void BindDlpack(py::module_& module);
void BindSymbols(py::module_& module);
void BindGroups(py::module_& module);
void BindKvstore(py::module_& module);
void BindCallbacks(py::module_& module);
void BindRecords(py::module_& module);
void BindImageBatches(py::module_& module);
void BindText(py::module_& module);

/// What a dense `NDArray` object holds; null for any other object.
Tracked* AsTracked(PyObject* object);
/// The same for an argument, which fails if it is a sparse array.
Tracked* AsDense(PyObject* object);
bool IsSparse(PyObject* object);
/// A new `NDArray` object, or None for no array.
py::object WrapArray(Tracked array);

/// The text that MXNet would store for a Python value.
std::string AttrText(py::handle value);
Attrs ToAttrs(const py::dict& values);
/// `Operation::Make`, remembering recent results so that a repeated call parses nothing.
OperationPtr CachedOperation(const Op& op, const py::dict& attrs, size_t num_inputs);
/// The same for an operator of one input whose attribute is `scalar`.
OperationPtr ScalarOperation(const Op& op, py::handle scalar);

/// Runs `body`, turning what it throws into a Python exception.
template <typename Body>
PyObject* Guard(Body body) {
  try {
    return body().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::exception&) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

}  // namespace plait::python

namespace pybind11::detail {

/// An `NDArray` object with its place on the tape. A reference is to the object's own.
template <>
struct type_caster<plait::python::Tracked> {
  using Tracked = plait::python::Tracked;
  static constexpr auto name = const_name("NDArray");
  template <typename T>
  using cast_op_type = pybind11::detail::cast_op_type<T>;

  bool load(handle object, bool /*convert*/) {
    value = plait::python::AsDense(object.ptr());
    return value != nullptr;
  }
  static handle cast(Tracked array, return_value_policy /*policy*/, handle /*parent*/) {
    return plait::python::WrapArray(std::move(array)).release();
  }
  operator Tracked*() { return value; }
  operator Tracked&() { return *value; }

  Tracked* value = nullptr;
};

/// The array alone, which nothing records; None for no array.
template <>
struct type_caster<plait::NDArray> {
  PYBIND11_TYPE_CASTER(plait::NDArray, const_name("NDArray"));

  bool load(handle object, bool /*convert*/) {
    const plait::python::Tracked* tracked = plait::python::AsDense(object.ptr());
    if (tracked != nullptr) value = tracked->array();
    return tracked != nullptr;
  }
  static handle cast(plait::NDArray array, return_value_policy /*policy*/, handle /*parent*/) {
    return plait::python::WrapArray(plait::python::Tracked(std::move(array))).release();
  }
};

/// A tuple of int, or None if the rank is unknown.
template <>
struct type_caster<plait::Shape> {
  PYBIND11_TYPE_CASTER(plait::Shape, const_name("tuple[int, ...]"));

  bool load(handle object, bool convert) {
    make_caster<std::vector<int64_t>> extents;
    if (!extents.load(object, convert)) return false;
    for (const int64_t extent : cast_op<std::vector<int64_t>&>(extents)) value.push_back(extent);
    return true;
  }
  static handle cast(const plait::Shape& shape, return_value_policy /*policy*/, handle /*parent*/) {
    if (!shape.has_rank()) return none().release();
    tuple extents(shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) extents[axis] = shape[axis];
    return extents.release();
  }
};

/// The dtype's name, or None if it is unknown.
template <>
struct type_caster<plait::DType> {
  PYBIND11_TYPE_CASTER(plait::DType, const_name("str"));

  bool load(handle object, bool /*convert*/) {
    return isinstance<str>(object) && plait::ParseAttr(object.cast<std::string>(), value);
  }
  static handle cast(plait::DType dtype, return_value_policy /*policy*/, handle /*parent*/) {
    if (dtype == plait::DType::kUnknown) return none().release();
    return str(plait::Name(dtype)).release();
  }
};

/// The pair (type code, id).
template <>
struct type_caster<plait::Device> {
  PYBIND11_TYPE_CASTER(plait::Device, const_name("tuple[int, int]"));

  bool load(handle object, bool /*convert*/) {
    const auto [type, id] = object.cast<std::pair<int32_t, int32_t>>();
    value = {static_cast<plait::Device::Type>(type), id};
    return true;
  }
  static handle cast(plait::Device device, return_value_policy /*policy*/, handle /*parent*/) {
    return make_tuple(int{device.type}, device.id).release();
  }
};

}  // namespace pybind11::detail
