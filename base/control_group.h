#pragma once

// The limits that a container puts on this process. Each is the tightest on its control group
// (version 1 or 2) or any above it. `root` is the file system's root.

#include <cstdint>
#include <filesystem>
#include <optional>

namespace plait {

/// In whole cores, rounded up.
std::optional<int64_t> CpuQuota(const std::filesystem::path& root);

/// In bytes.
std::optional<int64_t> MemoryQuota(const std::filesystem::path& root);

}  // namespace plait
