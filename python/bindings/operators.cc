// The registry, and attributes from Python values.

#include "base/gpu.h"
#include "python/bindings/bindings.h"

namespace plait::python {

std::string AttrText(py::handle value) {
  PyObject* object = value.ptr();
  if (PyFloat_CheckExact(object)) return FormatAttr(PyFloat_AS_DOUBLE(object));
  if (!PyTuple_Check(object) && !PyList_Check(object)) return py::str(value);
  // Item by item, since a tuple's own text would spell a NumPy integer as "np.int64(3)".
  if (Py_EnterRecursiveCall(" in an attribute") != 0) throw py::error_already_set();
  const auto leave = [](PyObject* /*sequence*/) { Py_LeaveRecursiveCall(); };
  const std::unique_ptr<PyObject, decltype(leave)> on_return(object, leave);
  std::string text = "(";
  for (const py::handle item : value) text += (text.size() > 1 ? ", " : "") + AttrText(item);
  return text + (py::len(value) == 1 ? ",)" : ")");
}

Attrs ToAttrs(const py::dict& values) {
  Attrs attrs;
  for (const auto& [key, value] : values) attrs[key.cast<std::string>()] = AttrText(value);
  return attrs;
}

void BindOperators(py::module_& module) {
  py::class_<Port>(module, "Port")
      .def_readonly("name", &Port::name)
      .def_readonly("doc", &Port::doc)
      .def_readonly("is_list", &Port::is_list);
  py::class_<AttrInfo>(module, "AttrInfo")
      .def_readonly("name", &AttrInfo::name)
      .def_readonly("summary", &AttrInfo::summary)
      .def_readonly("doc", &AttrInfo::doc);
  py::class_<Op, std::shared_ptr<Op>>(module, "Op")
      .def_readonly("name", &Op::name)
      .def_readonly("doc", &Op::doc)
      .def_readonly("inputs", &Op::inputs)
      .def_readonly("outputs", &Op::outputs)
      .def_readonly("list_length_attr", &Op::list_length_attr)
      .def_property_readonly("takes_any_attrs",
                             [](const Op& op) { return op.specialize != nullptr; })
      .def_property_readonly("has_gpu_kernel",
                             [](const Op& op) { return static_cast<bool>(op.gpu_kernel); })
      .def_property_readonly("attrs", &Op::DescribeAttrs)
      .def("validate", &Op::Validate);

  module.def("operator_names", Op::Names);
  module.def("describe_operator", Op::Get, py::return_value_policy::reference);
  module.def("load_gpu_library", LoadGpuLibrary);
  module.def("attr_text", AttrText);
}

}  // namespace plait::python
