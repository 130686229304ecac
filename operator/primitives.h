#pragma once

// Whole-array steps that run on the device of the kernel that calls them. A kernel made of these,
// and of `Formula::Map`, is registered with `Portable` and needs no GPU code of its own.
//
// On the CPU, only `Store`, `Fill`, `Copy` and `SortRows` take 16-bit floats. On a GPU, all but
// `Scan` do.

#include "operator/attr.h"
#include "operator/axes.h"
#include "operator/kernel.h"
#include "operator/strided.h"

namespace plait::op {

/// `x` itself if it has that dtype, and else a converted copy in scratch memory.
Tensor Converted(const KernelCall& k, const Tensor& x, DType dtype);

/// Writes or adds the elements of `from` to as many in `to`, converting the dtype. The two are the
/// same memory or do not overlap.
void Store(const KernelCall& k, const Tensor& from, const Tensor& to, Req req = Req::kWrite);

void Fill(const KernelCall& k, const Tensor& to, Scalar value);

/// Copies between views of one shape and width that do not overlap.
void Copy(const KernelCall& k, const Strided& from, const Strided& to);

enum class Reduction {
  kSum,
  kMean,
  kProduct,
  kMax,
  kMin,
  // These two skip NaN.
  kNanSum,
  kNanProduct,
  // These two take floats alone. Squares are added in float64.
  kSumOfMagnitudes,
  kSumOfSquares,
};

/// Reduces `x` to `y`, whose shape broadcasts to that of `x`.
///
/// Values combine in a tree that the shapes alone decide, so rounding error grows slowly and every
/// run gives the same bits. Integers are exact in int64 until the result is stored. `kMax` and
/// `kMin` pass NaN on, and need at least one value for each result.
void Reduce(const KernelCall& k, Reduction reduction, const Tensor& x, const Tensor& y,
            Req req = Req::kWrite);

/// Finds where along the middle axis of `x` each of `wanted` first occurs, which it must. A NaN
/// matches whatever is wanted. `found` holds int64, and has the shape of `wanted`.
void Locate(const KernelCall& k, const Tensor& x, AxisSplit split, const Tensor& wanted,
            const Tensor& found);

/// A running result along the middle axis of `split`.
struct ScanPlan {
  /// Each step turns the result r into r + x, into r x, or into r x + term.
  enum Kind { kSum, kProduct, kDiscountedSum };

  Kind kind;
  AxisSplit split;
  /// Starts from the far end.
  bool reverse = false;
  /// Each position gets the result from before its own step.
  bool exclusive = false;
};

/// All three hold float32 or float64, which run in float64, or int64. Only `kDiscountedSum` reads
/// `terms`, and it takes no integers. `y` overlaps neither input.
void Scan(const KernelCall& k, const ScanPlan& plan, const Tensor& x, const Tensor& terms,
          const Tensor& y);

/// For each row of the matrix `x`, gives the positions of its elements in sorted order: as many of
/// the first as the int64 matrix `positions` has columns. Equal values keep their order, and NaN
/// counts as the largest. Takes every dtype on every device.
void SortRows(const KernelCall& k, const Tensor& x, bool descending, const Tensor& positions);

/// Sets each element to 0 with chance `rate`, which is below 1, and else to 1 / (1 - `rate`).
void DrawMask(const KernelCall& k, const Tensor& mask, double rate);

/// `batch` products of a `rows` x `depth` matrix with a `depth` x `columns` one.
struct MatMulShape {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

/// A tensor as a stack of dense matrices, each stored by rows or, if `transposed`, by columns.
struct MatMulOperand {
  const Tensor& tensor;
  bool transposed = false;
};

/// Writes or adds `a b` to `c`. All three have one float dtype. Any extent may be 0.
void MatMul(const KernelCall& k, const MatMulShape& shape, MatMulOperand a, MatMulOperand b,
            MatMulOperand c, Req req = Req::kWrite);

/// The same steps on a GPU. Each source of the back end sets its own as the library loads. They get
/// no empty result to write, and no `Req::kNull`.
struct GpuPrimitives {
  void (*store)(const KernelCall&, const Tensor&, const Tensor&, Req);
  void (*fill)(const KernelCall&, const Tensor&, Scalar);
  void (*copy)(const KernelCall&, const Strided&, const Strided&);
  /// One level of `Reduce`, as `Fold` in `operator/cpu/reduce.h` describes it.
  void (*fold)(const KernelCall&, Reduction, const void*, DType, AxisSplit, int64_t, void*);
  void (*locate)(const KernelCall&, const Tensor&, AxisSplit, const Tensor&, const Tensor&);
  void (*scan)(const KernelCall&, const ScanPlan&, const Tensor&, const Tensor&, const Tensor&);
  void (*sort_rows)(const KernelCall&, const Tensor&, bool, const Tensor&);
  void (*draw_mask)(const KernelCall&, const Tensor&, double);
  void (*mat_mul)(const KernelCall&, const MatMulShape&, MatMulOperand, MatMulOperand,
                  MatMulOperand, Req);
};

extern GpuPrimitives gpu_primitives;

/// `function`, which the GPU back end must have set.
template <typename Function>
Function Loaded(Function function) {
  PLAIT_CHECK(function != nullptr, "the GPU back end's kernels are not loaded");
  return function;
}

}  // namespace plait::op

/// `PLAIT_GPU_PRIMITIVE(fill, FillGpu);`
#define PLAIT_GPU_PRIMITIVE(name, function) \
  [[maybe_unused]] static const auto installed_##name = ::plait::op::gpu_primitives.name = function
