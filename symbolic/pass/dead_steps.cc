#include <algorithm>

#include "symbolic/pass/passes.h"

namespace plait::pass {

void RemoveDeadSteps(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Graph::ValueId output : graph.outputs) needed[output] = true;
  for (const Graph::Variable& variable : graph.variables) {
    if (variable.gradient != Graph::kNone) needed[variable.gradient] = true;
  }
  const auto is_dead = [&](const Graph::Step& step) {
    return std::none_of(step.outputs.begin(), step.outputs.end(),
                        [&](auto id) { return needed[id]; });
  };
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    if (is_dead(*step)) continue;
    for (const Graph::ValueId input : step->inputs) needed[input] = true;
  }
  graph.steps.erase(std::remove_if(graph.steps.begin(), graph.steps.end(), is_dead),
                    graph.steps.end());
}

}  // namespace plait::pass
