// Symbols, inference and executors.

#include <optional>
#include <unordered_map>

#include "python/bindings/bindings.h"
#include "symbolic/json.h"
#include "symbolic/placed_executor.h"
#include "symbolic/streaming.h"

namespace plait::python {
namespace {

std::vector<std::string> OutputNames(const Symbol& symbol) {
  std::vector<std::string> names;
  for (const Entry& output : symbol.outputs()) names.push_back(output.Name());
  return names;
}

/// The node behind all the outputs, if there is just one.
const Node* SoleNode(const Symbol& symbol) {
  const auto& outputs = symbol.outputs();
  const auto differs = [&](const Entry& entry) { return entry.node != outputs[0].node; };
  return outputs.empty() || std::any_of(outputs.begin(), outputs.end(), differs)
             ? nullptr
             : outputs[0].node.get();
}

std::vector<std::pair<std::string, bool>> Variables(const Symbol& symbol) {
  std::vector<std::pair<std::string, bool>> variables;
  for (const auto& variable : Graph(symbol).variables)
    variables.emplace_back(variable.name, variable.is_state);
  return variables;
}

/// Each node's operator (None for a variable), name, attributes, notes, inputs and the operator's
/// names for those; and the outputs. An input or output is the place of a node in that list, and
/// the number of one of its outputs.
py::tuple ListNodes(const Symbol& symbol) {
  std::unordered_map<const Node*, size_t> places;
  const auto listed = [&](const std::vector<Entry>& entries) {
    py::list list;
    for (const auto& [node, index] : entries) list.append(std::pair(places.at(node.get()), index));
    return list;
  };
  py::list nodes;
  for (const auto& node : symbol.Nodes()) {
    places[node.get()] = nodes.size();
    const Operation* operation = node->operation.get();
    py::list ports;
    for (int i = 0; operation != nullptr && i < operation->num_inputs(); ++i) {
      ports.append(operation->input(i).name);
    }
    nodes.append(py::make_tuple(operation ? py::cast(operation->op().name) : py::none(), node->name,
                                operation ? operation->attrs() : Attrs(), node->notes,
                                listed(node->inputs), ports));
  }
  return py::make_tuple(nodes, listed(symbol.outputs()));
}

/// What follows for the variables and the outputs, from what is given for some variables.
template <typename Fact, Fact Graph::Value::*kField, void (*kPass)(Graph&)>
auto Infer(const Symbol& symbol, const std::map<std::string, Fact>& given) {
  Graph graph(symbol);
  for (const auto& variable : graph.variables) {
    const auto found = given.find(variable.name);
    if (found != given.end()) graph.values[variable.value].*kField = found->second;
  }
  kPass(graph);
  std::pair<std::vector<Fact>, std::vector<Fact>> facts;
  for (const auto& variable : graph.variables)
    facts.first.push_back(graph.values[variable.value].*kField);
  for (const auto output : graph.outputs) facts.second.push_back(graph.values[output].*kField);
  return facts;
}

py::tuple DescribeStreaming(const Symbol& symbol) {
  const StreamingGraph streaming = MakeStreaming(symbol);
  py::list nodes;
  for (const StatefulNode& node : streaming.nodes) {
    py::list arrays;
    for (const auto& [variable, first] : node.arrays)
      arrays.append(py::make_tuple(variable, first));
    nodes.append(py::make_tuple(node.name, arrays));
  }
  return py::make_tuple(streaming.symbol, nodes);
}

using MaybeArray = std::optional<NDArray>;
using Arrays = std::vector<std::tuple<NDArray, MaybeArray, int>>;

std::vector<Binding> ToBindings(const Arrays& arrays) {
  std::vector<Binding> bindings;
  bindings.reserve(arrays.size());
  for (const auto& [value, gradient, request] : arrays) {
    bindings.push_back({value, gradient.value_or(NDArray()), static_cast<Req>(request)});
  }
  return bindings;
}

py::tuple DescribePlans(Span<const Executor> executors) {
  py::list steps;
  int64_t planned = 0;
  int64_t kept = 0;
  int64_t unplanned = 0;
  for (const Executor& executor : executors) {
    const pass::MemoryPlan& plan = executor.program().plan();
    for (const Graph::Step& step : executor.program().graph().steps) {
      if (plan.homes[step.outputs[0]].kind == pass::MemoryPlan::Home::kView) continue;
      const char* kind = step.is_cached     ? "cached"
                         : step.is_repeat() ? "recomputed"
                         : step.is_backward ? "backward"
                                            : "forward";
      steps.append(
          py::make_tuple(kind, step.operation->node(), step.operation->op().name, step.absorbed));
    }
    planned += plan.arena_bytes;
    kept += plan.kept_bytes;
    unplanned += executor.UnplannedBytes();
  }
  return py::make_tuple(steps, planned, kept, unplanned);
}

/// Binds the methods that both kinds of executor have.
template <typename T>
py::class_<T> BindExecutor(py::module_& module, const char* name) {
  const auto backward = [](T& executor, const std::vector<MaybeArray>& given) {
    std::vector<NDArray> gradients;
    gradients.reserve(given.size());
    for (const MaybeArray& gradient : given) gradients.push_back(gradient.value_or(NDArray()));
    executor.Backward(gradients);
  };
  return py::class_<T>(module, name)
      .def("forward", &T::Forward)
      .def("backward", backward)
      .def("outputs", &T::outputs)
      .def("watched", &T::Watched);
}

}  // namespace

void BindSymbols(py::module_& module) {
  module.def("unsupported_operators", UnsupportedOperators, py::arg("text"),
             py::arg("source") = "the JSON text");

  py::class_<Node>(module, "Node")
      .def_readonly("name", &Node::name)
      .def_property_readonly("attrs", &Node::AllAttrs);

  py::class_<Symbol>(module, "Symbol")
      .def_static("variable", Symbol::Variable)
      .def_static("group", Symbol::Group)
      .def_static(
          "apply",
          [](const Op& op, const std::string& name, const py::dict& attrs, const Attrs& notes,
             const std::vector<Symbol>& inputs, const std::map<std::string, Symbol>& named) {
            return Symbol::Apply(op, name, ToAttrs(attrs), notes, inputs, named);
          })
      .def_static("from_json",
                  [](std::string_view text) { return FromJson(text, "the JSON text"); })
      .def_static("load", LoadSymbol)
      .def("save", [](const Symbol& symbol, const std::string& path) { SaveSymbol(path, symbol); })
      .def("to_json", ToJson)
      .def("output_names", OutputNames)
      .def("output",
           [](const Symbol& symbol, size_t i) { return Symbol({symbol.outputs().at(i)}); })
      .def("node", SoleNode, py::return_value_policy::reference_internal)
      .def("node_attrs",
           [](const Symbol& symbol) {
             std::vector<std::pair<std::string, Attrs>> all;
             for (const auto& node : symbol.Nodes()) all.emplace_back(node->name, node->AllAttrs());
             return all;
           })
      .def("nodes", ListNodes)
      .def("variables", Variables)
      .def("takes_packed_data", TakesPackedData)
      .def("streaming", DescribeStreaming)
      .def("internals", &Symbol::Internals)
      .def("children", &Symbol::Children)
      .def("renamed", &Symbol::Renamed)
      .def("add_notes", &Symbol::AddNotes)
      .def("substitute", &Symbol::Substitute)
      .def("infer_shapes", Infer<Shape, &Graph::Value::shape, pass::InferShapes>)
      .def("infer_types", Infer<DType, &Graph::Value::dtype, pass::InferTypes>);

  BindExecutor<Executor>(module, "Executor")
      .def(py::init([](const Symbol& symbol, Device device, const Arrays& arrays,
                       const Executor* sibling, const std::vector<size_t>& by_rows) {
        std::vector<Binding> bindings = ToBindings(arrays);
        for (const size_t variable : by_rows) bindings.at(variable).by_rows = true;
        return Executor(Graph(symbol), device, std::move(bindings), sibling);
      }))
      .def("gradient_by_rows",
           [](const Executor& executor, size_t variable) {
             const auto [rows, ids] = executor.program().GradientByRows(variable);
             return std::pair(rows, ids);
           })
      .def("plan", [](const Executor& executor) {
        return DescribePlans({&executor, 1});
      });

  BindExecutor<PlacedExecutor>(module, "PlacedExecutor")
      .def(py::init([](const Symbol& symbol, Device home, const DeviceGroups& groups,
                       const Arrays& arrays, const PlacedExecutor* sibling) {
        return std::make_unique<PlacedExecutor>(symbol, home, groups, ToBindings(arrays), sibling);
      }))
      .def("plan", [](const PlacedExecutor& executor) { return DescribePlans(executor.stages()); });
}

}  // namespace plait::python
