// Calling an operator on arrays. Sorting a call's arguments and parsing its attributes cost several
// times as much as a small kernel, so each is done once for each form of call.

#include <string>
#include <unordered_map>
#include <utility>

#include "python/bindings/sparse.h"

namespace plait::python {
namespace {

// A learning rate that changes every step makes new entries for ever.
constexpr size_t kMostCachedCalls = 4096;

bool IsSequence(py::handle x) { return PyTuple_Check(x.ptr()) || PyList_Check(x.ptr()); }

/// Bytes that are the same for two calls only if the calls differ in nothing but their arrays.
class CallKey {
 public:
  explicit CallKey(const void* callee) { Put(callee); }

  void Add(PyObject* value) {
    if (AsTracked(value) != nullptr) return Put('a');
    Put(Py_TYPE(value));
    if (PyFloat_CheckExact(value)) return Put(PyFloat_AS_DOUBLE(value));
    if (value == Py_None || PyBool_Check(value)) return Put(value == Py_True);
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      Put(PyLong_AsLongLongAndOverflow(value, &overflow));
      Put(overflow);
      if (overflow == 0) return;
    } else if (IsSequence(value)) {
      const py::tuple items = py::reinterpret_borrow<py::object>(value);
      Put(items.size());
      // Nesting is rare, and may have no end.
      for (const py::handle x : items) IsSequence(x) ? AddText(x) : Add(x.ptr());
      return;
    } else if (PyObject_CheckBuffer(value) != 0 && PySequence_Check(value) != 0) {
      AddBytes(value);  // The text of a NumPy array is rounded, and may leave most of it out.
    }
    if (IsSparse(value)) return void(has_sparse_ = true);
    AddText(value);
  }
  bool has_sparse() const { return has_sparse_; }
  template <typename T>
  void Put(T value) {
    const auto* first = reinterpret_cast<const char*>(&value);
    bytes_.append(first, first + sizeof(value));  // NOLINT(bugprone-sizeof-expression)
  }

  bool operator==(const CallKey& other) const { return view() == other.view(); }
  struct Hash {
    size_t operator()(const CallKey& key) const {
      return std::hash<std::string_view>()(key.view());
    }
  };

 private:
  void AddText(py::handle value) {
    const py::str text(value);
    Py_ssize_t size = 0;
    const char* first = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (first == nullptr) throw py::error_already_set();
    Put(size);
    bytes_.append(first, first + size);
  }
  void AddBytes(PyObject* buffer) {
    const auto copy = py::reinterpret_steal<py::bytes>(PyBytes_FromObject(buffer));
    if (!copy) throw py::error_already_set();
    const std::string_view bytes = copy;
    Put(bytes.size());
    bytes_.append(bytes.begin(), bytes.end());
  }
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

