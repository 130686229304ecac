#include "base/error.h"

#include <gtest/gtest.h>

#include <locale>
#include <vector>

namespace plait {
namespace {

struct GermanNumbers : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST(StrCat, IgnoresTheGlobalLocale) {
  const std::locale before = std::locale::global({std::locale::classic(), new GermanNumbers});
  EXPECT_EQ(StrCat(10901, ' ', 0.5), "10901 0.5");
  EXPECT_EQ(StrJoin(std::vector{1000, 2000}), "1000, 2000");
  std::locale::global(before);
}

}  // namespace
}  // namespace plait
