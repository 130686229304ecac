#include "symbolic/graph.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ndarray/array_file.h"
#include "symbolic/numpy_shapes.h"

namespace plait {
namespace {

Graph::Value DeclaredValue(const Node& variable) {
  Graph::Value value{StatedShape(variable)};
  if (const auto note = variable.notes.find("__dtype__"); note != variable.notes.end()) {
    int64_t code = 0;
    PLAIT_CHECK(ParseAttr(note->second, code) && (code == -1 || DTypeOnLoading(code)), "variable '",
                variable.name, "' has a bad __dtype__, ", note->second);
    value.dtype = DTypeOnLoading(code).value_or(DType::kUnknown);
  }
  return value;
}

}  // namespace

Graph::Graph(const Symbol& symbol) {
  std::unordered_map<const Node*, ValueId> first_output;
  const auto values_of = [&](const std::vector<Entry>& entries) {
    std::vector<ValueId> ids;
    ids.reserve(entries.size());
    for (const Entry& entry : entries)
      ids.push_back(first_output.at(entry.node.get()) + entry.index);
    return ids;
  };

  std::unordered_set<ValueId> states;
  for (const auto& node : symbol.Nodes()) {
    first_output[node.get()] = static_cast<ValueId>(values.size());
    if (node->is_variable()) {
      variables.push_back({node->name, AddValue()});
      values.back() = DeclaredValue(*node);
      continue;
    }
    const Step& step = AddStep(node->operation, values_of(node->inputs));
    // The operator's own rule would leave an extent of 0 open.
    if (node->notes.count(kNumpyShapeNote) != 0) values[step.outputs[0]].shape = StatedShape(*node);
    for (int i = 0; i < step.operation->num_inputs(); ++i) {
      if (step.operation->input(i).is_state()) states.insert(step.inputs[i]);
    }
  }
  for (Variable& variable : variables) variable.is_state = states.count(variable.value) != 0;
  outputs = values_of(symbol.outputs());
}

Graph::ValueId Graph::AddValue() {
  values.emplace_back();
  return static_cast<ValueId>(values.size() - 1);
}

const Graph::Step& Graph::AddStep(OperationPtr operation, std::vector<ValueId> inputs,
                                  bool is_backward) {
  std::vector<ValueId> results(operation->num_outputs());
  for (ValueId& result : results) result = AddValue();
  return steps.emplace_back(
      Step{std::move(operation), std::move(inputs), std::move(results), is_backward});
}

}  // namespace plait
