#pragma once

// Applying operators to arrays.

#include "base/small_vector.h"
#include "ndarray/ndarray.h"
#include "operator/operation.h"

namespace plait {

using NDArrays = SmallVector<NDArray, 5>;

struct LaunchOptions {
  bool is_train = false;
  /// The arrays outlive the task in any case, so it counts no bytes against the pending limit.
  bool arrays_are_held = false;
};

enum class Outputs : uint8_t { kVisible, kAll };

/// Applies an operation, asynchronously, and returns its outputs. The visible ones are `given`, if
/// any are. With no input to follow, new outputs go on `device`.
///
/// A wrong shape, dtype, device or count fails here, with a message that names the operator.
NDArrays Invoke(const OperationPtr& operation, Span<const NDArray> inputs,
                Span<const NDArray> given = {}, Device device = {}, bool is_train = false,
                Outputs which = Outputs::kVisible);

// The two halves of `Invoke`.

/// Checks a call. Makes each of `outputs` that is no array yet, and checks the others.
void PrepareOutputs(const Operation& operation, Span<const NDArray> inputs, Span<NDArray> outputs,
                    Device device);
/// The same, taking the missing outputs from `place`, unless their shapes are deferred.
using OutputPlacer = FunctionRef<NDArray(size_t index, const Shape&, DType, Device)>;
void PrepareOutputs(const Operation& operation, Span<const NDArray> inputs, Span<NDArray> outputs,
                    Device device, OutputPlacer place);

/// Pushes the kernel of a call that is known to be right.
void Launch(const OperationPtr& operation, Span<const NDArray> inputs, Span<const NDArray> outputs,
            Span<const Req> requests, LaunchOptions options);

/// Sets every element.
void Fill(const NDArray& array, Scalar value);
NDArray Full(const Shape& shape, DType dtype, Device device, Scalar value);

/// Copies between arrays of one shape, on any devices, converting the dtype.
void Copy(const NDArray& from, const NDArray& to);
NDArray CopyTo(const NDArray& from, DType dtype, Device device);

}  // namespace plait
