// Sharing memory with other libraries, through DLPack's capsules.

#include <dlpack/dlpack.h>

#include <memory>

#include "base/default_stream.h"
#include "engine/stream_task.h"
#include "python/bindings/interpreter.h"

namespace plait::python {
namespace {

// What DLPack 1.0 has added. Debian's header is older, and NumPy shares memory for writing only in
// this form.

constexpr uint8_t kBoolCode = 6;

struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopy = 2;

  uint32_t major = 1;
  uint32_t minor = 0;
  void* manager_ctx;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DLTensor dl_tensor;
};

// `Managed` is that or `DLManagedTensor`.
template <typename Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, VersionedTensor>;
template <typename Managed>
constexpr const char* kName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <typename Managed>
constexpr const char* kUsedName =
    kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

constexpr std::pair<DType, uint8_t> kCodes[] = {
    {DType::kFloat32, kDLFloat},   {DType::kFloat64, kDLFloat}, {DType::kFloat16, kDLFloat},
    {DType::kBFloat16, kDLBfloat}, {DType::kUint8, kDLUInt},    {DType::kInt8, kDLInt},
    {DType::kInt32, kDLInt},       {DType::kInt64, kDLInt},     {DType::kBool, kBoolCode},
};

template <typename Managed>
void Release(void* pointer) {
  auto* managed = static_cast<Managed*>(pointer);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

/// Counts the work now on a GPU's default stream as reading the array, or as writing it.
void FollowDefaultStream(const NDArray& array, bool writes) {
  if (array.device().is_host()) return;
  TaskOptions options;
  options.device = array.device();
  options.cheap = true;
  options.name = "await the default stream";
  const auto issue = [array](Timeline& timeline) {
    array.UseOn(timeline);
    await_default_stream(timeline.gpu(), timeline.stream());
  };
  const Var var = array.var();
  PushToStream(Engine::Default(), StreamWork::kKernel, issue, {var}, {&var, writes ? 1U : 0U},
               options);
}

// Lending.

Ints DenseStrides(const Shape& shape) {
  Ints strides;
  for (int axis = 1; axis <= shape.rank(); ++axis) {
    strides.push_back(shape.Product(axis, shape.rank()));
  }
  return strides;
}

template <typename Managed>
struct Loan {
  explicit Loan(const NDArray& array)
      : array(array), extents(array.shape().extents()), strides(DenseStrides(array.shape())) {
    const auto is_it = [&](auto row) { return row.first == array.dtype(); };
    const uint8_t code = std::find_if(std::begin(kCodes), std::end(kCodes), is_it)->second;
    DLTensor& x = managed.dl_tensor;
    x.data = array.tensor().address;
    x.device =
        array.device().is_host() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, array.device().id};
    x.ndim = array.shape().rank();
    x.dtype = {code, static_cast<uint8_t>(8 * SizeOf(array.dtype())), 1};
    x.shape = extents.data();
    x.strides = strides.data();
    managed.manager_ctx = this;
    managed.deleter = End;
  }

  // On any thread, with or without the interpreter's lock.
  static void End(Managed* managed) noexcept {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(managed->manager_ctx));
    try {
      // The borrower's last kernels may be yet to run.
      if (!GpusAreWithParent()) FollowDefaultStream(loan->array, /*writes=*/false);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): there is no one to tell.
    }
  }

  NDArray array;
  Ints extents;
  Ints strides;
  Managed managed{};
};

template <typename Managed>
py::capsule Lend(const NDArray& array, bool is_copy) {
  auto loan = std::make_unique<Loan<Managed>>(array);
  if constexpr (kIsVersioned<Managed>) loan->managed.flags = is_copy ? Managed::kIsCopy : 0;
  py::capsule capsule(&loan->managed, kName<Managed>, [](PyObject* self) {
    // Whoever takes the tensor renames the capsule.
    if (PyCapsule_IsValid(self, kName<Managed>) == 0) return;
    Release<Managed>(PyCapsule_GetPointer(self, kName<Managed>));
  });
  static_cast<void>(loan.release());
  return capsule;
}

