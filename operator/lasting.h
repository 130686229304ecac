#pragma once

#include "operator/operation.h"

namespace plait {

/// Operator `name` with its default attributes, for a static variable to keep. It is never
/// destroyed, since tasks may still be running when the process exits.
inline const OperationPtr& LastingOperation(const char* name) {
  return *new OperationPtr(Operation::Make(Op::Get(name), {}));
}

}  // namespace plait
