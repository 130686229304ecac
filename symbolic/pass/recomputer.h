#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "symbolic/graph.h"

namespace plait::pass {

/// Has a backward pass compute forward values again instead of keeping them. Its callers choose
/// which.
class Recomputer {
 public:
  using ValueId = Graph::ValueId;

  /// A forward value's. One that is a view counts towards its `root`, which has the memory.
  struct Life {
    ValueId root = 0;
    int born = 0;
    /// In the forward pass.
    int last_read = 0;
    /// The backward pass reads it.
    bool is_saved = false;
    bool may_drop = false;
  };

  explicit Recomputer(const Graph& graph);

  int num_forward() const { return num_forward_; }
  const Life& life(ValueId id) const { return lives_[id]; }
  /// Whether the value has memory of its own, and could be computed again.
  bool IsCandidate(ValueId id) const { return lives_[id].may_drop && lives_[id].root == id; }

  /// The graph in which the candidates that `drops` are computed again just before they are needed.
  Graph Rewrite(FunctionRef<bool(ValueId)> drops) const;

 private:
  std::vector<int> MissingSteps(const Graph::Step& reader, FunctionRef<bool(ValueId)> is_dropped,
                                std::vector<bool>& is_repeated) const;

  const Graph& graph_;
  int num_forward_ = 0;
  std::vector<Life> lives_;
};

}  // namespace plait::pass
