#pragma once

// MXNet's graph files (`-symbol.json`). docs/formats.md describes them.

#include <string>
#include <string_view>
#include <vector>

#include "symbolic/symbol.h"

namespace plait {

/// The graph as MXNet 1.9.1 would write it.
std::string ToJson(const Symbol& symbol);

/// Reads a graph of any MXNet 1.x or earlier. Errors call it `source`.
Symbol FromJson(std::string_view text, const std::string& source);

/// The operators that keep a graph from loading, sorted. A `Custom` operator that nobody has
/// registered is given as "Custom(OP_TYPE)". Fails as `FromJson` does on text that is no graph.
std::vector<std::string> UnsupportedOperators(std::string_view text, const std::string& source);

void SaveSymbol(const std::string& path, const Symbol& symbol);
Symbol LoadSymbol(const std::string& path);

}  // namespace plait
