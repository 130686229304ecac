#include "base/thread_budget.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/control_group.h"
#include "base/env.h"

namespace plait {
namespace {

constexpr int64_t kMostThreads = 1024;

int CoresInAffinityMask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace

int ThreadBudget() {
  if (const auto chosen = GetEnvInt("PLAIT_NUM_THREADS", 1)) {
    return static_cast<int>(std::min(*chosen, kMostThreads));
  }
  const int64_t budget =
      std::min<int64_t>(CoresInAffinityMask(), CpuQuota("/").value_or(kMostThreads));
  // Other libraries own this variable, and allow a list in it, so odd values are no error here.
  const int64_t omp = std::strtol(GetEnv("OMP_NUM_THREADS").value_or("").c_str(), nullptr, 10);
  return static_cast<int>(omp > 0 ? std::min(budget, omp) : budget);
}

}  // namespace plait
