#pragma once

#include <cstdint>

#include "base/span.h"
#include "operator/tensor.h"

namespace plait {

class Stream;

/// What the caller wants done with an output.
enum class Req : uint8_t { kNull, kWrite, kAdd };

/// Names the random numbers of one call. A counter-based generator takes `seed` as its key and
/// (`call`, element) as its counter, so the values do not depend on who computes them, or when.
struct RandomKey {
  uint64_t seed = 0;
  uint64_t call = 0;
};

/// The bounds of a loop over pairs.
struct LoopBounds {
  int64_t rows;
  int64_t columns;
};

/// Where a kernel gets memory. The operator layer owns none.
class KernelMemory {
 public:
  /// Uninitialised bytes on the kernel's device, which last until its work is done. They are
  /// aligned to 64 on the host and to 256 on a GPU.
  virtual void* Scratch(int64_t bytes) = 0;
  /// Gives an output of an operator with `DynamicShape` its shape, and returns its elements.
  virtual void* AllocateOutput(int index, const Shape& shape) = 0;
  /// For such an operator, or one that `ReadsOnHost`: waits for the stream's work so far, and
  /// copies a result of it.
  virtual void Fetch(void* to_host, const void* from, int64_t bytes) = 0;

 protected:
  ~KernelMemory() = default;
};

/// Everything that one run of a kernel sees. Shapes and dtypes have passed inference.
struct KernelCall {
  Span<const Tensor> in;
  Span<const Tensor> out;
  Span<const Req> req;
  bool is_train = false;
  RandomKey random;
  KernelMemory* memory = nullptr;
  /// Where a GPU kernel queues its work; null on the CPU. The work may be captured and replayed,
  /// so it must follow from the shapes and attributes alone, and keep nothing but in `Scratch`.
  Stream* stream = nullptr;
  /// If set, the key is in the GPU's memory here, and not in `random`: each replay has its own.
  const RandomKey* stored_random = nullptr;

  /// Call from the kernel's own thread, not from inside `ParallelFor`.
  template <typename T>
  T* Scratch(int64_t count) const {
    return static_cast<T*>(memory->Scratch(count * static_cast<int64_t>(sizeof(T))));
  }
  Tensor Scratch(const Shape& shape, DType dtype) const {
    return {memory->Scratch(shape.size() * SizeOf(dtype)), shape, dtype};
  }
};

/// What a kernel handles by itself. For the rest, `Operation::Run` goes through temporaries, so a
/// plain kernel only ever overwrites every output, in memory that no input shares.
enum KernelTraits : uint8_t {
  kPlainKernel = 0,
  kSkipsNull = 1,    ///< Leaves alone an output whose request is `Req::kNull`.
  kAccumulates = 2,  ///< Adds to an output whose request is `Req::kAdd`.
  kTakesHalves = 4,  ///< Takes float16 and bfloat16 as they are, not widened to float32.
  /// For a portable kernel: `kTakesHalves` on a GPU, where every primitive takes them.
  kTakesHalvesOnGpu = 8,
};

constexpr KernelTraits operator|(KernelTraits a, KernelTraits b) {
  return static_cast<KernelTraits>(uint8_t{a} | uint8_t{b});
}

}  // namespace plait
