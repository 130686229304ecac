#pragma once

// The GPU's side of `operator/for_each.h`.

#include <cstdint>
#include <type_traits>

#include "operator/cuda/launch.cuh"
#include "operator/cuda/walk.cuh"
#include "operator/kernel.h"

#define PLAIT_BODY [=] __device__

namespace plait::op {

template <typename Body>
void ForEach(const KernelCall& k, int64_t count, const Body& body, int64_t /*work*/ = 1) {
  cuda::ForEach(*k.stream, count, body);
}

template <typename Body>
struct ByRowAndColumn {
  __device__ void operator()(int64_t i) const {
    const cuda::Divisor::Result place = columns.Divide(i);
    body(place.quotient, place.remainder);
  }

  cuda::Divisor columns;
  Body body;
};

template <typename Body>
void ForEach(const KernelCall& k, LoopBounds bounds, const Body& body, int64_t /*work*/ = 1) {
  if (bounds.columns == 0) return;
  const ByRowAndColumn<Body> each{cuda::Divisor(bounds.columns), body};
  cuda::ForEach(*k.stream, bounds.rows * bounds.columns, each);
}

template <typename Body>
void Scatter(const KernelCall& k, LoopBounds bounds, const Body& body, int64_t /*work*/ = 1) {
  ForEach(k, bounds, body);
}

// Functions that both sides share call it, so nvcc compiles it for the host too, where none runs.
template <typename T>
PLAIT_HOST_DEVICE void AddTo([[maybe_unused]] T& sum, [[maybe_unused]] T term) {
#if defined(__CUDA_ARCH__) || !defined(__CUDACC__)
  using Word = std::conditional_t<std::is_same_v<T, int64_t>, unsigned long long, T>;
  atomicAdd(reinterpret_cast<Word*>(&sum), static_cast<Word>(term));
#endif
}

}  // namespace plait::op
