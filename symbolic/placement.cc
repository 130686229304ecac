#include "symbolic/placement.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "symbolic/executor.h"
#include "symbolic/taps.h"

namespace plait {
namespace {

using ValueId = Graph::ValueId;
using Place = std::optional<Device>;

/// For each step, where its group is.
std::vector<Place> PlacesOfGroups(const Symbol& symbol, const DeviceGroups& groups) {
  std::vector<Place> places;
  for (const auto& node : symbol.Nodes()) {
    if (node->is_variable()) continue;
    const auto note = node->notes.find("__ctx_group__");
    const auto group = note == node->notes.end() ? groups.end() : groups.find(note->second);
    places.push_back(group == groups.end() ? Place() : group->second);
  }
  return places;
}

/// Gives a place to each step that has none.
void SpreadPlaces(const Graph& graph, const std::vector<Binding>& bindings, Device home,
                  std::vector<Place>& places) {
  std::vector<Place> of_value(graph.values.size());
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Device device = bindings[i].value.device();
    of_value[graph.variables[i].value] = device.type == Device::kCpuPinned ? Device() : device;
  }
  const auto follow = [&](Place& place, const std::vector<ValueId>& from,
                          const std::vector<ValueId>& to) {
    for (const ValueId id : from) place = place ? place : of_value[id];
    for (const ValueId id : to) of_value[id] = place ? place : of_value[id];
  };
  for (size_t i = 0; i < places.size(); ++i)
    follow(places[i], graph.steps[i].inputs, graph.steps[i].outputs);
  for (size_t i = places.size(); i-- > 0;) {
    follow(places[i], graph.steps[i].outputs, graph.steps[i].inputs);
    places[i] = places[i].value_or(home);
  }
}

class Cutter {
 public:
  explicit Cutter(const Graph& whole) : whole_(whole), origins_(whole.values.size()) {
    for (const Graph::Variable& variable : whole.variables)
      origins_[variable.value].variable = &variable;
  }

  std::vector<Stage> Cut(const std::vector<Place>& places) && {
    for (size_t i = 0; i < places.size(); ++i) {
      if (i == 0 || places[i] != places[i - 1]) {
        stages_.push_back({*places[i], Graph(Symbol(std::vector<Entry>()))});
        local_.clear();
      }
      Append(whole_.steps[i]);
    }
    for (size_t i = 0; i < whole_.outputs.size(); ++i)
      Export(whole_.outputs[i], static_cast<int>(i));
    return std::move(stages_);
  }

 private:
  struct Origin {
    const Graph::Variable* variable = nullptr;
    // For a step's result.
    size_t stage = 0;
    ValueId local = Graph::kNone;
    bool is_passed_on = false;
  };

  void Append(const Graph::Step& step) {
    std::vector<ValueId> inputs;
    inputs.reserve(step.inputs.size());
    for (const ValueId id : step.inputs)
      inputs.push_back(local_.count(id) != 0 ? local_[id] : Import(id, *step.operation));
    Graph& graph = stages_.back().graph;
    const std::vector<ValueId>& results = graph.AddStep(step.operation, inputs).outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      const ValueId id = step.outputs[i];
      graph.values[results[i]] = whole_.values[id];
      local_[id] = results[i];
      origins_[id] = {nullptr, stages_.size() - 1, results[i]};
    }
  }

  ValueId Import(ValueId id, const Operation& reader) {
    Stage& stage = stages_.back();
    PLAIT_CHECK(whole_.values[id].shape.known(), reader.Blame(), "it runs on ", stage.device,
                ", and an input whose shape depends on values cannot be passed between devices");
    Origin& origin = origins_[id];
    if (origin.variable == nullptr && !std::exchange(origin.is_passed_on, true)) Export(id, -1);
    Graph::Variable variable = origin.variable != nullptr ? *origin.variable : Graph::Variable{};
    variable.value = local_[id] = stage.graph.AddValue();
    stage.graph.values.back() = whole_.values[id];
    stage.graph.variables.push_back(variable);
    stage.inputs.push_back({id});
    return variable.value;
  }