  SmallVector<char, 256> bytes_;
  bool has_sparse_ = false;
};

/// One form of call.
struct Form {
  OperationPtr operation;
  /// For each input, its place among the arguments: those by position, then those by name.
  SmallVector<size_t, 6> inputs{};
  /// Its address is in the key, so no other object may take that.
  py::object callee{};
};

/// Gives a copy, since another thread may empty the cache whenever Python runs.
Form Remembered(const CallKey& key, FunctionRef<Form()> make) {
  static auto* cache = new std::unordered_map<CallKey, Form, CallKey::Hash>();  // Under the GIL.
  if (const auto found = cache->find(key); found != cache->end()) return found->second;
  Form form = make();
  if (form.operation->op().specialize != nullptr) return form;  // It has state.
  if (cache->size() >= kMostCachedCalls) cache->clear();
  return (*cache)[key] = std::move(form);
}

/// Python's `sort(operator, args, kwargs)` and `resolve(ctx)`.
py::handle sort_call;
py::handle resolve_context;

Form Sort(py::handle callee, const py::tuple& args, const py::dict& kwargs) {
  const py::tuple sorted = sort_call(callee, args, kwargs);
  const auto by_position = sorted[1].cast<size_t>();
  const py::dict named = sorted[2];
  const size_t count = by_position + named.size();
  Form form{Operation::Make(sorted[0].cast<const Op&>(), ToAttrs(sorted[3]), count)};
  form.callee = py::reinterpret_borrow<py::object>(callee);
  const Operation& operation = *form.operation;
  const py::list keys(kwargs);
  for (size_t i = 0; i < count; ++i) {
    if (i < by_position) {
      form.inputs.push_back(i);
      continue;
    }
    const auto index = static_cast<int>(i);
    const py::str name = index < operation.num_inputs() ? operation.InputName(index) : "";
    PLAIT_CHECK(named.contains(name), operation.Blame(), "takes the inputs ",
                StrJoin(operation.InputNames()), ", got ", by_position, " by position and ",
                py::str(py::list(named)).cast<std::string>(), " by name");
    form.inputs.push_back(args.size() + keys.attr("index")(name).cast<size_t>());
  }
  return form;
}

Tracked* RequireArray(const Operation& operation, py::handle object) {
  if (Tracked* array = AsTracked(object.ptr())) return array;
  throw py::type_error(
      StrCat(operation.Blame(), "expected an NDArray, got ", Py_TYPE(object.ptr())->tp_name));
}

py::object Call(py::handle callee, const py::tuple& args, const py::dict& kwargs) {
  SmallVector<PyObject*, 12> arguments;
  CallKey key(callee.ptr());
  key.Put(args.size());
  for (const py::handle value : args) {
    arguments.push_back(value.ptr());
    key.Add(value.ptr());
  }
  py::handle out = Py_None;
  py::handle ctx = Py_None;
  for (const auto& [name, value] : kwargs) {
    arguments.push_back(value.ptr());
    key.Add(name.ptr());
    key.Add(value.ptr());
    if (PyUnicode_CompareWithASCIIString(name.ptr(), "out") == 0) out = value;
    if (PyUnicode_CompareWithASCIIString(name.ptr(), "ctx") == 0) ctx = value;
  }
  if (key.has_sparse()) return CallOnSparse(callee.attr("name"), args, kwargs);
  const Form form = Remembered(key, [&] { return Sort(callee, args, kwargs); });
  const Operation& operation = *form.operation;

  SmallVector<Tracked*, 6> inputs;
  for (const size_t i : form.inputs) inputs.push_back(RequireArray(operation, arguments[i]));
  SmallVector<Tracked*, 2> given;
  py::object outs;  // Holds them, whatever happens to a list.
  if (IsSequence(out)) {
    outs = py::tuple(py::reinterpret_borrow<py::object>(out));
    for (const py::handle array : outs) given.push_back(RequireArray(operation, array));
  } else if (!out.is_none()) {
    given.push_back(RequireArray(operation, out));
  }
  const Device device = inputs.empty() ? resolve_context(ctx).cast<Device>() : Device();

  autograd::Results results = autograd::Invoke(form.operation, inputs, given, device);
  if (!out.is_none()) return py::reinterpret_borrow<py::object>(out);
  if (results.size() == 1) return WrapArray(std::move(results[0]));
  return py::cast(std::vector(results.begin(), results.end()));
}

PyObject* CallFromPython(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) {
  return Guard([&] {
    if (count != 3 || !PyTuple_Check(args[1]) || !PyDict_Check(args[2])) {
      throw py::type_error("call takes an operator, a tuple and a dict");
    }
    return Call(args[0], py::reinterpret_borrow<py::tuple>(args[1]),
                py::reinterpret_borrow<py::dict>(args[2]));
  });
}

}  // namespace

OperationPtr CachedOperation(const Op& op, const py::dict& attrs, size_t num_inputs) {
  CallKey key(&op);
  key.Put(num_inputs);
  for (const auto& [name, value] : attrs) {
    key.Add(name.ptr());
    key.Add(value.ptr());
  }
  const auto make = [&] { return Form{Operation::Make(op, ToAttrs(attrs), num_inputs)}; };
  return Remembered(key, make).operation;
}

OperationPtr ScalarOperation(const Op& op, py::handle scalar) {
  CallKey key(&op);
  key.Put(SIZE_MAX);  // Where `CachedOperation` has the number of inputs.
  key.Add(scalar.ptr());
  const auto make = [&] { return Form{Operation::Make(op, {{"scalar", AttrText(scalar)}})}; };
  return Remembered(key, make).operation;
}

void BindCalls(py::module_& module) {
  static PyMethodDef functions[] = {
      {"call", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(CallFromPython)),
       METH_FASTCALL, nullptr},
      {},
  };
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw py::error_already_set();
  module.def("set_call_helpers", [](py::function sort, py::function resolve) {
    sort_call = sort.release();
    resolve_context = resolve.release();
  });
}

}  // namespace plait::python
