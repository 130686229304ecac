#include "base/thread_budget.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "base/arithmetic.h"
#include "base/env.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostThreads = 1024;

int CoresInAffinityMask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

// No limit is spelled "max" in version 2 and -1 in version 1.
std::optional<int> QuotaOfGroup(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(CeilDiv(quota, period), kMostThreads));
}

}  // namespace

std::optional<int> CpuQuota(const fs::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = QuotaOfGroup(mount / group)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

int ThreadBudget() {
  if (const auto chosen = GetEnvInt("PLAIT_NUM_THREADS", 1)) {
    return static_cast<int>(std::min(*chosen, kMostThreads));
  }
  int64_t budget = CoresInAffinityMask();
  if (const auto quota = CpuQuota("/")) budget = std::min<int64_t>(budget, *quota);
  // Other libraries own this variable, and allow a list in it, so odd values are no error here.
  const int64_t omp = std::strtol(GetEnv("OMP_NUM_THREADS").value_or("").c_str(), nullptr, 10);
  return static_cast<int>(omp > 0 ? std::min(budget, omp) : budget);
}

}  // namespace plait
