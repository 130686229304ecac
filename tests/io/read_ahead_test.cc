#include "io/read_ahead.h"

#include <gtest/gtest.h>

#include <future>
#include <vector>

namespace plait::io {
namespace {

constexpr int64_t kBatches = 10;
constexpr int64_t kUnreadable = 7;

/// A batch that holds its own number.
struct NumberJob : BatchJob {
  NumberJob(int64_t number, std::function<void(int64_t)> on_read)
      : number(number), on_read(std::move(on_read)) {
    arrays = {NDArray::Empty({1}, DType::kInt64)};
  }
  void Read() override {
    on_read(number);
    PLAIT_CHECK(number != kUnreadable, "batch ", number, " is unreadable");
  }
  void Fill() override { *reinterpret_cast<int64_t*>(arrays[0].tensor().bytes()) = number; }

  int64_t number;
  std::function<void(int64_t)> on_read;
};

ReadAhead::Plan Numbers(const std::function<void(int64_t)>& on_read = [](int64_t) {}) {
  return [on_read](int64_t number) {
    return number < kBatches ? std::make_shared<NumberJob>(number, on_read) : nullptr;
  };
}

int64_t ValueOf(const std::vector<NDArray>& batch) {
  batch.at(0).WaitToRead();
  return *reinterpret_cast<const int64_t*>(batch[0].tensor().bytes());
}

TEST(ReadAhead, GivesWhicheverBatchIsAskedFor) {
  ReadAhead batches(2, Numbers());
  for (const int64_t number : {0, 1, 2, 0, 5, 6, 8, 9, 3}) {
    EXPECT_EQ(ValueOf(batches.Take(number)), number);
  }
  EXPECT_TRUE(batches.Take(kBatches).empty());
}

TEST(ReadAhead, ReadsEachBatchOnceAndInOrder) {
  std::vector<int64_t> read;
  ReadAhead batches(3, Numbers([&](int64_t number) { read.push_back(number); }));
  batches.Take(0);
  batches.Take(1);
  Engine::Default().Drain();
  EXPECT_EQ(read, (std::vector<int64_t>{0, 1, 2, 3, 4}));
}

TEST(ReadAhead, ReportsAFaultOnlyInItsBatchOnceThatIsTaken) {
  ReadAhead batches(2, Numbers());
  EXPECT_EQ(ValueOf(batches.Take(kUnreadable - 1)), kUnreadable - 1);
  EXPECT_NO_THROW(Engine::Default().WaitForAll());
  EXPECT_THROW(ValueOf(batches.Take(kUnreadable)), Error);
  EXPECT_THROW(Engine::Default().WaitForAll(), Error);
  EXPECT_EQ(ValueOf(batches.Take(kUnreadable + 1)), kUnreadable + 1);
}

TEST(ReadAhead, EndsWithoutWaitingAndFinishesOnlyWhatWasTaken) {
  std::promise<void> disk;
  const std::shared_future<void> is_ready = disk.get_future();
  std::vector<int64_t> read;
  const auto on_read = [&](int64_t number) {
    is_ready.wait();
    read.push_back(number);
  };
  const std::vector<NDArray> batch = ReadAhead(3, Numbers(on_read)).Take(2);
  disk.set_value();
  EXPECT_EQ(ValueOf(batch), 2);
  Engine::Default().Drain();
  EXPECT_EQ(read, std::vector<int64_t>{2});
}

}  // namespace
}  // namespace plait::io
