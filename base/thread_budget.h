#pragma once

#include <filesystem>
#include <optional>

namespace plait {

/// How many threads may compute at once: `PLAIT_NUM_THREADS` if set, otherwise the least of the
/// affinity mask, the control group's CPU quota and `OMP_NUM_THREADS`.
int ThreadBudget();

/// The tightest CPU quota, in whole cores rounded up, on this process's control group (version 1
/// or 2) or any above it. `root` is the file system's root.
std::optional<int> CpuQuota(const std::filesystem::path& root);

}  // namespace plait
