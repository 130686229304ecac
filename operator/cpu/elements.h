#pragma once

// Whole-array moves that many kernels need. All are threaded.

#include "base/parallel.h"
#include "operator/attr.h"
#include "operator/kernel.h"

namespace plait::op {

/// Writes or adds the elements of `from` to as many in `to`, converting the dtype. The two are the
/// same memory or do not overlap.
void Store(const Tensor& from, const Tensor& to, Req req = Req::kWrite);

void Fill(const Tensor& to, Scalar value);

}  // namespace plait::op
