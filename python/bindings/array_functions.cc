// Making, viewing, reading and saving arrays.

#include <cstring>
#include <sstream>
#include <variant>

#include "ndarray/array_file.h"
#include "ndarray/transfer.h"
#include "python/bindings/sparse.h"

namespace plait::python {
namespace {

/// The bytes of a C-contiguous Python object.
class Bytes {
 public:
  Bytes(const py::object& object, int access, int64_t expected) {
    if (PyObject_GetBuffer(object.ptr(), &view_, access) != 0) throw py::error_already_set();
    if (view_.len == expected) return;
    PyBuffer_Release(&view_);
    Fail("expected a buffer of ", expected, " bytes, got ", view_.len);
  }
  ~Bytes() { PyBuffer_Release(&view_); }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;

  void* data() const { return view_.buf; }

 private:
  Py_buffer view_{};
};

NDArray FromBuffer(const py::object& source, const Shape& shape, DType dtype, Device device) {
  NDArray array = NDArray::Empty(
      shape, dtype, device, device.is_host() ? Reuse::kInStreamOrder : Reuse::kPreferablyQuiet);
  const Bytes bytes(source, PyBUF_SIMPLE, array.nbytes());
  const NDArray on_host = device.is_host() ? array : NDArray::Empty(shape, dtype, kStaging);
  std::memcpy(on_host.tensor().address, bytes.data(), array.nbytes());
  if (!device.is_host()) Transfer(on_host, array);
  return array;
}

void ToBuffer(const NDArray& array, const py::object& target) {
  const Bytes bytes(target, PyBUF_WRITABLE, array.nbytes());
  PLAIT_CHECK(array.nbytes() == 0 || array.tensor().address != nullptr,
              "the array has no elements");
  array.Read([&](const Tensor& x) { std::memcpy(bytes.data(), x.address, x.nbytes()); });
}

/// What an operator that only changes the shape would give, with no copy.
Tracked ViewBy(const Op& op, Tracked& base, const py::dict& attrs) {
  const OperationPtr operation = CachedOperation(op, attrs, 1);
  Shape in = base.array().shape();
  Shape out = Shape::Unknown();
  try {
    operation->Infer({&in, 1}, {&out, 1});
    return base.View(base.array().Reshaped(out), operation);
  } catch (const Error& error) {
    Fail(operation->Blame({in}), error.what());
  }
}

using Records = std::vector<std::variant<NDArray, SparseRecord>>;

auto Unpack(const ArrayList& list) {
  Records records(list.arrays.begin(), list.arrays.end());
  for (const auto& [place, array] : list.sparse) records[place] = ToRecord(array);
  return std::pair(records, list.names);
}

void Save(const std::string& path, const Records& records, std::vector<std::string> names) {
  ArrayList list{{}, std::move(names)};
  for (const auto& record : records) {
    const auto* sparse = std::get_if<SparseRecord>(&record);
    if (sparse != nullptr) list.sparse.emplace(list.arrays.size(), FromRecord(*sparse));
    list.arrays.push_back(sparse != nullptr ? NDArray() : std::get<NDArray>(record));
  }
  SaveArrays(path, list);
}

}  // namespace

void BindArrayFunctions(py::module_& module) {
  module.def("empty", [](const Shape& shape, DType dtype, Device device) {
    return NDArray::Empty(shape, dtype, device);
  });
  module.def("from_buffer", FromBuffer);
  module.def("to_buffer", ToBuffer);
  module.def("copy", autograd::Copy);
  module.def("copy_to", autograd::CopyTo);
  module.def("convert", [](Tracked& x, DType dtype) {
    return autograd::CopyTo(x, dtype, x.array().device());
  });
  module.def("fill", [](Tracked& array, py::handle value) {
    Scalar scalar;
    PLAIT_CHECK(ParseAttr(AttrText(value), scalar), "cannot fill an array with ", AttrText(value));
    autograd::Fill(array, scalar);
  });

  module.def("rows", [](Tracked& x, int64_t first, int64_t last) {
    return x.View(x.array().Rows(first, last));
  });
  module.def("reshaped",
             [](Tracked& x, const Shape& shape) { return x.View(x.array().Reshaped(shape)); });
  module.def("reused",
             [](const NDArray& x, const Shape& shape) { return x.Reused(shape, x.dtype()); });
  module.def("view_by", ViewBy);

  module.def("save_arrays", Save);
  module.def("load_arrays", [](const std::string& path) { return Unpack(LoadArrays(path)); });
  module.def("parse_arrays", [](const std::string& bytes) {
    std::istringstream stream(bytes);
    return Unpack(LoadArrays(stream, "the buffer"));
  });
}

}  // namespace plait::python
