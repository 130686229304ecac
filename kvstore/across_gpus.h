#pragma once

#include <vector>

#include "kvstore/buckets.h"

namespace plait::kvstore {

/// Adds up terms by NCCL, and gives for each of them a new array on its GPU with their sum. Each
/// bucket of sums is a stream task. It loads NCCL when it first has a use for it.
///
/// A sum gets no arrays, and is left to the caller, unless NCCL is installed and its terms are
/// numbers on two or more GPUs, one on each.
std::vector<Terms> SumAcrossGpus(const std::vector<Terms>& sums);

}  // namespace plait::kvstore
