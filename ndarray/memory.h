#pragma once

#include <cstdint>

#include "storage/pool.h"

namespace plait {

/// Host memory. If there is none, finishes the pending work that may hold some, tries again, and
/// only then fails.
Buffer AllocateHost(int64_t bytes);

/// Finishes pending work, and gives cached memory back to the system.
void EmptyCache();

/// Notes the host pool's counts in the trace, if one is being recorded.
void TraceMemory();

}  // namespace plait
