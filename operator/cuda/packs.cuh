#pragma once

// Moving several elements in one access, which a GPU needs to reach its memory's bandwidth.
//
// A kernel's body is written once, for a pack that is either whole or holds one element alone. The
// second kind serves tails and unaligned views, so those cost no further kernel.

#include <cstdint>

#include "base/dtype.h"
#include "operator/cuda/launch.cuh"

namespace plait::cuda {

/// How many elements make the widest access.
template <typename T>
constexpr int kLanesOf = 16 / sizeof(T);

template <typename T, int kLanes>
struct alignas(sizeof(T) * kLanes) Pack {
  __device__ T& operator[](int lane) { return items[lane]; }
  __device__ T operator[](int lane) const { return items[lane]; }

  T items[kLanes];
};

/// Whether a pack may start at `x`.
template <int kLanes, typename T>
bool Aligned(const T* x) {
  return reinterpret_cast<uintptr_t>(x) % alignof(Pack<T, kLanes>) == 0;
}

template <int kLanes, typename T>
__device__ Pack<T, kLanes> Repeat(T item) {
  Pack<T, kLanes> pack;
  PLAIT_UNROLL_LOOP for (int lane = 0; lane < kLanes; ++lane) pack[lane] = item;
  return pack;
}

/// The pack at `x` if `whole`, and else that one element in every lane.
template <int kLanes, typename T>
__device__ Pack<T, kLanes> LoadPack(const T* x, bool whole) {
  if (whole) return *reinterpret_cast<const Pack<T, kLanes>*>(x);
  return Repeat<kLanes>(*x);
}

/// Writes every lane if `whole`, and else the first.
template <typename T, int kLanes>
__device__ void StorePack(T* y, const Pack<T, kLanes>& pack, bool whole) {
  if (whole) {
    *reinterpret_cast<Pack<T, kLanes>*>(y) = pack;
  } else {
    *y = pack[0];
  }
}

/// Calls `body(lane)` for every lane if `whole`, and else for the first.
template <int kLanes, typename Body>
__device__ void ForEachLane(bool whole, Body body) {
  body(0);
  if (!whole) return;
  PLAIT_UNROLL_LOOP for (int lane = 1; lane < kLanes; ++lane) body(lane);
}

template <int kLanes, typename Body>
struct PackTurn {
  __device__ void operator()(int64_t turn) const {
    const bool whole = turn < packs;
    body(whole ? turn * kLanes : turn + packs * (kLanes - 1), whole);
  }

  int64_t packs;
  Body body;
};

/// Covers `count` elements with calls of `body(first, whole)`: as many whole packs as fit, if the
/// arrays are `aligned`, and then single elements.
template <int kLanes, typename Body>
void ForEachPack(Stream& stream, int64_t count, bool aligned, const Body& body) {
  const int64_t packs = aligned ? count / kLanes : 0;
  ForEach(stream, count - packs * (kLanes - 1), PackTurn<kLanes, Body>{packs, body});
}

}  // namespace plait::cuda
