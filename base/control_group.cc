#include "base/control_group.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/arithmetic.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

// Each reads one group, and gives 0 or less for no limit: "max" in version 2, -1 in version 1.

int64_t CoresOfGroup(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? CeilDiv(quota, period) : 0;
}

int64_t BytesOfGroup(const fs::path& group) {
  int64_t bytes = 0;
  if (!(std::ifstream(group / "memory.max") >> bytes)) {
    std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  }
  return bytes;
}

std::optional<int64_t> Tightest(const fs::path& root, int64_t (*limit_of)(const fs::path&)) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const int64_t limit = limit_of(mount / group);
      if (limit > 0) tightest = std::min(limit, tightest.value_or(limit));
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int64_t> CpuQuota(const fs::path& root) { return Tightest(root, CoresOfGroup); }
std::optional<int64_t> MemoryQuota(const fs::path& root) { return Tightest(root, BytesOfGroup); }

}  // namespace plait
