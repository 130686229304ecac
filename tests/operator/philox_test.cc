#include "operator/random/philox.h"

#include <vector>

#include "operator/random/draws.h"
#include "tests/support/errors.h"

namespace plait::op {
namespace {

using testing::ElementsAre;

// The known-answer vectors that the generator's authors publish with Random123.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(Philox({{0, 0, 0, 0}}, 0, 0).words,
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox({{~0U, ~0U, ~0U, ~0U}}, ~0U, ~0U).words,
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(
      Philox({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0xa4093822, 0x299f31d0).words,
      ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Philox, TheVectorLoopGivesTheSameWords) {
  const RandomKey key{0xfedcba9876543210, 0x0123456789abcdef};
  std::vector<uint32_t> drawn(10'003);
  DrawWords(key, 10'003, [&](int64_t first, int64_t count, const uint32_t* words) {
    std::copy_n(words, count, drawn.begin() + first);
  });
  for (size_t i = 0; i < drawn.size(); ++i) {
    ASSERT_EQ(drawn[i], RandomBlock(key, i / 4).words[i % 4]) << "word " << i;
  }
}

TEST(Philox, UniformValuesStayBelowOne) {
  const uint32_t ones[] = {~0U, ~0U};
  EXPECT_EQ(UnitUniform<float>(ones), 1 - 0x1p-24F);
  EXPECT_EQ(UnitUniform<double>(ones), 1 - 0x1p-53);
}

}  // namespace
}  // namespace plait::op
