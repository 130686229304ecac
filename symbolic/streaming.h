#pragma once

// Graphs that take their sequences in batches of any length, or in chunks.

#include "symbolic/symbol.h"

namespace plait {

/// Whether some node has an input of offsets.
bool TakesPackedData(const Symbol& symbol);

}  // namespace plait
