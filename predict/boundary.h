#pragma once

// What the functions of the C API have in common.

#include <cstdint>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "ndarray/array_file.h"

namespace plait::predict {

/// Runs the body of the named function. Returns 0, or -1 with a message for `MXGetLastError`.
int Guard(const char* function, FunctionRef<void()> body) noexcept;

/// Fails, naming the argument, on a null pointer.
template <typename T>
T* NotNull(T* pointer, const char* name) {
  PLAIT_CHECK(pointer != nullptr, name, " is null");
  return pointer;
}

/// Fails on an extent of 2^31 or more, so the results are also valid as `int`.
std::vector<uint32_t> ExtentsOf(const Shape& shape);

/// Reads the bytes of an array file. Errors call it `source`.
ArrayList ArraysFrom(const void* bytes, int size, const std::string& source);

/// Waits for an array, and copies it to the caller's room for `count` elements.
void CopyOut(const NDArray& array, void* to, uint64_t count);

/// What an `NDArrayHandle` points to: a copy on the host, which never changes.
struct Snapshot {
  explicit Snapshot(const NDArray& original);

  const NDArray array;
  const std::vector<uint32_t> extents;
};

}  // namespace plait::predict
