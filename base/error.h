#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace plait {

/// Every fault that Plait reports. Python sees it as `MXNetError`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A stream that writes numbers alike whatever locale the program has set, so they can be read
/// back.
[[gnu::noinline]] inline std::ostringstream PlainStream() {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  return text;
}

/// Joins the printed forms of its arguments.
template <typename... Parts>
std::string StrCat(const Parts&... parts) {
  std::ostringstream text = PlainStream();
  (text << ... << parts);
  return text.str();
}

/// Joins the printed forms of a range's items.
template <typename Range>
std::string StrJoin(const Range& items, const char* separator = ", ") {
  std::ostringstream text = PlainStream();
  const char* before = "";
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Parts... parts) {
  throw Error(StrCat(parts...));
}

}  // namespace plait

/// Throws an `Error` unless `condition` holds. The message is evaluated only on failure.
#define PLAIT_CHECK(condition, ...) \
  (__builtin_expect(static_cast<bool>(condition), true) ? void() : ::plait::Fail(__VA_ARGS__))
