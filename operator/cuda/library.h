#pragma once

// What calls of cuDNN and of cuBLAS have in common.

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <type_traits>

#include "base/dtype.h"
#include "base/env.h"

namespace plait::cuda {

/// Whether products of float32 may round their operands to the 10-bit fraction of TF32.
inline bool AllowsTf32() {
  static const bool allowed = GetEnvInt("PLAIT_TF32", 0).value_or(0) != 0;
  return allowed;
}

/// The largest power of two, up to `most`, that divides every address.
inline int64_t CommonAlignment(std::initializer_list<const void*> addresses, int64_t most) {
  auto bits = static_cast<uintptr_t>(most);
  for (const void* address : addresses) bits |= reinterpret_cast<uintptr_t>(address);
  return static_cast<int64_t>(bits & (~bits + 1));
}

/// An alpha or a beta. The libraries read a double for arrays of doubles, and else a float.
class Factor {
 public:
  Factor(double value, DType dtype)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(dtype == DType::kFloat64) {}

  const void* address() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

template <auto kDestroy>
struct Destroyer {
  template <typename T>
  void operator()(T* object) const {
    kDestroy(object);
  }
};

/// Owns a library's handle or descriptor.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace plait::cuda
