#pragma once

#include <cstddef>
#include <string_view>

namespace plait {

/// How many of a file's first bytes `RecognizeFile` can use.
constexpr size_t kTellingBytes = 64;

/// What a file that starts so appears to be, as in "a zip archive", for telling a user who has
/// given the wrong one. Empty if it is nothing familiar.
std::string_view RecognizeFile(std::string_view start);

}  // namespace plait
