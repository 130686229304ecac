#include "base/shares.h"

#include <gmock/gmock.h>

#include <thread>

namespace plait {
namespace {

TEST(Shares, AThreadAloneBeginsWithItsOwnAndThenTakesLaterHalves) {
  std::vector<int64_t> order;
  Shares(8, 2).Work(1, [&](int64_t item) { order.push_back(item); });
  EXPECT_THAT(order, testing::ElementsAre(4, 5, 6, 7, 2, 3, 1, 0));
}

TEST(Shares, EachItemGoesToOneThread) {
  for (const int count : {0, 1, 3, 100'003}) {
    std::vector<int> visits(count);
    Shares shares(count, 7);
    std::vector<std::thread> threads(5);
    for (int own = 0; own < 5; ++own) {
      threads[own] = std::thread([&, own] { shares.Work(own, [&](int64_t i) { ++visits[i]; }); });
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_THAT(visits, testing::Each(1));
  }
}

}  // namespace
}  // namespace plait
