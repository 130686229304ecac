#pragma once

// Tasks whose bodies work on arrays, and so push and wait in their turn.

#include "base/function_ref.h"
#include "ndarray/ndarray.h"
#include "operator/kernel.h"

namespace plait {

/// What `Op::array_kernel` points to. It runs on a service thread, and may block.
class ArrayKernel {
 public:
  virtual ~ArrayKernel() = default;

  virtual void Run(Span<const NDArray> inputs, Span<const NDArray> outputs,
                   Span<const Req> requests, bool is_train) const = 0;
};

/// For a blocking task that has declared `arrays`: calls `body` with stand-ins for them, which have
/// the same memory under fresh variables, so that its own work need not wait for the task's end.
/// Returns once that work is done, and throws if it failed. Its random numbers follow from
/// `random`, which was reserved at the push.
void WithStandIns(Span<const NDArray> arrays, RandomKey random,
                  FunctionRef<void(Span<const NDArray>)> body);

}  // namespace plait
