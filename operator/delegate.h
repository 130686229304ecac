#pragma once

// For kernels that are another operator's, with other attributes or shapes.

#include <utility>

#include "operator/operation.h"

namespace plait::op {

/// Has operator `name` write `outputs`, on the device and in the mode of `k`.
inline void Delegate(KernelCall k, const char* name, Attrs attrs, Span<const Tensor> inputs,
                     Span<const Tensor> outputs) {
  const SmallVector<Req, 3> writes(outputs.size(), Req::kWrite);
  k.in = inputs;
  k.out = outputs;
  k.req = writes;
  Operation::Make(Op::Get(name), std::move(attrs))->Run(k);
}

}  // namespace plait::op
