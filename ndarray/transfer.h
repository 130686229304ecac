#pragma once

#include "ndarray/ndarray.h"
#include "storage/pools.h"

namespace plait {

/// Copies between arrays of one shape and dtype, of which one is on a GPU and the other is not on
/// that GPU. An array on the host must be pinned.
void Transfer(const NDArray& from, const NDArray& to);

/// Sets all of an array, on any device, from the host's memory, which is free again on return.
void Upload(const void* elements, const NDArray& to);

}  // namespace plait
