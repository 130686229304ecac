#pragma once

// The matrix products of a recurrent layer, on either device. All matrices are stored by rows.

#include <cstdint>
#include <vector>

#include "operator/cpu/micro_kernel.h"
#include "operator/primitives.h"
#include "operator/recurrent/cells.h"

namespace plait::op::rnn {

template <typename T>
Tensor Matrix(const T* data, int64_t rows, int64_t columns) {
  constexpr DType kType = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;
  return {const_cast<T*>(data), {rows, columns}, kType};
}

/// A weight, with a row for each of its outputs.
template <typename T>
struct Weight {
  T* data = nullptr;
  int64_t outputs = 0;
  int64_t inputs = 0;

  int64_t size() const { return outputs * inputs; }
  /// The rows of `count` outputs from `first` on.
  Weight Part(int64_t first, int64_t count) const {
    return {data == nullptr ? data : data + first * inputs, count, inputs};
  }
};

/// Takes rows through a weight, many times over.
template <typename T>
class WeightProduct {
 public:
  enum Way { kToOutputs, kToInputs };

  /// With `packs`, which is for the CPU, it first puts the weight in the micro-kernel's form. A
  /// result's bits then do not depend on the rows beside it.
  WeightProduct(const KernelCall& k, Weight<const T> weight, Way way, bool packs);

  /// For the rows of all the steps, on all free threads.
  void ApplyToAll(const KernelCall& k, const T* from, int64_t rows, T* to, Req req) const;
  /// For those of one step, which are in the cache.
  void Apply(const Crew& crew, const T* from, int64_t rows, T* to, Req req = Req::kWrite) const;

 private:
  void ApplyToTile(const Panels<T>& panels, const T* from, int64_t rows, T* to, Req req,
                   Prefetcher* upcoming = nullptr) const;

  const T* weight_;
  bool is_transposed_;
  /// Its `data` is null unless the weight is packed.
  Panels<T> panels_;
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> depth_offsets_;
};

/// The rows that went into a weight, and where its gradient goes.
template <typename T>
struct WeightUse {
  const T* inputs;
  Weight<T> gradient;
};

/// Writes the gradients of weights whose outputs all have the gradient `d_outputs`. Those with no
/// `data` or no size are left out.
template <typename T>
void WeightGradients(const KernelCall& k, const T* d_outputs, int64_t rows,
                     Span<const WeightUse<T>> uses);

/// Adds up dense rows, as the gradient of a bias does, unless `sums` is null.
template <typename T>
void SumRows(const KernelCall& k, Rows<T> terms, int64_t rows, T* sums) {
  if (sums == nullptr) return;
  Reduce(k, Reduction::kSum, Matrix(terms.data, rows, terms.stride), Matrix(sums, 1, terms.stride));
}

}  // namespace plait::op::rnn