// Borrowing.

template <typename... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw py::buffer_error(StrCat("cannot share the tensor's memory: ", parts...));
}

DType DTypeOf(DLDataType type) {
  for (const auto& [dtype, code] : kCodes) {
    if (type.code == code && type.bits == 8 * SizeOf(dtype) && type.lanes == 1) return dtype;
  }
  Refuse("no dtype has DLPack's type code ", int{type.code}, " and ", type.lanes * type.bits,
         " bits");
}

Device DeviceOf(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return {};
  if (device.device_type == kDLCUDA) return {Device::kGpu, device.device_id};
  Refuse("it is on a device of DLPack's type ", static_cast<int>(device.device_type));
}

Tensor MemoryOf(const DLTensor& x) {
  const Tensor memory{static_cast<std::byte*>(x.data) + x.byte_offset,
                      Shape(Ints(x.shape, x.shape + x.ndim)), DTypeOf(x.dtype)};
  if (CountBytes(memory.shape, memory.dtype) == 0) return memory;
  const Ints dense = DenseStrides(memory.shape);
  for (int axis = 0; x.strides != nullptr && axis < x.ndim; ++axis) {
    if (x.shape[axis] == 1 || x.strides[axis] == dense[axis]) continue;
    Refuse("it is not contiguous, with shape ", memory.shape, " and strides ",
           Ints(x.strides, x.strides + x.ndim), "; make a contiguous copy first");
  }
  if (reinterpret_cast<uintptr_t>(memory.address) % SizeOf(memory.dtype) != 0) {
    Refuse("its elements are not aligned; make a copy first");
  }
  return memory;
}

// A tensor that is refused stays in its capsule.
template <typename Managed>
NDArray Borrow(py::capsule capsule) {
  auto* managed = capsule.get_pointer<Managed>();
  bool is_read_only = false;
  if constexpr (kIsVersioned<Managed>) {
    if (managed->major != 1) Refuse("it follows DLPack ", managed->major, ", not 1");
    is_read_only = (managed->flags & Managed::kReadOnly) != 0;
  }
  const Tensor memory = MemoryOf(managed->dl_tensor);
  const Device device = DeviceOf(managed->dl_tensor.device);
  RequireAvailable(device);

  // A deleter may need the interpreter, so the tensor is held as a Python object.
  capsule.set_name(kUsedName<Managed>);
  SharedObject lender = Share(py::capsule(managed, Release<Managed>));
  // With its own variable, an array of ours would not be ordered with itself.
  if (managed->deleter == Loan<Managed>::End) {
    return static_cast<Loan<Managed>*>(managed->manager_ctx)->array;
  }
  NDArray array = NDArray::Borrowed(memory, device, std::move(lender));
  FollowDefaultStream(array, /*writes=*/true);
  if (!is_read_only) return array;
  NDArray copy = CopyTo(array, array.dtype(), device);
  copy.WaitToRead();
  return copy;
}

NDArray FromCapsule(const py::object& object) {
  if (PyCapsule_IsValid(object.ptr(), kName<VersionedTensor>) != 0) {
    return Borrow<VersionedTensor>(object);
  }
  if (PyCapsule_IsValid(object.ptr(), kName<DLManagedTensor>) != 0) {
    return Borrow<DLManagedTensor>(object);
  }
  if (PyCapsule_CheckExact(object.ptr())) {
    throw py::value_error("the capsule holds no DLPack tensor; each can be used once");
  }
  throw py::type_error(StrCat("expected a DLPack capsule or an object with `__dlpack__`, got ",
                              Py_TYPE(object.ptr())->tp_name));
}

}  // namespace

void BindDlpack(py::module_& module) {
  module.def("to_dlpack", [](const NDArray& array, bool versioned, bool is_copy) {
    return versioned ? Lend<VersionedTensor>(array, is_copy)
                     : Lend<DLManagedTensor>(array, is_copy);
  });
  module.def("from_dlpack", FromCapsule);
}

}  // namespace plait::python
