#pragma once

// MXNet's graph files (`-symbol.json`). docs/formats.md describes them.

#include <string>
#include <string_view>

#include "symbolic/symbol.h"

namespace plait {

/// The graph as MXNet 1.9.1 would write it.
std::string ToJson(const Symbol& symbol);

/// Reads a graph of any MXNet 1.x or earlier. Errors call it `source`.
Symbol FromJson(std::string_view text, const std::string& source);

void SaveSymbol(const std::string& path, const Symbol& symbol);
Symbol LoadSymbol(const std::string& path);

}  // namespace plait
