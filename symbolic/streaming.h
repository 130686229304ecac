#pragma once

// Graphs that take their sequences in batches of any length, or in chunks.

#include <optional>
#include <string>
#include <vector>

#include "symbolic/symbol.h"

namespace plait {

/// Whether some node takes or gives offsets.
bool TakesPackedData(const Symbol& symbol);

/// An array that a node carries from one chunk to the next.
struct CarriedArray {
  /// The new variable that feeds it in.
  std::string variable;
  /// What it starts as, broadcast over the sequences. Zeros, if there is none.
  std::optional<Symbol> first;
};

struct StatefulNode {
  std::string name;
  std::vector<CarriedArray> arrays;
};

struct StreamingGraph {
  /// It has the original's variables, in their order, among the new ones. After the original's
  /// outputs comes the last value of each carried array.
  Symbol symbol;
  /// In the order of `Symbol::Nodes`.
  std::vector<StatefulNode> nodes;
};

/// Fails, naming the node, on one that needs steps that are yet to come.
StreamingGraph MakeStreaming(const Symbol& symbol);

}  // namespace plait
