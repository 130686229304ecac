#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace plait {

/// An environment variable's value; nothing if it is unset or empty.
std::optional<std::string> GetEnv(const char* name);

/// The same for a whole number. Fails, naming the variable, on other text or below `least`.
std::optional<int64_t> GetEnvInt(const char* name, int64_t least);

}  // namespace plait
