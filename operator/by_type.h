#pragma once

// Makes a kernel from a function template over the type of its elements.

#include "operator/kernel.h"

/// The kernel that calls `Function<T>(params, k)`, where `T` is the element type of `tensor`, such
/// as `out[0]`, and is one of the set `kSet`.
#define PLAIT_BY_TYPE(kSet, tensor, Function)                                         \
  [](const auto& params, const ::plait::KernelCall& k) {                              \
    ::plait::Dispatch<kSet>(k.tensor.dtype,                                           \
                            [&](auto tag) { Function<PLAIT_TYPE(tag)>(params, k); }); \
  }

/// The same for a kernel that only moves elements: `T` is the unsigned integer of their width.
#define PLAIT_BY_WIDTH(tensor, Function)                                             \
  [](const auto& params, const ::plait::KernelCall& k) {                             \
    ::plait::DispatchWidth(SizeOf(k.tensor.dtype),                                   \
                           [&](auto tag) { Function<PLAIT_TYPE(tag)>(params, k); }); \
  }
