#include <atomic>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>

#include "base/control_group.h"
#include "base/parallel.h"
#include "tests/engine/rig.h"
#include "tests/support/errors.h"

namespace plait {
namespace {

namespace fs = std::filesystem;

class Pools : public testing::TestWithParam<Rig::Setup> {};
INSTANTIATE_TEST_SUITE_P(Both, Pools, testing::ValuesIn(Rig::Threaded({4})));

TEST_P(Pools, NestedLoopsVisitEverythingOnce) {
  const auto pool = Rig::MakePool(GetParam());
  std::vector<int> visits(37 * 53);
  pool->ForEach(37,
                [&](int64_t i) { pool->ForEach(53, [&](int64_t j) { ++visits[i * 53 + j]; }); });
  EXPECT_THAT(visits, testing::Each(1));
}

TEST_P(Pools, AnExceptionInALoopReachesTheCallerAndSpoilsNothing) {
  const auto pool = Rig::MakePool(GetParam());
  EXPECT_ERROR(pool->ForEach(100, [](int64_t i) { PLAIT_CHECK(i != 61, "item ", i); }), "item 61");
  std::atomic<int64_t> sum{0};
  pool->ForEach(100, [&](int64_t i) { sum += i; });
  EXPECT_EQ(sum, 4950);
}

#ifndef __SANITIZE_THREAD__
TEST(ParallelFor, RangesDependOnTheCountAndTheGrainAlone) {
  std::mutex mutex;
  std::set<std::pair<int64_t, int64_t>> ranges;
  ParallelFor(10, 4, [&](int64_t first, int64_t last) {
    const std::lock_guard lock(mutex);
    ranges.emplace(first, last);
  });
  EXPECT_THAT(ranges, testing::ElementsAre(std::pair(0, 4), std::pair(4, 8), std::pair(8, 10)));
}
#endif

class Quota : public testing::Test {
 protected:
  ~Quota() override { fs::remove_all(root); }

  void Write(const std::string& path, const std::string& text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  const fs::path root = fs::temp_directory_path() / StrCat("plait-quota-", getpid());
};

TEST_F(Quota, IsTheTightestAboveAVersion2Group) {
  Write("proc/self/cgroup", "0::/pod/box\n");
  Write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root), std::nullopt);
  Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  Write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(CpuQuota(root), 2);
  Write("sys/fs/cgroup/pod/box/memory.max", "max\n");
  Write("sys/fs/cgroup/pod/memory.max", "8589934592\n");
  EXPECT_EQ(MemoryQuota(root), int64_t{8} << 30);
}

TEST_F(Quota, IsFoundAtAVersion1MountThatHidesThePath) {
  Write("proc/self/cgroup", "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CpuQuota(root), std::nullopt);
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(CpuQuota(root), 3);
}

}  // namespace
}  // namespace plait
