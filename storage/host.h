#pragma once

#include "storage/pool.h"

namespace plait {

/// The process's pool of ordinary memory.
Pool& HostPool();

}  // namespace plait
