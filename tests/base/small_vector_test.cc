#include "base/small_vector.h"

#include "tests/support/errors.h"

namespace plait {
namespace {

using Owners = SmallVector<std::shared_ptr<int>, 2>;

TEST(SmallVector, KeepsEachItemOnceThroughGrowthCopiesAndMoves) {
  for (const int count : {0, 1, 2, 3, 9}) {
    const auto item = std::make_shared<int>(7);
    {
      Owners original(count, item);
      Owners copy = original;
      const Owners moved = std::move(original);
      EXPECT_EQ(item.use_count(), 1 + 2 * count);
      EXPECT_TRUE(copy == moved);
      copy = Owners(4, item);
      copy.push_back(copy[0]);  // Its own item, across a growth.
      EXPECT_EQ(item.use_count(), 1 + count + 5);
    }
    EXPECT_EQ(item.use_count(), 1);
  }
}

}  // namespace
}  // namespace plait
