#pragma once

#include "base/function_ref.h"
#include "operator/kernel.h"

namespace plait {

class Operation;

/// Runs a GPU's call through `kernel` on the host: waits for the inputs, copies them over, and
/// copies back the outputs and states. The call has been made plain, as `KernelTraits` describes.
void RunOnHostMirror(const Operation& operation, const KernelCall& call,
                     FunctionRef<void(const KernelCall&)> kernel);

}  // namespace plait
