#include "operator/sequence/offsets.h"

#include "tests/support/errors.h"

namespace plait::op {
namespace {

using testing::ElementsAre;

TEST(Offsets, EmptySequencesOwnNoRow) {
  const Offsets offsets({0, 0, 2, 2, 3}, 3);
  EXPECT_THAT(offsets.Owners(), ElementsAre(1, 1, 3));
  EXPECT_EQ(offsets.OwnerOf(0), 1);
  EXPECT_EQ(offsets.OwnerOf(2), 3);
}

TEST(Offsets, AFaultNamesItsSequence) {
  EXPECT_ERROR(Offsets({1, 3}, 3), "sequence 0 starts at 1");
  EXPECT_ERROR(Offsets({0, 2, 1, 3}, 3), "sequence 1 runs from 2 back to 1");
  EXPECT_ERROR(Offsets({0, 1, 4, 4}, 3), "sequence 1 ends at 4");
  EXPECT_ERROR(Offsets({0, 1, 2}, 3), "sequence 1, ends at 2");
  EXPECT_ERROR(Offsets({0}, 3), "no sequence");
}

TEST(StepSchedule, TheLongestSequenceGoesFirst) {
  const Offsets offsets({0, 2, 5, 6}, 6);
  const StepSchedule forwards(offsets, /*reverse=*/false);
  EXPECT_THAT(forwards.sequences, ElementsAre(1, 0, 2));
  EXPECT_THAT(forwards.starts, ElementsAre(0, 3, 5, 6));
  EXPECT_THAT(forwards.rows, ElementsAre(2, 0, 5, 3, 1, 4));
  EXPECT_THAT(StepSchedule(offsets, /*reverse=*/true).rows, ElementsAre(4, 1, 5, 3, 0, 2));
}

}  // namespace
}  // namespace plait::op
