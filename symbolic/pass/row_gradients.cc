#include <utility>

#include "ndarray/row_gradient.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::pass {

void HoldBackRowGradients(Graph& graph, const std::vector<bool>& by_rows) {
  if (std::find(by_rows.begin(), by_rows.end(), true) == by_rows.end()) return;
  const Usage usage(graph);
  for (size_t i = 0; i < by_rows.size(); ++i) {
    Graph::Variable& variable = graph.variables[i];
    if (!by_rows[i] || variable.gradient == Graph::kNone) continue;
    for (std::vector parts{std::exchange(variable.gradient, Graph::kNone)}; !parts.empty();) {
      const Graph::ValueId part = parts.back();
      parts.pop_back();
      const int place = usage.producer(part);
      const Graph::Step* step = place < 0 ? nullptr : &graph.steps[place];
      const auto is = [&](const char* name) { return step && step->operation->op().name == name; };
      if (is("add_n") || is("_copy")) {
        parts.insert(parts.end(), step->inputs.begin(), step->inputs.end());
      } else if (step != nullptr && SumsRows(*step->operation)) {
        variable.terms.push_back(*step);
      } else if (!is("zeros_like")) {
        variable.terms.push_back({Operation::Make(Op::Get("_copy"), {}), {part}, {}});
      }
    }
    for (const Graph::Step& term : variable.terms) {
      for (size_t input = 0; input < term.inputs.size(); ++input) {
        if (term.Reads(input)) graph.outputs.push_back(term.inputs[input]);
      }
    }
  }
}

}  // namespace plait::pass
