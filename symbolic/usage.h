#pragma once

#include <vector>

#include "symbolic/graph.h"

namespace plait {

/// Which steps make and read each value, by their places in a graph as it was when this was made.
class Usage {
 public:
  static constexpr int kNoStep = -1;

  explicit Usage(const Graph& graph);

  int producer(Graph::ValueId id) const { return values_[id].producer; }
  /// In order, once for each input that it is. A step that takes only its shape is no reader.
  const std::vector<int>& readers(Graph::ValueId id) const { return values_[id].readers; }
  /// Whether any step takes its shape alone. The gradient of that step may still read it, as that
  /// of a loss reads the label, so no other value may stand in for it until gradients are added.
  bool gives_shape(Graph::ValueId id) const { return values_[id].gives_shape; }
  /// Whether the caller sees it: it is a variable, an output, a gradient or a head gradient.
  bool is_outside(Graph::ValueId id) const { return values_[id].is_outside; }
  /// The step that reads it, if nothing else does and the caller does not see it.
  int SoleReader(Graph::ValueId id) const {
    return readers(id).size() == 1 && !is_outside(id) ? readers(id)[0] : kNoStep;
  }

  /// Whether a cached step may read it: it is a variable, a cached step's result, or a view of one.
  bool is_stable(Graph::ValueId id) const { return values_[id].is_stable; }

 private:
  struct Facts {
    int producer = kNoStep;
    std::vector<int> readers;
    bool gives_shape = false;
    bool is_outside = false;
    bool is_stable = false;
  };

  std::vector<Facts> values_;
};

}  // namespace plait
