#include "operator/recurrent/cells.h"

#include <limits>

#include "base/parallel.h"
#include "operator/cpu/simd.h"
#include "operator/primitives.h"

#define HWY_TARGET_INCLUDE "operator/recurrent/cells.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::rnn::HWY_NAMESPACE {

using op::HWY_NAMESPACE::Vec;

/// Up to one vector of a row.
template <typename T>
struct Place {
  using Value = Vec<T>;

  template <typename Item>
  Value Get(Rows<Item> array, int block = 0) const {
    if (array.data == nullptr) return T(0);
    return Value::Load(array[row] + block * width + column, lanes);
  }
  void Set(Rows<T> array, int block, Value value) const {
    if (array.data != nullptr) value.Store(array[row] + block * width + column, lanes);
  }

  int64_t row;
  int64_t column;
  int64_t width;
  int64_t lanes;
};

#include "operator/recurrent/cell_formulas.h"

// A ragged end takes as much code as the rest and is seldom run, so it calls and does not inline.
template <typename T, typename Pass>
[[gnu::noinline]] void ComputeEnd(const Pass& pass, const Place<T>& at) {
  Compute(pass, at);
}

template <typename T, typename Pass>
[[gnu::flatten]] void ComputeRows(const Pass& given, int64_t first, int64_t last, int64_t width) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const Pass pass = given;  // No store can change a copy.
  for (int64_t row = first; row < last; ++row) {
    int64_t column = 0;
    for (; column + kLanes <= width; column += kLanes)
      Compute<T>(pass, {row, column, width, kLanes});
    if (column < width) ComputeEnd<T>(given, {row, column, width, width - column});
  }
}

template <typename T>
void RunRows(const CellPass<T>& pass, int64_t first, int64_t last, int64_t width) {
  std::visit([&](const auto& each) { ComputeRows<T>(each, first, last, width); }, pass);
}

}  // namespace plait::op::rnn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op::rnn {

template <typename T>
GpuPassRunner<T>& GpuPassRunnerFor() {
  static GpuPassRunner<T> runner = nullptr;
  return runner;
}

template <typename T>
void RunPass(const Crew& crew, LoopBounds bounds, const CellPass<T>& pass) {
  if (bounds.rows == 0 || bounds.columns == 0) return;
  if (crew.k.stream != nullptr) return Loaded(GpuPassRunnerFor<T>())(crew.k, bounds, pass);
  const auto run = PLAIT_SIMD(RunRows<T>);
  if (crew.is_alone) return run(pass, 0, bounds.rows, bounds.columns);
  ParallelFor(bounds.rows, GrainFor(4 * bounds.columns),
              [&](int64_t first, int64_t last) { run(pass, first, last, bounds.columns); });
}

template GpuPassRunner<float>& GpuPassRunnerFor<float>();
template GpuPassRunner<double>& GpuPassRunnerFor<double>();
template void RunPass<float>(const Crew&, LoopBounds, const CellPass<float>&);
template void RunPass<double>(const Crew&, LoopBounds, const CellPass<double>&);

}  // namespace plait::op::rnn
#endif