  void Export(ValueId id, int place) {
    Stage& stage = stages_[origins_[id].stage];
    stage.graph.outputs.push_back(origins_[id].local);
    stage.outputs.push_back({id, place});
  }

  const Graph& whole_;
  std::vector<Origin> origins_;
  std::vector<Stage> stages_;
  /// The last stage's number for each value of the whole graph that it has.
  std::unordered_map<ValueId, ValueId> local_;
};

/// For each variable of `graph`: whether it is `wanted`, and more than zeros comes back to it.
std::vector<bool> FindReached(Graph graph, std::vector<bool> wanted) {
  pass::AddGradients(graph, wanted);
  std::unordered_set<ValueId> zeros;
  for (const Graph::Step& step : graph.steps) {
    if (step.operation->op().name == "zeros_like") zeros.insert(step.outputs[0]);
  }
  for (size_t i = 0; i < wanted.size(); ++i)
    wanted[i] = wanted[i] && zeros.count(graph.variables[i].gradient) == 0;
  return wanted;
}

// A stage must not be differentiated for an output that no gradient comes back to, even with zeros:
// it may hold a loss, which ignores them, or an operator with no gradient.
void RouteGradients(const Graph& whole, const std::vector<Binding>& bindings,
                    std::vector<Stage>& stages) {
  std::vector<bool> is_wanted(whole.values.size());
  for (size_t i = 0; i < bindings.size(); ++i)
    is_wanted[whole.variables[i].value] = bindings[i].gradient && bindings[i].request != Req::kNull;
  std::vector<bool> varies = is_wanted;
  for (const Graph::Step& step : whole.steps) {
    const auto varying = [&](ValueId id) { return varies[id]; };
    if (std::none_of(step.inputs.begin(), step.inputs.end(), varying)) continue;
    for (const ValueId id : step.outputs) varies[id] = Contains(kFloats, whole.values[id].dtype);
  }

  std::vector<bool> is_reached(whole.values.size());
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    for (size_t i = 0; i < stage->outputs.size(); ++i) {
      const auto [id, place] = stage->outputs[i];
      if (place < 0 && varies[id] && !is_reached[id])
        stage->graph.outputs[i] = AddTap(stage->graph, stage->graph.outputs[i]);
    }
    std::vector<bool> candidates;
    for (const Stage::Input& input : stage->inputs) candidates.push_back(varies[input.value]);
    const std::vector<bool> reached = FindReached(stage->graph, candidates);
    for (size_t i = 0; i < reached.size(); ++i) {
      auto& [id, gets_gradient] = stage->inputs[i];
      gets_gradient = reached[i] || is_wanted[id];
      if (reached[i]) is_reached[id] = true;
    }
  }
}

}  // namespace

std::vector<Stage> CutIntoStages(const Symbol& symbol, const std::vector<Binding>& bindings,
                                 Device home, const DeviceGroups& groups) {
  Graph whole(symbol);
  TakeBindings(whole, bindings);
  std::unordered_set<ValueId> variables;
  for (const Graph::Variable& variable : whole.variables) variables.insert(variable.value);
  for (ValueId& output : whole.outputs) {  // So that every output comes from a stage.
    if (variables.count(output) != 0)
      output = whole.AddStep(Operation::Make(Op::Get("_copy"), {}), {output}).outputs[0];
  }
  pass::InferShapes(whole);
  pass::InferTypes(whole);

  std::vector<Place> places = PlacesOfGroups(symbol, groups);
  places.resize(whole.steps.size());
  SpreadPlaces(whole, bindings, home, places);
  std::vector<Stage> stages = Cutter(whole).Cut(places);
  RouteGradients(whole, bindings, stages);
  return stages;
}

}  // namespace plait
