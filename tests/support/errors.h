#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

/// Expects `statement` to throw a `plait::Error` whose message holds `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_THAT([&] { statement; },     \
              ::testing::ThrowsMessage<::plait::Error>(::testing::HasSubstr(text)))
