#pragma once

// The text of a graph file as plain records, before operators and versions are considered.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "operator/attr.h"

namespace plait {

struct EntryRecord {
  size_t node = 0;
  size_t output = 0;
};

struct GraphRecord;

struct NodeRecord {
  bool is_variable() const { return op == "null"; }

  std::string op;
  std::string name;
  /// Those under "param", "attr" and "attrs" together.
  Attrs attrs;
  std::vector<EntryRecord> inputs;
  std::vector<size_t> control_deps;
  std::vector<GraphRecord> subgraphs;
};

struct GraphRecord {
  std::vector<NodeRecord> nodes;
  std::vector<EntryRecord> heads;
  std::optional<int64_t> version;
  bool has_numpy_shapes = false;
};

/// Fails, with the place, on text that is not JSON of a graph's form. Indices are not checked.
GraphRecord ParseGraph(std::string_view text);

}  // namespace plait
