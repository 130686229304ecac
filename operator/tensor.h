#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "base/shape.h"

namespace plait {

/// A view of dense, row-major elements that someone else owns.
struct Tensor {
  void* address = nullptr;
  Shape shape;
  DType dtype = DType::kUnknown;

  template <typename T>
  T* data() const {
    return static_cast<T*>(address);
  }
  std::byte* bytes() const { return data<std::byte>(); }
  int64_t size() const { return shape.size(); }
  int64_t nbytes() const { return size() * SizeOf(dtype); }
};

}  // namespace plait
