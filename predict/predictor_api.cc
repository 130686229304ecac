// The `MXPred` functions.

#include <memory>
#include <utility>

#include "predict/boundary.h"
#include "predict/c_predict_api.h"
#include "predict/predictor.h"
#include "symbolic/json.h"

namespace plait::predict {
namespace {

/// What a `PredictorHandle` points to.
struct Handle : Predictor {
  using Predictor::Predictor;

  /// The last answer of `MXPredGetOutputShape` for each output.
  std::map<uint32_t, std::vector<uint32_t>> shapes;
};

Handle& Of(PredictorHandle handle) { return *static_cast<Handle*>(NotNull(handle, "the handle")); }

Device DeviceOf(int type, int id) {
  PLAIT_CHECK(type == Device::kCpu || type == Device::kGpu || type == Device::kCpuPinned ||
                  type == Device::kCpuShared,
              "dev_type must be 1 for the CPU or 2 for a GPU, got ", type);
  return type == Device::kGpu ? Device{Device::kGpu, id} : Device();
}

std::vector<std::string> Names(uint32_t count, const char** names) {
  std::vector<std::string> strings;
  for (uint32_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(performance-inefficient-vector-operation): a null list may have any count.
    strings.emplace_back(NotNull(NotNull(names, "a list of names")[i], "a name"));
  }
  return strings;
}

NamedShapes Shapes(uint32_t count, const char** keys, const uint32_t* indptr,
                   const uint32_t* extents) {
  constexpr uint32_t kHighestRank = 64;
  NamedShapes shapes;
  for (const std::string& name : Names(count, keys)) {
    const uint32_t first = *NotNull(indptr, "indptr"), last = *++indptr;
    PLAIT_CHECK(first <= last && last - first <= kHighestRank, "indptr goes from ", first, " to ",
                last, " for '", name, "', which is no possible rank");
    NotNull(extents, "extents");
    shapes[name] = ZeroAsUnknown(Ints(extents + first, extents + last));
  }
  return shapes;
}

NamedDTypes DTypes(uint32_t count, const char** names, const int* codes) {
  NamedDTypes dtypes;
  for (const std::string& name : Names(count, names)) {
    const int code = *NotNull(codes++, "dtypes");
    const DType dtype = DTypeFromCode(code).value_or(DType::kUnknown);
    PLAIT_CHECK(dtype != DType::kUnknown, "the dtype code of '", name, "', ", code,
                ", is not one that Plait has");
    dtypes[name] = dtype;
  }
  return dtypes;
}

/// The arguments that every way of creating a predictor starts with.
struct Files {
  std::shared_ptr<const Model> Load(const std::vector<std::string>& outputs = {},
                                    NamedDTypes dtypes = {}) const {
    const Device device = DeviceOf(dev_type, dev_id);
    const Symbol symbol = WithOutputsOf(FromJson(NotNull(json, "json"), "the graph"), outputs);
    return std::make_shared<Model>(symbol, ArraysFrom(params, params_size, "the parameters"),
                                   device, std::move(dtypes));
  }

  const char* json;
  const void* params;
  int params_size;
  int dev_type;
  int dev_id;
};

template <typename... Args>
void Create(PredictorHandle* out, Args&&... args) {
  NotNull(out, "out");
  *out = new Handle(std::forward<Args>(args)...);
}

}  // namespace

extern "C" {

int MXPredCreate(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                 uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                 const uint32_t* extents, PredictorHandle* out) {
  return Guard(__func__, [&] {
    const Files files{json, params, params_size, dev_type, dev_id};
    Create(out, files.Load(), Shapes(n_inputs, keys, indptr, extents));
  });
}

int MXPredCreateEx(const char* json, const void* params, int params_size, int dev_type, int dev_id,
                   uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                   const uint32_t* extents, uint32_t n_dtypes, const char** dtype_names,
                   const int* dtypes, PredictorHandle* out) {
  return Guard(__func__, [&] {
    const Files files{json, params, params_size, dev_type, dev_id};
    Create(out, files.Load({}, DTypes(n_dtypes, dtype_names, dtypes)),
           Shapes(n_inputs, keys, indptr, extents));
  });
}

int MXPredCreatePartialOut(const char* json, const void* params, int params_size, int dev_type,
                           int dev_id, uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                           const uint32_t* extents, uint32_t n_outputs, const char** output_keys,
                           PredictorHandle* out) {
  return Guard(__func__, [&] {
    const Files files{json, params, params_size, dev_type, dev_id};
    Create(out, files.Load(Names(n_outputs, output_keys)), Shapes(n_inputs, keys, indptr, extents));
  });
}

int MXPredCreateMultiThread(const char* json, const void* params, int params_size, int dev_type,
                            int dev_id, uint32_t n_inputs, const char** keys,
                            const uint32_t* indptr, const uint32_t* extents, int n_threads,
                            PredictorHandle* out) {
  return Guard(__func__, [&] {
    PLAIT_CHECK(n_threads >= 1, "n_threads must be at least 1, got ", n_threads);
    NotNull(out, "out");
    const Files files{json, params, params_size, dev_type, dev_id};
    const NamedShapes inputs = Shapes(n_inputs, keys, indptr, extents);
    std::vector<std::unique_ptr<Handle>> handles;
    handles.push_back(std::make_unique<Handle>(files.Load(), inputs));
    for (int i = 1; i < n_threads; ++i) {
      handles.push_back(
          std::make_unique<Handle>(*handles[0], inputs, Executor::Turns::kConcurrent));
    }
    for (auto& handle : handles) *out++ = handle.release();
  });
}

int MXPredReshape(uint32_t n_inputs, const char** keys, const uint32_t* indptr,
                  const uint32_t* extents, PredictorHandle handle, PredictorHandle* out) {
  return Guard(__func__, [&] {
    Create(out, Of(handle), Shapes(n_inputs, keys, indptr, extents), Executor::Turns::kAlternating);
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** shape, uint32_t* rank) {
  return Guard(__func__, [&] {
    const std::vector<uint32_t> extents = ExtentsOf(Of(handle).Output(index).shape());
    std::vector<uint32_t>& kept = Of(handle).shapes[index] = extents;
    *NotNull(shape, "shape") = kept.data();
    *NotNull(rank, "rank") = kept.size();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* dtype) {
  return Guard(__func__,
               [&] { *NotNull(dtype, "dtype") = static_cast<int>(Of(handle).OutputType(index)); });
}

int MXPredSetInput(PredictorHandle handle, const char* key, const float* data, uint32_t size) {
  return Guard(__func__,
               [&] { Of(handle).SetInput(NotNull(key, "key"), NotNull(data, "data"), size); });
}

int MXPredForward(PredictorHandle handle) {
  return Guard(__func__, [&] { Of(handle).Forward(); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* steps_left) {
  return Guard(__func__, [&] {
    NotNull(steps_left, "steps_left");
    *steps_left = Of(handle).ForwardUpTo(step);
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return Guard(__func__, [&] { CopyOut(Of(handle).Output(index), data, size); });
}

int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void* user,
                             bool monitor_all) {
  const auto show = [=](const std::string& name, const NDArray& value) {
    callback(name.c_str(), new Snapshot(value), user);
  };
  return Guard(__func__, [&] {
    Of(handle).Watch(callback != nullptr ? show : Predictor::Monitor(), monitor_all);
  });
}

int MXPredFree(PredictorHandle handle) {
  return Guard(__func__, [&] { delete static_cast<Handle*>(handle); });
}

}  // extern "C"
}  // namespace plait::predict
