#include "storage/pool.h"

#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <thread>

#include "storage/mapped_memory.h"
#include "storage/pools.h"
#include "tests/support/errors.h"

namespace plait {
namespace {

constexpr int64_t kMiB = 1 << 20;

/// Hands out addresses with nothing behind them, as a device does, up to a capacity.
class Addresses final : public MemorySource {
 public:
  Addresses(int64_t capacity, int64_t& held) : capacity_(capacity), held_(held) {}

  std::byte* Acquire(int64_t bytes) override {
    if (held_ + bytes > capacity_) return nullptr;
    held_ += bytes;
    return reinterpret_cast<std::byte*>(std::exchange(next_, next_ + bytes));
  }
  void Release(std::byte* /*segment*/, int64_t bytes) override { held_ -= bytes; }

 private:
  const int64_t capacity_;
  int64_t& held_;
  int64_t next_ = 4096;
};

class PoolTest : public testing::Test {
 protected:
  int64_t held = 0;
  Pool pool{std::make_unique<Addresses>(4096 * kMiB, held)};
};

TEST_F(PoolTest, CountsLiveCachedAndPeakBytes) {
  Buffer kept = pool.TryAllocate(4 * kMiB);
  pool.TryAllocate(6 * kMiB);
  EXPECT_EQ(pool.stats().live, 4 * kMiB);
  EXPECT_EQ(pool.stats().cached, 6 * kMiB);
  EXPECT_EQ(pool.stats().peak, 10 * kMiB);
  pool.ResetPeak();
  EXPECT_EQ(pool.stats().peak, 4 * kMiB);
  pool.ReleaseCache();
  EXPECT_EQ(held, 4 * kMiB);
}

TEST_F(PoolTest, EverySmallSizeIsAlignedAndWastesAtMostAQuarter) {
  for (int64_t bytes = 0; bytes < 140000; bytes += 1 + bytes / 97) {
    const Buffer buffer = pool.TryAllocate(bytes);
    EXPECT_GE(buffer.size(), bytes);
    EXPECT_LE(buffer.size(), bytes + std::max<int64_t>(64, bytes / 4));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0);
  }
}

TEST_F(PoolTest, ABlockSplitsAndItsPartsJoinAgain) {
  const std::byte* whole = pool.TryAllocate(12 * kMiB).data();
  {
    Buffer first = pool.TryAllocate(4 * kMiB);
    const Buffer second = pool.TryAllocate(4 * kMiB);
    Buffer third = pool.TryAllocate(4 * kMiB);
    EXPECT_EQ(third.data(), whole + 8 * kMiB);
    first = {};
    third = {};
  }
  EXPECT_EQ(pool.TryAllocate(12 * kMiB).data(), whole);
  EXPECT_EQ(held, 12 * kMiB);
}

TEST_F(PoolTest, ReleasesItsCacheBeforeGivingUp) {
  const Buffer pinned = pool.TryAllocate(1000 * kMiB);
  pool.TryAllocate(2000 * kMiB);
  EXPECT_TRUE(pool.TryAllocate(3000 * kMiB));
  EXPECT_FALSE(pool.TryAllocate(3500 * kMiB));
  EXPECT_FALSE(pool.TryAllocate(INT64_MAX));
  EXPECT_TRUE(pool.TryAllocate(100));
}

TEST_F(PoolTest, ChangingSizesNeverOverlapAndStrandLittle) {
  std::mt19937_64 random(1);
  std::vector<Buffer> buffers(8);
  std::map<std::byte*, int64_t> taken;
  for (int i = 0; i < 20000; ++i) {
    Buffer& buffer = buffers[random() % buffers.size()];
    if (buffer) taken.erase(buffer.data());
    buffer = {};
    const double scale = std::uniform_real_distribution<>(0, 20 + i / 3000.0)(random);
    buffer = pool.TryAllocate(static_cast<int64_t>(std::exp2(scale)));
    const auto above = taken.lower_bound(buffer.data());
    ASSERT_TRUE(above == taken.end() || buffer.data() + buffer.size() <= above->first);
    ASSERT_TRUE(above == taken.begin() ||
                std::prev(above)->first + std::prev(above)->second <= buffer.data());
    taken[buffer.data()] = buffer.size();
    ASSERT_LE(held, 3 * pool.stats().peak + 16 * kMiB);
  }
  buffers.clear();
  pool.ReleaseCache();
  EXPECT_EQ(held, 0);
}

TEST(HostPool, GivesBackWhatSmallBuffersHaveLeftBeforeItGrows) {
  Pool pool{std::make_unique<MappedMemory>()};
  std::vector<Buffer> small(3000);
  for (Buffer& buffer : small) buffer = pool.TryAllocate(100'000);
  small.clear();
  const Buffer large = pool.TryAllocate(300 * kMiB);
  EXPECT_LT(pool.stats().cached, 64 * kMiB);
}

TEST(HostPool, ScratchThatGrowsLeavesNoTrailOfSegments) {
  Pool pool{std::make_unique<MappedMemory>()};
  const Buffer arena = pool.TryAllocate(256 * kMiB);
  for (const int64_t size : {4, 8, 12, 20}) pool.TryAllocate(size * kMiB);
  EXPECT_EQ(pool.stats().cached, 20 * kMiB);
}

TEST(HostPool, KeepsItsCacheWhileItSetsNoNewPeak) {
  Pool pool{std::make_unique<MappedMemory>()};
  const Buffer arena = pool.TryAllocate(256 * kMiB);
  std::vector<Buffer> thirds(3);
  for (Buffer& third : thirds) third = pool.TryAllocate(6 * kMiB);
  thirds.clear();
  pool.TryAllocate(16 * kMiB);
  EXPECT_EQ(pool.stats().cached, (3 * 6 + 16) * kMiB);
}

TEST(HostPool, ALoopThatKeepsItsResultsKeepsItsScratchToo) {
  Pool pool{std::make_unique<MappedMemory>()};
  std::vector<Buffer> results(6);
  int fresh = 0;
  for (Buffer& result : results) {
    Buffer scratch = pool.TryAllocate(24 * kMiB);
    std::byte& last = scratch.data()[scratch.size() - 1];
    fresh += std::exchange(last, std::byte{1}) == std::byte{0} ? 1 : 0;
    scratch = {};
    result = pool.TryAllocate(2 * kMiB);
  }
  EXPECT_EQ(fresh, 2);  // The first segment serves the results.
}

TEST(HostPool, SmallBuffersDoNotPinTheLargeSegmentThatTheyLieIn) {
  Pool& pool = HostPool();
  pool.ReleaseCache();
  pool.TryAllocate(64 * kMiB);
  {
    const Buffer first = pool.TryAllocate(kMiB / 2);
    Buffer gap = pool.TryAllocate(31 * kMiB);
    const Buffer middle = pool.TryAllocate(kMiB);
    gap = {};
    pool.ReleaseCache();
    EXPECT_EQ(pool.stats().live + pool.stats().cached,
              6 * kMiB);  // The middle one spans two pages.
    std::memset(first.data(), 1, first.size());
    std::memset(middle.data(), 1, middle.size());
  }
  pool.ReleaseCache();
  EXPECT_EQ(pool.stats().cached, 0);
}

TEST(HostPool, ServesManyThreads) {
  std::vector<std::thread> threads(4);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::thread([mark = static_cast<std::byte>(t)] {
      for (int64_t bytes = 1; bytes < 3 * kMiB; bytes += bytes / 16 + 1) {
        const Buffer buffer = HostPool().TryAllocate(bytes);
        std::fill_n(buffer.data(), bytes, mark);
        std::this_thread::yield();
        EXPECT_EQ(std::count(buffer.data(), buffer.data() + bytes, mark), bytes);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace plait
