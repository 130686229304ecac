#include "base/env.h"

#include <charconv>
#include <cstdlib>

#include "base/error.h"

namespace plait {

std::optional<std::string> GetEnv(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<int64_t> GetEnvInt(const char* name, int64_t least) {
  const auto text = GetEnv(name);
  if (!text) return std::nullopt;
  int64_t value = 0;
  const char* last = text->data() + text->size();
  const auto [end, error] = std::from_chars(text->data(), last, value);
  PLAIT_CHECK(error == std::errc() && end == last && value >= least, name,
              " must be a whole number of at least ", least, ", got '", *text, "'");
  return value;
}

}  // namespace plait
