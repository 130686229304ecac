#include "symbolic/taps.h"

namespace plait {

Graph::ValueId AddTap(Graph& graph, Graph::ValueId value) {
  const auto tap = graph.AddStep(Operation::Make(Op::Get("BlockGrad"), {}), {value}).outputs[0];
  graph.values[tap] = graph.values[value];
  return tap;
}

Graph WithEveryStepTapped(Graph graph) {
  for (size_t place = 0, count = graph.steps.size(); place < count; ++place) {
    for (int i = 0; i < graph.steps[place].operation->num_visible_outputs(); ++i)
      graph.outputs.push_back(AddTap(graph, graph.steps[place].outputs[i]));
  }
  return graph;
}

NamedArrays NameTaps(const Graph& untapped, const std::vector<Binding>& bindings,
                     const std::vector<NDArray>& tapped_outputs, bool with_inputs) {
  // Only a variable has a name of its own.
  NamedArrays values(untapped.values.size());
  for (size_t i = 0; i < bindings.size(); ++i)
    values[untapped.variables[i].value] = {untapped.variables[i].name, bindings[i].value};

  NamedArrays named;
  size_t next_tap = untapped.outputs.size();
  for (const Graph::Step& step : untapped.steps) {
    const Operation& operation = *step.operation;
    const auto show = [&](const std::string& port, const NDArray& array) {
      if (array && !operation.node().empty())
        named.emplace_back(operation.node() + "_" + port, array);
    };
    for (int i = 0; with_inputs && i < operation.num_inputs(); ++i) {
      const auto& input = values[step.inputs[i]];
      if (!input.first.empty()) named.push_back(input);
      show(operation.InputName(i), input.second);
    }
    for (int i = 0; i < operation.num_visible_outputs(); ++i) {
      values[step.outputs[i]].second = tapped_outputs[next_tap++];
      show(operation.OutputName(i), values[step.outputs[i]].second);
    }
  }
  return named;
}

}  // namespace plait
