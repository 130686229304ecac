// The `MXNDList` and `MXNDArray` functions.

#include <memory>

#include "ndarray/invoke.h"
#include "predict/boundary.h"
#include "predict/c_predict_api.h"

namespace plait::predict {
namespace {

struct ListEntry {
  std::string key;
  NDArray array;
  std::vector<uint32_t> extents;
};

/// What an `NDListHandle` points to.
using List = std::vector<ListEntry>;

const Snapshot& Of(NDArrayHandle handle) {
  return *static_cast<const Snapshot*>(NotNull(handle, "the handle"));
}

void* ElementsOf(const NDArray& array) {
  array.WaitToRead();
  return array.tensor().address;
}

}  // namespace

extern "C" {

int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* count) {
  return Guard(__func__, [&] {
    const auto [arrays, names, sparse] = ArraysFrom(bytes, size, "the list");
    auto list = std::make_unique<List>(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      auto& [key, array, extents] = (*list)[i];
      if (!names.empty()) key = names[i];
      if (!arrays[i]) continue;
      const bool is_float = arrays[i].dtype() == DType::kFloat32;
      array = is_float ? arrays[i] : CopyTo(arrays[i], DType::kFloat32, Device());
      extents = ExtentsOf(array.shape());
    }
    NotNull(out, "out");
    *NotNull(count, "count") = list->size();
    *out = list.release();
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** key, const float** data,
                const uint32_t** shape, uint32_t* rank) {
  return Guard(__func__, [&] {
    const List& list = *static_cast<const List*>(NotNull(handle, "the handle"));
    PLAIT_CHECK(index < list.size(), "the list has ", list.size(),
                " array(s), numbered from 0, got ", index);
    const ListEntry& entry = list[index];
    *NotNull(key, "key") = entry.key.c_str();
    *NotNull(data, "data") = entry.array ? static_cast<float*>(ElementsOf(entry.array)) : nullptr;
    *NotNull(shape, "shape") = entry.extents.data();
    *NotNull(rank, "rank") = entry.extents.size();
  });
}

int MXNDListFree(NDListHandle handle) {
  return Guard(__func__, [&] { delete static_cast<List*>(handle); });
}

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* rank, const uint32_t** shape) {
  return Guard(__func__, [&] {
    *NotNull(rank, "rank") = Of(handle).extents.size();
    *NotNull(shape, "shape") = Of(handle).extents.data();
  });
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* rank, const int** shape) {
  return Guard(__func__, [&] {
    *NotNull(rank, "rank") = static_cast<int>(Of(handle).extents.size());
    *NotNull(shape, "shape") = reinterpret_cast<const int*>(Of(handle).extents.data());
  });
}

int MXNDArrayGetDType(NDArrayHandle handle, int* dtype) {
  return Guard(__func__,
               [&] { *NotNull(dtype, "dtype") = static_cast<int>(Of(handle).array.dtype()); });
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return Guard(__func__, [&] { Of(handle).array.WaitToRead(); });
}

int MXNDArrayGetData(NDArrayHandle handle, void** data) {
  return Guard(__func__, [&] { *NotNull(data, "data") = ElementsOf(Of(handle).array); });
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return Guard(__func__, [&] { CopyOut(Of(handle).array, data, size); });
}

int MXNDArrayFree(NDArrayHandle handle) {
  return Guard(__func__, [&] { delete static_cast<Snapshot*>(handle); });
}

}  // extern "C"
}  // namespace plait::predict
