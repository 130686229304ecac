#pragma once

// The GPU's side of `jobs.h`.

#include <algorithm>
#include <vector>

#include "operator/cuda/launch.cuh"
#include "operator/host_values.h"
#include "operator/scalar_math.h"
#include "operator/structured/jobs.h"

#define PLAIT_CREW __device__ inline
#define PLAIT_JOB(...) [=] __device__(__VA_ARGS__)
#define PLAIT_PART(...) [&](__VA_ARGS__)

namespace plait::op::by_block {

template <typename T>
using Many = T;

template <typename T>
PLAIT_HOST_DEVICE constexpr int64_t Padded(int64_t count) {
  return count;
}

PLAIT_CREW bool Any(bool condition) { return condition; }
template <typename T>
PLAIT_CREW T Larger(T a, T b) {
  return fmax(a, b);
}
PLAIT_CREW double Floor(double x) { return floor(x); }
PLAIT_CREW double PowerOfTwo(double n) {
  return BitCast<double>(static_cast<int64_t>(fmax(n, -1023.0) + 1023) << 52);
}
template <typename T>
PLAIT_CREW T One(T x) {
  return x;
}

template <typename T>
struct Lanes {
  __device__ T Load(const T* from, T /*filler*/ = 0) const { return from[place]; }
  __device__ void Store(T* to, T x) const { to[place] = x; }
  __device__ T LoadWhole(const T* from) const { return from[place]; }
  __device__ void StoreWhole(T* to, T x) const { to[place] = x; }

  template <typename Item>
  __device__ T Gather(const Item* from, const int64_t* indices) const {
    return from[indices[place]];
  }
  template <typename Item>
  __device__ void Scatter(Item* to, const int64_t* indices, T x) const {
    atomicAdd(to + indices[place], static_cast<Item>(x));
  }

  int64_t place;
};

template <typename T>
struct Square {
  __device__ T Load(Lanes<T> at, int64_t row) const { return (*this)(row, at.place); }
  __device__ T& operator()(int64_t row, int64_t column) const { return items[row * side + column]; }

  T* items;
  int64_t side;
};

/// A place always falls to the same thread, which needs no `Sync` to read what it wrote there.
struct Crew {
  template <typename T, typename Body>
  __device__ void Share(int64_t count, Body body) const {
    Each(count, [&](int64_t i) { body(Lanes<T>{i}); });
  }
  template <typename Body>
  __device__ void Each(int64_t count, Body body) const {
    PLAIT_KEEP_LOOP for (int64_t i = threadIdx.x; i < count; i += blockDim.x) body(i);
  }
  __device__ bool leads() const { return threadIdx.x == 0; }

  __device__ void Sync() const { __syncthreads(); }
  template <typename T>
  __device__ T Sum(T x) const {
    return cuda::BlockReduce(x, [](T a, T b) { return a + b; });
  }
  template <typename T>
  __device__ T Max(T x) const {
    return cuda::BlockReduce(x, [](T a, T b) { return Larger(a, b); });
  }
};

template <typename T, typename Body>
__global__ void __launch_bounds__(cuda::kBlockSize)
    JobsKernel(int64_t count, T* rooms, const int64_t* starts, const Body body) {
  for (int64_t job = blockIdx.x; job < count; job += gridDim.x) {
    body(Crew(), job, rooms + starts[job]);
  }
}

template <typename T, typename Body>
void ForEachJob(const KernelCall& k, const Jobs& jobs, const Body& body) {
  std::vector<int64_t> starts(jobs.count + 1);
  for (int64_t job = 0; job < jobs.count; ++job) starts[job + 1] = starts[job] + jobs.room(job);
  const auto threads = static_cast<unsigned>(
      RoundUp(std::clamp<int64_t>(jobs.width, 1, cuda::kBlockSize), cuda::kWarpSize));
  cuda::Launch(*k.stream, JobsKernel<T, Body>, cuda::BlocksFor(jobs.count), threads, jobs.count,
               k.Scratch<T>(starts.back()), OnDevice(k, starts), body);
}

}  // namespace plait::op::by_block
