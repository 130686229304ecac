#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ndarray/ndarray.h"

namespace plait::kvstore {

/// Arrays of one shape and dtype that are to be added up, such as a gradient from each device.
using Terms = std::vector<NDArray>;

/// Fails unless there are some, and they are alike.
void CheckTerms(const Terms& terms);

/// The places of some sums that travel as one message.
using Bucket = std::vector<size_t>;

/// Groups sums, which are listed in the order in which their terms become ready.
///
/// One of `least_bytes` or more goes alone, with no need for a copy. The others of a dtype are
/// gathered until they make that much. The buckets are in the order of their last members.
std::vector<Bucket> FillBuckets(const std::vector<Terms>& sums, int64_t least_bytes);

}  // namespace plait::kvstore
