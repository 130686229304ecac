#pragma once

#include "ndarray/autograd/sum.h"

namespace plait::autograd {

/// Turns the gradients of a node's `outputs` into terms for its `inputs`, which are null where none
/// is wanted. `record` is the node's own or a copy, and a call's recipe is the one to follow. What
/// it saved is dropped on the way.
void StepBack(const std::shared_ptr<Node>& node, Record& record, Span<Sum> outputs,
              Span<Sum* const> inputs);

}  // namespace plait::autograd
