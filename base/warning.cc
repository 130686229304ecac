#include "base/warning.h"

#include <atomic>
#include <cstdio>

namespace plait {
namespace {

void Print(const std::string& message) {
  std::fprintf(stderr, "plait: warning: %s\n", message.c_str());
}

std::atomic<WarningHandler> warning_handler{Print};

}  // namespace

void Warn(const std::string& message) { warning_handler.load()(message); }

void SetWarningHandler(WarningHandler handler) { warning_handler = handler; }

}  // namespace plait
