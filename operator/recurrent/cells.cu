// `Rows<const T>` converts to itself, which does no harm.
#pragma nv_diag_suppress 554

#include <limits>

#include "operator/cuda/for_each.cuh"
#include "operator/recurrent/cells.h"
#include "operator/scalar_math.h"

namespace plait::op::rnn {
namespace {

/// One item of a row.
template <typename T>
struct Place {
  using Value = T;

  template <typename Item>
  PLAIT_HOST_DEVICE T Get(Rows<Item> array, int block = 0) const {
    return array.data == nullptr ? T(0) : array.data[row * array.stride + block * width + column];
  }
  PLAIT_HOST_DEVICE void Set(Rows<T> array, int block, T value) const {
    if (array.data != nullptr) array.data[row * array.stride + block * width + column] = value;
  }

  int64_t row;
  int64_t column;
  int64_t width;
};

#include "operator/recurrent/cell_formulas.h"

template <typename T, typename Pass>
struct ComputeAt {
  __device__ void operator()(int64_t row, int64_t column) const {
    Compute(pass, Place<T>{row, column, width});
  }

  Pass pass;
  int64_t width;
};

template <typename T>
void RunOnGpu(const KernelCall& k, LoopBounds bounds, const CellPass<T>& pass) {
  std::visit(
      [&](const auto& each) {
        ForEach(k, bounds, ComputeAt<T, std::decay_t<decltype(each)>>{each, bounds.columns});
      },
      pass);
}

[[maybe_unused]] const auto for_floats = GpuPassRunnerFor<float>() = RunOnGpu<float>;
[[maybe_unused]] const auto for_doubles = GpuPassRunnerFor<double>() = RunOnGpu<double>;

}  // namespace
}  // namespace plait::op::rnn
