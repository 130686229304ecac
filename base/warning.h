#pragma once

#include <string>

namespace plait {

/// Tells the user of something that is not a fault. It may throw, if the host language has been
/// told to treat warnings as errors, so call it from the user's own thread and never from a task.
void Warn(const std::string& message);

using WarningHandler = void (*)(const std::string& message);

/// Without a handler, warnings go to the standard error stream.
void SetWarningHandler(WarningHandler handler);

}  // namespace plait
