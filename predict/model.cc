#include "predict/model.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "ndarray/invoke.h"
#include "symbolic/pass/passes.h"

namespace plait::predict {
namespace {

using Role = Model::Role;

/// What the name of a variable, or of the operator's input that it feeds, says of it.
Role RoleByName(std::string_view name) {
  const std::string_view last_word = name.substr(name.find_last_of("_.") + 1);
  for (const std::string_view word : {"weight", "bias", "gamma", "beta", "parameters"}) {
    if (last_word == word) return Role::kWeight;
  }
  return name.find("label") != std::string_view::npos ? Role::kLabel : Role::kInput;
}

std::vector<Role> FindRoles(const Graph& graph) {
  std::vector<Role> by_use(graph.values.size(), Role::kInput);
  // Whether a value reaches an output by some way other than as a label.
  std::vector<bool> is_read(graph.values.size());
  for (const Graph::ValueId id : graph.outputs) is_read[id] = true;
  for (auto step = graph.steps.rbegin(); step != graph.steps.rend(); ++step) {
    const bool is_needed = std::any_of(step->outputs.begin(), step->outputs.end(),
                                       [&](Graph::ValueId id) { return is_read[id]; });
    for (int i = 0; i < step->operation->num_inputs(); ++i) {
      const Graph::ValueId id = step->inputs[i];
      const Role role = RoleByName(step->operation->input(i).name);
      by_use[id] = std::max(by_use[id], role);
      if (is_needed && role != Role::kLabel) is_read[id] = true;
    }
  }
  std::vector<Role> roles;
  roles.reserve(graph.variables.size());
  for (const Graph::Variable& variable : graph.variables) {
    const Role least = variable.is_state         ? Role::kWeight
                       : is_read[variable.value] ? Role::kInput
                                                 : Role::kLabel;
    roles.push_back(std::max({least, by_use[variable.value], RoleByName(variable.name)}));
  }
  return roles;
}

using ArraysByName = std::unordered_map<std::string_view, NDArray>;

// Gluon's files have no prefixes, and a frozen weight may have changed its kind.
NDArray FindStored(const ArraysByName& arrays, const Graph::Variable& variable) {
  const char* own = variable.is_state ? "aux:" : "arg:";
  const char* other = variable.is_state ? "arg:" : "aux:";
  for (const char* prefix : {own, "", other}) {
    if (const auto found = arrays.find(prefix + variable.name); found != arrays.end()) {
      return found->second;
    }
  }
  return {};
}

std::string Quoted(const std::vector<std::string>& names) {
  return "'" + StrJoin(names, "', '") + "'";
}

}  // namespace

Model::Model(const Symbol& symbol, const ArrayList& stored, Device device, NamedDTypes dtypes)
    : graph_(symbol), device_(device), dtypes_(std::move(dtypes)), roles_(FindRoles(graph_)) {
  RequireAvailable(device);
  PLAIT_CHECK(stored.names.size() == stored.arrays.size(),
              "the parameters have no names, so they are a plain list of arrays and no checkpoint");
  ArraysByName arrays;
  for (size_t i = 0; i < stored.names.size(); ++i) arrays[stored.names[i]] = stored.arrays[i];
  for (size_t i = 0; i < graph_.variables.size(); ++i) {
    NDArray array = FindStored(arrays, graph_.variables[i]);
    if (array && !device.is_host()) array = CopyTo(array, array.dtype(), device);
    stored_.push_back(std::move(array));
  }
}

Graph Model::For(const NamedShapes& inputs, const NamedShapes& usual) const {
  RequireWeights(inputs, usual);
  Graph graph = graph_;
  InferShapes(graph, inputs, usual);
  InferTypes(graph);
  return graph;
}

void Model::RequireWeights(const NamedShapes& inputs, const NamedShapes& usual) const {
  std::vector<std::string> missing;
  for (size_t i = 0; i < stored_.size(); ++i) {
    const Graph::Variable& variable = graph_.variables[i];
    const bool is_listed = inputs.count(variable.name) + usual.count(variable.name) > 0;
    if (roles_[i] == Role::kWeight && !stored_[i] && (variable.is_state || !is_listed)) {
      missing.push_back(variable.name);
    }
  }
  PLAIT_CHECK(missing.empty(), "the parameters have no value for ", Quoted(missing),
              ". Do the two files belong together?");
}

void Model::InferShapes(Graph& graph, const NamedShapes& inputs, const NamedShapes& usual) const {
  const auto shape = [&](size_t i) -> Shape& {
    return graph.values[graph.variables[i].value].shape;
  };
  for (size_t i = 0; i < stored_.size(); ++i) {
    const std::string& name = graph.variables[i].name;
    const auto listed = inputs.find(name);
    if (listed != inputs.end()) shape(i) = listed->second;
    if (!stored_[i] || (listed != inputs.end() && roles_[i] != Role::kWeight)) continue;
    if (listed == inputs.end()) shape(i) = stored_[i].shape();
    PLAIT_CHECK(Merge(shape(i), stored_[i].shape()), "'", name, "' is stored with shape ",
                stored_[i].shape(), ", but is listed with ", shape(i));
  }
  pass::InferShapes(graph);

  std::vector<std::string> unknown;
  for (size_t i = 0; i < stored_.size(); ++i) {
    const auto known = usual.find(graph.variables[i].name);
    if (shape(i).known() || known == usual.end()) continue;
    shape(i) = known->second;
    pass::InferShapes(graph);
  }
  for (size_t i = 0; i < stored_.size(); ++i) {
    if (!shape(i).known()) unknown.push_back(graph.variables[i].name);
  }
  PLAIT_CHECK(unknown.empty(), "there is no stored value or known shape for ", Quoted(unknown),
              ". List each input with its whole shape");
}

// A label is never read, so it takes whichever dtype suits its operator.
void Model::InferTypes(Graph& graph) const {
  const auto dtype = [&](size_t i) -> DType& {
    return graph.values[graph.variables[i].value].dtype;
  };
  for (size_t i = 0; i < stored_.size(); ++i) {
    const auto given = dtypes_.find(graph.variables[i].name);
    dtype(i) = stored_[i]                  ? stored_[i].dtype()
               : given != dtypes_.end()    ? given->second
               : roles_[i] == Role::kLabel ? DType::kUnknown
                                           : DType::kFloat32;
  }
  pass::InferTypes(graph);
  for (size_t i = 0; i < stored_.size(); ++i) {
    if (dtype(i) == DType::kUnknown) dtype(i) = DType::kFloat32;
  }
}

Symbol WithOutputsOf(const Symbol& symbol, const std::vector<std::string>& nodes) {
  if (nodes.empty()) return symbol;
  const std::vector<Entry> internals = symbol.Internals().outputs();
  std::vector<Entry> outputs;
  for (const std::string& node : nodes) {
    const std::string name = node + "_output";
    const auto found = std::find_if(internals.begin(), internals.end(),
                                    [&](const Entry& entry) { return entry.Name() == name; });
    PLAIT_CHECK(found != internals.end(), "the graph has no node '", node,
                "' with an output named '", name, "'");
    outputs.push_back(*found);
  }
  return Symbol(std::move(outputs));
}

}  // namespace plait::predict
