#pragma once

// Small tables that cross between a kernel's device and the host, which plans the work. An operator
// that uses these declares `ReadsOnHost` or `DynamicShape`.

#include <cstdint>
#include <vector>

#include "operator/kernel.h"

namespace plait::op {

/// The elements of an array of any dtype. Fails, calling it `what`, unless each is a whole number.
std::vector<int64_t> ReadIntegers(const KernelCall& k, const Tensor& x, const char* what);

/// Copies bytes of the host to the kernel's device. They are free again on return.
void SendBytes(const KernelCall& k, const void* from, int64_t bytes, void* to);

/// A copy of `values` in scratch memory.
template <typename T>
const T* OnDevice(const KernelCall& k, const std::vector<T>& values) {
  const auto count = static_cast<int64_t>(values.size());
  T* copy = k.Scratch<T>(count);
  SendBytes(k, values.data(), count * static_cast<int64_t>(sizeof(T)), copy);
  return copy;
}

/// Sets the elements of `to`, which must hold each value exactly.
void WriteIntegers(const KernelCall& k, const std::vector<int64_t>& values, const Tensor& to);

}  // namespace plait::op
