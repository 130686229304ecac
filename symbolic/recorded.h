#pragma once

#include "ndarray/autograd/tape.h"
#include "symbolic/symbol.h"

namespace plait {

/// What autograd recorded on the way to `end`, as a graph. Leaves and constants become the
/// variables `var0`, `var1` and so on, in the order of their first use.
Symbol RecordedSymbol(const autograd::Edge& end);

}  // namespace plait
