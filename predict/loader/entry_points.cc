// libplait_predict.so: the C API's symbols and no others, each of which calls its namesake in the
// core library.
//
// People reach this library through links named libmxnet.so, and the system would look for its
// dependencies beside the link. So it has none, and opens the core library beside its real file.

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "predict/c_predict_api.h"

namespace {

constexpr char kCoreName[] = "libplait.so";

char load_error[2 * PATH_MAX];

// A copy of this library that stands alone takes the core library from the search path.
void* OpenCore() {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;  // Its threads never end.
  Dl_info own{};
  char path[PATH_MAX + sizeof(kCoreName)];
  if (dladdr(load_error, &own) != 0 && realpath(own.dli_fname, path) != nullptr) {
    std::strcpy(std::strrchr(path, '/') + 1, kCoreName);
    if (void* core = dlopen(path, kMode)) return core;
    std::snprintf(load_error, sizeof(load_error), "cannot load Plait's core library: %s",
                  dlerror());
  }
  return dlopen(kCoreName, kMode);
}

// Opened before the program's own globals are made, it outlasts their destructors.
void* const core = OpenCore();

template <auto kFunction>
auto Find(const char* name) {
  static void* const function = core != nullptr ? dlsym(core, name) : nullptr;
  return reinterpret_cast<decltype(kFunction)>(function);
}

template <auto kFunction, typename... Args>
int Call(const char* name, Args... args) {
  const auto function = Find<kFunction>(name);
  return function != nullptr ? function(args...) : -1;
}

}  // namespace

const char* MXGetLastError() {
  const auto function = Find<MXGetLastError>(__func__);
  return function != nullptr ? function() : load_error;
}

int MXPredCreate(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                 uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                 const uint32_t* extents, PredictorHandle* out) {
  return Call<MXPredCreate>(__func__, json, params, params_size, dev_type, dev_id, n_inputs, keys,
                            indptr, extents, out);
}

int MXPredCreateEx(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                   uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                   const uint32_t* extents, uint32_t n_dtypes, const char** dtype_names,
                   const int* dtypes, PredictorHandle* out) {
  return Call<MXPredCreateEx>(__func__, json, params, params_size, dev_type, dev_id, n_inputs, keys,
                              indptr, extents, n_dtypes, dtype_names, dtypes, out);
}

int MXPredCreatePartialOut(const char* json, const void* params, int params_size, int dev_type,
                           int dev_id, uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                           const uint32_t* extents, uint32_t n_outputs, const char** output_keys,
                           PredictorHandle* out) {
  return Call<MXPredCreatePartialOut>(__func__, json, params, params_size, dev_type, dev_id,
                                      n_inputs, keys, indptr, extents, n_outputs, output_keys, out);
}

int MXPredCreateMultiThread(const char* json, const void* params, int params_size, int dev_type,
                            int dev_id, uint32_t n_inputs, const char** keys,
                            const uint32_t* indptr, const uint32_t* extents, int n_threads,
                            PredictorHandle* out) {
  return Call<MXPredCreateMultiThread>(__func__, json, params, params_size, dev_type, dev_id,
                                       n_inputs, keys, indptr, extents, n_threads, out);
}

int MXPredReshape(uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                  const uint32_t* extents, PredictorHandle handle, PredictorHandle* out) {
  return Call<MXPredReshape>(__func__, n_inputs, keys, indptr, extents, handle, out);
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape, uint32_t* rank) {
  return Call<MXPredGetOutputShape>(__func__, handle, index, shape, rank);
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* dtype) {
  return Call<MXPredGetOutputType>(__func__, handle, index, dtype);
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return Call<MXPredSetInput>(__func__, handle, key, data, size);
}

int MXPredForward(PredictorHandle handle) { return Call<MXPredForward>(__func__, handle); }

int MXPredPartialForward(PredictorHandle handle, int step, int* steps_left) {
  return Call<MXPredPartialForward>(__func__, handle, step, steps_left);
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return Call<MXPredGetOutput>(__func__, handle, index, data, size);
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void* user,
                             bool monitor_all) {
  return Call<MXPredSetMonitorCallback>(__func__, handle, callback, user, monitor_all);
}

int MXPredFree(PredictorHandle handle) { return Call<MXPredFree>(__func__, handle); }

int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* count) {
  return Call<MXNDListCreate>(__func__, bytes, size, out, count);
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** key, const float** data,
                const uint32_t** shape, uint32_t* rank) {
  return Call<MXNDListGet>(__func__, handle, index, key, data, shape, rank);
}

int MXNDListFree(NDListHandle handle) { return Call<MXNDListFree>(__func__, handle); }

int MXNDArrayGetShape(NDArrayHandle handle, uint32_t* rank, const uint32_t** shape) {
  return Call<MXNDArrayGetShape>(__func__, handle, rank, shape);
}

int MXNDArrayGetShapeEx(NDArrayHandle handle, int* rank, const int** shape) {
  return Call<MXNDArrayGetShapeEx>(__func__, handle, rank, shape);
}

int MXNDArrayGetDType(NDArrayHandle handle, int* dtype) {
  return Call<MXNDArrayGetDType>(__func__, handle, dtype);
}

int MXNDArrayWaitToRead(NDArrayHandle handle) {
  return Call<MXNDArrayWaitToRead>(__func__, handle);
}

int MXNDArrayGetData(NDArrayHandle handle, void** data) {
  return Call<MXNDArrayGetData>(__func__, handle, data);
}

int MXNDArraySyncCopyToCPU(NDArrayHandle handle, void* data, size_t size) {
  return Call<MXNDArraySyncCopyToCPU>(__func__, handle, data, size);
}

int MXNDArrayFree(NDArrayHandle handle) { return Call<MXNDArrayFree>(__func__, handle); }
