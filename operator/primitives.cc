#include "operator/primitives.h"

#include "operator/cpu/elements.h"
#include "operator/cpu/matmul.h"
#include "operator/cpu/reduce.h"
#include "operator/cpu/scan.h"
#include "operator/cpu/sort.h"
#include "operator/cpu/strided.h"
#include "operator/random/draws.h"

namespace plait::op {

GpuPrimitives gpu_primitives{};

namespace {

template <typename T>
Matrices<T> As(MatMulOperand operand) {
  return {operand.tensor.data<T>(), operand.transposed};
}

}  // namespace

Tensor Converted(const KernelCall& k, const Tensor& x, DType dtype) {
  if (x.dtype == dtype) return x;
  Tensor copy = k.Scratch(x.shape, dtype);
  Store(k, x, copy);
  return copy;
}

void Store(const KernelCall& k, const Tensor& from, const Tensor& to, Req req) {
  if (k.stream == nullptr) return Store(from, to, req);
  if (req != Req::kNull && to.size() > 0) Loaded(gpu_primitives.store)(k, from, to, req);
}

void Fill(const KernelCall& k, const Tensor& to, Scalar value) {
  if (k.stream == nullptr) return Fill(to, value);
  if (to.size() > 0) Loaded(gpu_primitives.fill)(k, to, value);
}

void Copy(const KernelCall& k, const Strided& from, const Strided& to) {
  if (k.stream == nullptr) return Copy(from, to);
  if (to.shape.size() > 0) Loaded(gpu_primitives.copy)(k, from, to);
}

void Locate(const KernelCall& k, const Tensor& x, AxisSplit split, const Tensor& wanted,
            const Tensor& found) {
  if (k.stream == nullptr) return Locate(x, split, wanted, found);
  if (found.size() > 0) Loaded(gpu_primitives.locate)(k, x, split, wanted, found);
}

void Scan(const KernelCall& k, const ScanPlan& plan, const Tensor& x, const Tensor& terms,
          const Tensor& y) {
  if (y.size() == 0) return;
  k.stream == nullptr ? Scan(plan, x, terms, y) : Loaded(gpu_primitives.scan)(k, plan, x, terms, y);
}

void SortRows(const KernelCall& k, const Tensor& x, bool descending, const Tensor& positions) {
  if (positions.size() == 0) return;
  if (k.stream == nullptr) return SortRows(*k.memory, x, descending, positions);
  Loaded(gpu_primitives.sort_rows)(k, x, descending, positions);
}

void DrawMask(const KernelCall& k, const Tensor& mask, double rate) {
  if (k.stream == nullptr) return DrawMask(k.random, mask, rate);
  if (mask.size() > 0) Loaded(gpu_primitives.draw_mask)(k, mask, rate);
}

void MatMul(const KernelCall& k, const MatMulShape& shape, MatMulOperand a, MatMulOperand b,
            MatMulOperand c, Req req) {
  if (req == Req::kNull || c.tensor.size() == 0) return;
  if (shape.depth == 0) return req == Req::kWrite ? Fill(k, c.tensor, 0) : void();
  if (k.stream != nullptr) return Loaded(gpu_primitives.mat_mul)(k, shape, a, b, c, req);
  Dispatch<kReals>(c.tensor.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    MatMul(shape, As<const T>(a), As<const T>(b), As<T>(c), req == Req::kAdd);
  });
}

}  // namespace plait::op
