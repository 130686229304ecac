#pragma once

#include "operator/primitives.h"

namespace plait::op {

/// The primitive of this name, on the CPU. Threads share the lines, and never one line.
void Scan(const ScanPlan& plan, const Tensor& x, const Tensor& terms, const Tensor& y);

}  // namespace plait::op
