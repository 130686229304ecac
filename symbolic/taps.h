#pragma once

// Taps: copies of values through which no gradient flows. As outputs, they show what is inside a
// graph and leave its results and gradients as they were.

#include <string>
#include <utility>
#include <vector>

#include "symbolic/program.h"

namespace plait {

using NamedArrays = std::vector<std::pair<std::string, NDArray>>;

/// Appends a tap of `value`, as a step with no name, and returns its result.
Graph::ValueId AddTap(Graph& graph, Graph::ValueId value);

/// Appends to the outputs a tap of each visible output of each step.
Graph WithEveryStepTapped(Graph graph);

/// Names the arrays of those taps as `NODE_OUTPUT`, step by step. `with_inputs`, each step's inputs
/// come first, as `NODE_INPUT`, and before one that is a variable, the same under its own name.
NamedArrays NameTaps(const Graph& untapped, const std::vector<Binding>& bindings,
                     const std::vector<NDArray>& tapped_outputs, bool with_inputs);

}  // namespace plait
