#include "operator/nn/cuda/cudnn_graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "operator/wide_type.h"

namespace plait::cuda {
namespace {

using op::WindowAxis;
using Attribute = cudnnBackendAttributeName_t;

enum ArrayId : int64_t { kX = 1, kW, kY };

class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t descriptor = nullptr;
    Check(cudnnBackendCreateDescriptor(type, &descriptor), "make a descriptor");
    descriptor_.reset(descriptor, cudnnBackendDestroyDescriptor);
  }

  Builder& Set(Attribute name, cudnnBackendAttributeType_t type, const void* values,
               size_t count = 1) {
    Check(cudnnBackendSetAttribute(descriptor_.get(), name, type, static_cast<int64_t>(count),
                                   values),
          "fill in a descriptor");
    return *this;
  }
  Builder& Set(Attribute name, const Ints& values) {
    return Set(name, CUDNN_TYPE_INT64, values.begin(), values.size());
  }
  Builder& Set(Attribute name, int64_t value) { return Set(name, CUDNN_TYPE_INT64, &value); }
  Builder& Set(Attribute name, cudnnDataType_t value) {
    return Set(name, CUDNN_TYPE_DATA_TYPE, &value);
  }
  Builder& Set(Attribute name, cudnnHandle_t value) { return Set(name, CUDNN_TYPE_HANDLE, &value); }
  Builder& Set(Attribute name, const Descriptor& value) {
    cudnnBackendDescriptor_t descriptor = value.get();
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &descriptor);
  }

  /// For cuDNN to fill in.
  Descriptor Blank() { return std::move(descriptor_); }
  Descriptor Finish() {
    Check(cudnnBackendFinalize(descriptor_.get()), "finish a descriptor");
    return Blank();
  }
  /// Null if cuDNN refuses, which it does under many names. A cuDNN that cannot load its parts is
  /// an error, or every convolution would be slow for no stated reason.
  Descriptor TryToFinish() {
    const cudnnStatus_t status = cudnnBackendFinalize(descriptor_.get());
    if (status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ||
        status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH) {
      Check(status, "load its parts");
    }
    return status == CUDNN_STATUS_SUCCESS ? Blank() : nullptr;
  }

 private:
  Descriptor descriptor_;
};

/// Returns how many values there are.
int64_t Read(const Descriptor& from, Attribute name, cudnnBackendAttributeType_t type, void* values,
             int64_t room = 1) {
  int64_t count = 0;
  Check(cudnnBackendGetAttribute(from.get(), name, type, room, &count, values),
        "read a descriptor");
  return count;
}

Descriptor DescribeArray(ArrayId id, const CudnnArray& array, int64_t alignment) {
  return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{id})
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CudnnType(array.dtype))
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, array.extents)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, array.strides)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment)
      .TryToFinish();
}

Descriptor DescribeWindow(const Convolution& c) {
  const Ints pad = AlongAxes(c.window, &WindowAxis::pad);
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  return Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CudnnType(op::WideType(c.dtype)))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, static_cast<int64_t>(pad.size()))
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, pad)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, pad)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, AlongAxes(c.window, &WindowAxis::dilate))
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, AlongAxes(c.window, &WindowAxis::stride))
      .TryToFinish();
}

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Attribute x, w, y, window, alpha, beta;
};

/// In the order of `Convolution::Pass`.
constexpr std::array<PassNames, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

/// Null if cuDNN refuses. It works out the groups from the channels of the data and the weight.
Descriptor DescribeGraph(cudnnHandle_t handle, const Convolution& c, int64_t alignment) {
  const auto array = [&](ArrayId id, int64_t batch, int64_t channels, int64_t WindowAxis::*extent) {
    return DescribeArray(
        id, {c.dtype, batch, channels, AlongAxes(c.window, extent), c.channels_last}, alignment);
  };
  const Descriptor x = array(kX, c.batch, c.input_pixel(), &WindowAxis::input);
  const Descriptor w = array(kW, c.output_pixel(), c.channels, &WindowAxis::kernel);
  const Descriptor y = array(kY, c.batch, c.output_pixel(), &WindowAxis::output);
  const Descriptor window = DescribeWindow(c);
  if (!x || !w || !y || !window) return nullptr;

  const PassNames& names = kPasses[c.pass];
  const auto factor = c.dtype == DType::kFloat64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  const Descriptor operation = Builder(names.operation)
                                   .Set(names.x, x)
                                   .Set(names.w, w)
                                   .Set(names.y, y)
                                   .Set(names.window, window)
                                   .Set(names.alpha, factor, Factor(1, c.dtype).address())
                                   .Set(names.beta, factor, Factor(0, c.dtype).address())
                                   .TryToFinish();
  if (!operation) return nullptr;
  return Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .TryToFinish();
}

