// The base class of `NDArray`, on Python's own C API: through pybind11, making the object and
// dispatching `a + b` would cost more than the addition.

#include <array>
#include <new>

#include "python/bindings/sparse.h"

namespace plait::python {
namespace {

struct ArrayObject {
  PyObject_HEAD Tracked tracked;
};

PyTypeObject* base_type = nullptr;
/// The class of dense arrays, written in Python. Its subclasses are the sparse arrays, which hold a
/// placeholder here.
PyTypeObject* array_class = nullptr;

Tracked& Held(PyObject* self) { return reinterpret_cast<ArrayObject*>(self)->tracked; }
const NDArray& Self(PyObject* self) { return Held(self).array(); }

void Deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Held(self).~Tracked();
  type->tp_free(self);
  Py_DECREF(type);
}

/// The operators behind one Python operator.
struct Arithmetic {
  Arithmetic(const char* arrays, const char* scalar_right, const char* scalar_left)
      : on_arrays(Operation::Make(Op::Get(arrays), {})),
        scalar_right(Op::Get(scalar_right)),
        scalar_left(Op::Get(scalar_left)) {}

  OperationPtr on_arrays;
  const Op& scalar_right;
  const Op& scalar_left;
};

// The comparisons come first, in the order of Python's own codes for them.
enum Sign : uint8_t { kLt, kLe, kEq, kNe, kGt, kGe, kAdd, kSub, kMul, kDiv, kMod, kPow };

const Arithmetic& ArithmeticFor(int sign) {
  static const auto* const table = new std::array<Arithmetic, 12>{{
      {"broadcast_lesser", "_lesser_scalar", "_greater_scalar"},
      {"broadcast_lesser_equal", "_lesser_equal_scalar", "_greater_equal_scalar"},
      {"broadcast_equal", "_equal_scalar", "_equal_scalar"},
      {"broadcast_not_equal", "_not_equal_scalar", "_not_equal_scalar"},
      {"broadcast_greater", "_greater_scalar", "_lesser_scalar"},
      {"broadcast_greater_equal", "_greater_equal_scalar", "_lesser_equal_scalar"},
      {"broadcast_add", "_plus_scalar", "_plus_scalar"},
      {"broadcast_sub", "_minus_scalar", "_rminus_scalar"},
      {"broadcast_mul", "_mul_scalar", "_mul_scalar"},
      {"broadcast_div", "_div_scalar", "_rdiv_scalar"},
      {"broadcast_mod", "_mod_scalar", "_rmod_scalar"},
      {"broadcast_power", "_power_scalar", "_rpower_scalar"},
  }};
  return (*table)[sign];
}

// NumPy's scalars are numbers with no length; its arrays have one.
bool IsScalar(PyObject* object) {
  return PyNumber_Check(object) != 0 && PyObject_HasAttrString(object, "__len__") == 0;
}

// The text of a NumPy float is the shortest that its own precision reads back, not its value.
py::object Exactly(PyObject* scalar) {
  if (PyIndex_Check(scalar) != 0) return py::reinterpret_borrow<py::object>(scalar);
  PyObject* value = PyNumber_Float(scalar);
  if (value == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(value);
}

bool IsOperand(PyObject* scalar) {
  if (PyFloat_Check(scalar) || PyLong_Check(scalar) || IsScalar(scalar)) return true;
  // Left to Python, `==` with a list or a NumPy array would quietly be False.
  if (PySequence_Check(scalar) != 0 && !PyUnicode_Check(scalar)) {
    throw py::type_error(StrCat("an NDArray cannot be combined with a ", Py_TYPE(scalar)->tp_name,
                                "; convert one with nd.array or asnumpy"));
  }
  return false;
}

py::object NotImplemented() { return py::reinterpret_borrow<py::object>(Py_NotImplemented); }

py::object ApplyToSparse(const Arithmetic& arithmetic, py::handle a, py::handle b, bool in_place) {
  const auto is_array = [](py::handle x) { return PyObject_TypeCheck(x.ptr(), base_type) != 0; };
  py::dict kwargs;
  if (in_place) kwargs["out"] = a;
  if (is_array(a) && is_array(b)) {
    return CallOnSparse(py::str(arithmetic.on_arrays->op().name), py::make_tuple(a, b), kwargs);
  }
  const Op& op = is_array(a) ? arithmetic.scalar_right : arithmetic.scalar_left;
  if (!is_array(a)) std::swap(a, b);
  if (!IsOperand(b.ptr())) return NotImplemented();
  return CallOnSparse(py::str(op.name), py::make_tuple(a, Exactly(b.ptr())), kwargs);
}

py::object Apply(int sign, PyObject* left, PyObject* right, bool in_place) {
  const Arithmetic& arithmetic = ArithmeticFor(sign);
  Tracked* const a = AsTracked(left);
  const Tracked* const b = AsTracked(right);
  const Span<Tracked* const> given(&a, in_place ? 1 : 0);
  autograd::Results results;
  if (a != nullptr && b != nullptr) {
    results = autograd::Invoke(arithmetic.on_arrays, {a, b}, given);
  } else if (IsSparse(left) || IsSparse(right)) {
    return ApplyToSparse(arithmetic, left, right, in_place);
  } else {
    PyObject* scalar = a != nullptr ? right : left;
    if (!IsOperand(scalar)) return NotImplemented();
    const Op& op = a != nullptr ? arithmetic.scalar_right : arithmetic.scalar_left;
    const OperationPtr operation = ScalarOperation(op, Exactly(scalar));
    results = autograd::Invoke(operation, {a != nullptr ? a : b}, given);
  }
  return in_place ? py::reinterpret_borrow<py::object>(left) : WrapArray(std::move(results[0]));
}

template <Sign kSign, bool kInPlace>
PyObject* Binary(PyObject* left, PyObject* right) {
  return Guard([&] { return Apply(kSign, left, right, kInPlace); });
}

PyObject* Power(PyObject* left, PyObject* right, PyObject* modulus) {
  return modulus == Py_None ? Binary<kPow, false>(left, right) : Py_NewRef(Py_NotImplemented);
}

PyObject* Compare(PyObject* left, PyObject* right, int sign) {
  return Guard([&] { return Apply(sign, left, right, false); });
}

// `==` compares elements, so arrays hash by identity.
Py_hash_t Hash(PyObject* self) { return PyBaseObject_Type.tp_hash(self); }

template <void (NDArray::*kWait)() const>
PyObject* Wait(PyObject* self, PyObject* /*no_arguments*/) {
  return Guard([&] { return (Self(self).*kWait)(), py::none(); });
}

template <auto kGetter>
PyObject* Get(PyObject* self, void* /*closure*/) {
  return Guard([&] { return py::cast((Self(self).*kGetter)()); });
}

PyMethodDef methods[] = {
    {"wait_to_read", Wait<&NDArray::WaitToRead>, METH_NOARGS,
     "Waits until the value is computed. Raises the error, if any, that spoiled it."},
    {"wait_to_write", Wait<&NDArray::WaitToWrite>, METH_NOARGS,
     "Waits until all pending work that reads or writes the array is done."},
    {},
};

PyGetSetDef properties[] = {
    {"shape", Get<&NDArray::shape>, nullptr, "The extents. Waits if they depend on values.",
     nullptr},
    {"_dtype", Get<&NDArray::dtype>, nullptr, nullptr, nullptr},
    {"_device", Get<&NDArray::device>, nullptr, nullptr, nullptr},
    {},
};

template <typename T>
PyType_Slot Slot(int id, T* value) {
  return {id, reinterpret_cast<void*>(value)};
}

py::object NewArray(PyTypeObject* type, Tracked array) {
  PyObject* object = type->tp_alloc(type, 0);
  if (object == nullptr) throw py::error_already_set();
  new (&Held(object)) Tracked(std::move(array));
  return py::reinterpret_steal<py::object>(object);
}

}  // namespace

Tracked* AsTracked(PyObject* object) {
  return Py_TYPE(object) == array_class ? &Held(object) : nullptr;
}

Tracked* AsDense(PyObject* object) {
  if (!IsSparse(object)) return AsTracked(object);
  throw py::type_error(StrCat("a ", Py_TYPE(object)->tp_name,
                              " cannot be used here; make it dense with tostype('default')"));
}

bool IsSparse(PyObject* object) {
  return Py_TYPE(object) != array_class && PyObject_TypeCheck(object, base_type);
}

py::object WrapArray(Tracked array) {
  return array.array() ? NewArray(array_class, std::move(array)) : py::none();
}

void BindArrayType(py::module_& module) {
  PyType_Slot slots[] = {
      Slot(Py_tp_dealloc, Deallocate),
      Slot(Py_tp_methods, methods),
      Slot(Py_tp_getset, properties),
      Slot(Py_tp_hash, Hash),
      Slot(Py_tp_richcompare, Compare),
      Slot(Py_nb_add, Binary<kAdd, false>),
      Slot(Py_nb_subtract, Binary<kSub, false>),
      Slot(Py_nb_multiply, Binary<kMul, false>),
      Slot(Py_nb_true_divide, Binary<kDiv, false>),
      Slot(Py_nb_remainder, Binary<kMod, false>),
      Slot(Py_nb_power, Power),
      Slot(Py_nb_inplace_add, Binary<kAdd, true>),
      Slot(Py_nb_inplace_subtract, Binary<kSub, true>),
      Slot(Py_nb_inplace_multiply, Binary<kMul, true>),
      Slot(Py_nb_inplace_true_divide, Binary<kDiv, true>),
      Slot(Py_nb_inplace_remainder, Binary<kMod, true>),
      {},
  };
  PyType_Spec spec = {"plait._core.ArrayBase", sizeof(ArrayObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  PyObject* type = PyType_FromSpec(&spec);
  if (type == nullptr) throw py::error_already_set();
  array_class = base_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("ArrayBase") = py::handle(type);
  module.def("array_class", [] { return py::handle(reinterpret_cast<PyObject*>(array_class)); });
  module.def("new_sparse", [](const py::type& subclass, const NDArray& like) {
    return NewArray(reinterpret_cast<PyTypeObject*>(subclass.ptr()), Tracked(like));
  });
  module.def("set_array_class", [](py::type subclass) {
    array_class = reinterpret_cast<PyTypeObject*>(subclass.release().ptr());
  });
}

}  // namespace plait::python
