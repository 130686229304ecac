#pragma once

// Exchanges of arrays between the ranks of a job. None waits. Each takes keys, which the ranks must
// agree on, as they are to be printed. Inputs may be on any device, and results are on the host.

#include <string>
#include <vector>

#include "kvstore/buckets.h"
#include "kvstore/job.h"

namespace plait::kvstore {

/// For each key, a new array with the sum of the terms of all ranks. Each bucket of keys is a task.
std::vector<NDArray> SumAcrossRanks(Job& job, const std::vector<std::string>& keys,
                                    const std::vector<Terms>& sums);

/// Gives `array`, which is on the host, the value that it has on rank 0.
void BroadcastAcrossRanks(Job& job, const std::string& key, const NDArray& array);

/// The elements of every rank's `array`, end to end. Its length is deferred.
NDArray JoinAcrossRanks(Job& job, const std::string& key, const NDArray& array);

}  // namespace plait::kvstore
