#include "symbolic/pass/purity.h"

#include <algorithm>

namespace plait::pass {

Purity::Purity(const Graph& graph, const Usage& usage)
    : usage_(usage), is_settled_(graph.values.size(), true) {
  UnsettleDynamic(graph, /*backward=*/false);
  for (size_t i = 0; i < graph.head_gradients.size(); ++i) {
    is_settled_[graph.head_gradients[i]] = is_settled_[graph.outputs[i]];
  }
  UnsettleDynamic(graph, /*backward=*/true);
  UnsettleChanged(graph);
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const auto& [shape, dtype] = graph.values[id];
    if (!shape.known() || dtype == DType::kUnknown) is_settled_[id] = false;
  }
}

void Purity::UnsettleDynamic(const Graph& graph, bool backward) {
  const auto is_settled = [&](Graph::ValueId id) { return IsSettled(id); };
  for (const Graph::Step& step : graph.steps) {
    if (step.is_backward != backward) continue;
    const bool is_static = !step.operation->op().has_dynamic_shape &&
                           std::all_of(step.inputs.begin(), step.inputs.end(), is_settled);
    for (const Graph::ValueId id : step.outputs) is_settled_[id] = is_static;
  }
}

// Python operators may write whatever they are given. A write reaches all views of its memory.
void Purity::UnsettleChanged(const Graph& graph) {
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const Operation& operation = *step->operation;
    for (int i = 0; i < operation.num_inputs(); ++i) {
      const bool is_viewed = i == 0 && operation.op().is_view && !IsSettled(step->outputs[0]);
      if (is_viewed || operation.input(i).is_state() || operation.op().array_kernel) {
        is_settled_[step->inputs[i]] = false;
      }
    }
  }
  for (const Graph::Step& step : graph.steps) {
    if (step.operation->op().is_view && !IsSettled(step.inputs[0])) {
      is_settled_[step.outputs[0]] = false;
    }
  }
}

bool Purity::IsPure(const Graph::Step& step) const {
  const Op& op = step.operation->op();
  if (step.operation->DrawsRandom(/*is_train=*/true) || op.array_kernel) return false;
  for (const Graph::ValueId id : step.inputs) {
    // An input that nothing reads is computed for this step's sake alone, perhaps with effects.
    const bool keeps_alive = usage_.readers(id).empty() && !usage_.is_outside(id);
    if (!IsSettled(id) || (keeps_alive && !step.is_backward)) return false;
  }
  return std::all_of(step.outputs.begin(), step.outputs.end(),
                     [&](Graph::ValueId id) { return IsSettled(id); });
}

}  // namespace plait::pass
