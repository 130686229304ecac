#pragma once

#include "operator/kernel.h"

namespace plait::op {

/// The primitive of this name, on the CPU.
void SortRows(KernelMemory& memory, const Tensor& x, bool descending, const Tensor& positions);

}  // namespace plait::op