bool RulesOut(cudnnBackendNumericalNote_t note, DType dtype) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:  // Tiles this large lose several digits.
      return true;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return dtype == DType::kFloat32 && !AllowsTf32();
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      return EnforcesDeterminism();
    default:
      return false;
  }
}

bool IsAcceptable(const Descriptor& configuration, DType dtype) {
  const Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR).Blank();
  cudnnBackendDescriptor_t target = engine.get();
  Read(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &target);

  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerics{};
  numerics.fill(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  Read(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerics.data(),
       numerics.size());
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behavior{};
  behavior.fill(CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  Read(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behavior.data(),
       behavior.size());

  // Compiling takes up to seconds, for every new shape.
  return std::count(behavior.begin(), behavior.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) ==
             0 &&
         std::none_of(numerics.begin(), numerics.end(),
                      [&](auto note) { return RulesOut(note, dtype); });
}

}  // namespace

bool EnforcesDeterminism() {
  static const bool enforced = GetEnvInt("MXNET_ENFORCE_DETERMINISM", 0).value_or(0) != 0;
  return enforced;
}

cudnnStatus_t ConvolutionPlan::Run(cudnnHandle_t handle, const ConvolutionArrays& arrays,
                                   void* workspace) const {
  const std::array<void*, 3> addresses{arrays.x, arrays.w, arrays.y};
  const Descriptor pack =
      Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Ints{kX, kW, kY})
          .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(), 3)
          .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace)
          .Finish();
  return cudnnBackendExecute(handle, descriptor.get(), pack.get());
}

ConvolutionEngines::ConvolutionEngines(cudnnHandle_t handle, const Convolution& problem,
                                       int64_t alignment)
    : handle_(handle), dtype_(problem.dtype), graph_(DescribeGraph(handle, problem, alignment)) {
  AddRanked(CUDNN_HEUR_MODE_A);
}

// The slow, general engines come last. Listing them takes several times as long as ranking the
// others, and they are seldom needed.
bool ConvolutionEngines::Has(int rank) {
  const auto is_listed = [&] { return rank < static_cast<int>(configurations_.size()); };
  if (!is_listed() && !std::exchange(has_fallbacks_, true)) AddRanked(CUDNN_HEUR_MODE_FALLBACK);
  return is_listed();
}

void ConvolutionEngines::AddRanked(cudnnBackendHeurMode_t mode) {
  if (!graph_) return;
  const Descriptor heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
                                    .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode)
                                    .TryToFinish();
  if (!heuristics) return;
  const auto results = [&](cudnnBackendDescriptor_t* targets, int64_t room) {
    int64_t count = 0;
    const cudnnStatus_t status =
        cudnnBackendGetAttribute(heuristics.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, room, &count, targets);
    return Supported(status, "rank its engines") ? count : 0;
  };
  const int64_t most = results(nullptr, 0);
  if (most == 0) return;

  const size_t before = configurations_.size();
  std::vector<cudnnBackendDescriptor_t> targets;
  for (int64_t i = 0; i < most; ++i) {
    configurations_.push_back(Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).Blank());
    targets.push_back(configurations_.back().get());
  }
  configurations_.resize(before + std::min(results(targets.data(), most), most));
}

std::optional<ConvolutionPlan> ConvolutionEngines::Plan(int rank) const {
  const Descriptor& configuration = configurations_[rank];
  if (!IsAcceptable(configuration, dtype_)) return std::nullopt;
  ConvolutionPlan plan{configuration,
                       Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                           .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_)
                           .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                           .TryToFinish(),
                       0};
  if (!plan.descriptor) return std::nullopt;
  Read(plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
       &plan.workspace_bytes);
  return plan;
}

}  // namespace plait::cuda
