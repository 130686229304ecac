#include "symbolic/usage.h"

namespace plait {

Usage::Usage(const Graph& graph) : values_(graph.values.size()) {
  for (const Graph::Variable& variable : graph.variables) {
    values_[variable.value].is_outside = values_[variable.value].is_stable = true;
    if (variable.gradient != Graph::kNone) values_[variable.gradient].is_outside = true;
  }
  for (const Graph::ValueId id : graph.outputs) values_[id].is_outside = true;
  for (const Graph::ValueId id : graph.head_gradients) values_[id].is_outside = true;

  // A view of a state is a copy, since the state may change before the view is read.
  std::vector<bool> is_state(values_.size());
  for (const Graph::Variable& variable : graph.variables)
    is_state[variable.value] = variable.is_state;

  for (int place = 0; place < static_cast<int>(graph.steps.size()); ++place) {
    const Graph::Step& step = graph.steps[place];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.Reads(i)) {
        values_[step.inputs[i]].readers.push_back(place);
      } else {
        values_[step.inputs[i]].gives_shape = true;
      }
    }
    const bool views_stable =
        step.operation->op().is_view && is_stable(step.inputs[0]) && !is_state[step.inputs[0]];
    for (const Graph::ValueId id : step.outputs) {
      values_[id].producer = place;
      values_[id].is_stable = !is_outside(id) && (step.is_cached || views_stable);
    }
  }
}

}  // namespace plait
