#pragma once

#include <algorithm>
#include <string_view>

namespace plait {

/// `text` without any of the characters in `dropped` at either end.
inline std::string_view Trim(std::string_view text, std::string_view dropped = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(dropped), text.size()));
  return text.substr(0, text.find_last_not_of(dropped) + 1);
}

}  // namespace plait
