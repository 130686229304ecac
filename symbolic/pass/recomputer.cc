#include "symbolic/pass/recomputer.h"

#include <algorithm>
#include <utility>

#include "symbolic/pass/match.h"
#include "symbolic/pass/memory_plan.h"

namespace plait::pass {
namespace {

// Such a step's results follow from its states in training too, so no other step may change those.
bool OnlyReadsStates(const Graph::Step& step) {
  const char* key = "use_global_stats";
  return step.operation->attrs().count(key) != 0 && AttrOf<bool>(step, key);
}

}  // namespace

std::vector<bool> FindRepeatableSteps(const Graph& graph) {
  std::vector<bool> is_state(graph.values.size());
  for (const Graph::Variable& variable : graph.variables)
    is_state[variable.value] = variable.is_state;
  std::vector<int> updaters(graph.values.size());
  for (const Graph::Step& step : graph.steps) {
    for (int i = 0; i < step.operation->num_inputs(); ++i) {
      if (step.operation->input(i).is_state() && !OnlyReadsStates(step)) ++updaters[step.inputs[i]];
    }
  }
  std::vector<bool> repeatable;
  for (const Graph::Step& step : graph.steps) {
    if (step.is_backward) break;
    const Operation& operation = *step.operation;
    bool can = !operation.op().array_kernel && !operation.op().has_dynamic_shape;
    for (int i = 0; i < operation.num_inputs(); ++i) {
      can &= !is_state[step.inputs[i]] || operation.input(i).use == Port::kTrainingState;
      can &= updaters[step.inputs[i]] == 0 || !OnlyReadsStates(step);
    }
    repeatable.push_back(can);
  }
  return repeatable;
}

Recomputer::Recomputer(const Graph& graph) : graph_(graph), lives_(graph.values.size()) {
  const std::vector<bool> repeatable = FindRepeatableSteps(graph);
  num_forward_ = static_cast<int>(repeatable.size());
  for (size_t id = 0; id < lives_.size(); ++id) lives_[id].root = static_cast<ValueId>(id);
  for (int place = 0; place < static_cast<int>(graph_.steps.size()); ++place) {
    const Graph::Step& step = graph_.steps[place];
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      Life& root = lives_[lives_[step.inputs[i]].root];
      if (!step.Reads(i)) continue;
      step.is_backward ? void(root.is_saved = true) : void(root.last_read = place);
    }
    if (step.is_backward) continue;
    for (const ValueId id : step.outputs) {
      const bool may_drop = repeatable[place] && !step.is_cached && graph_.values[id].shape.known();
      const bool is_view = step.operation->op().is_view;
      lives_[id] = {is_view ? lives_[step.inputs[0]].root : id, place, place, false, may_drop};
    }
  }
  for (const ValueId output : graph_.outputs) lives_[output].may_drop = false;
}

Graph Recomputer::Rewrite(FunctionRef<bool(ValueId)> drops) const {
  const auto is_dropped = [&](ValueId id) {
    return lives_[id].may_drop && IsCandidate(lives_[id].root) && drops(lives_[id].root);
  };
  Graph result = graph_;
  result.steps.resize(num_forward());
  std::vector<ValueId> twins(lives_.size(), Graph::kNone);
  const auto append = [&](Graph::Step step) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.Reads(i) && is_dropped(step.inputs[i])) step.inputs[i] = twins[step.inputs[i]];
    }
    result.steps.push_back(std::move(step));
  };
  std::vector<bool> is_repeated(num_forward());
  for (size_t place = num_forward(); place < graph_.steps.size(); ++place) {
    for (const int original : MissingSteps(graph_.steps[place], is_dropped, is_repeated)) {
      Graph::Step again = graph_.steps[original];
      again.is_backward = true;
      again.repeats = original;
      for (ValueId& output : again.outputs) {
        twins[output] = result.AddValue();
        result.values.back() = graph_.values[output];
        output = twins[output];
      }
      append(std::move(again));
    }
    append(graph_.steps[place]);
  }
  return result;
}

// The forward steps, in order, that must yet be repeated before `reader` can run.
std::vector<int> Recomputer::MissingSteps(const Graph::Step& reader,
                                          FunctionRef<bool(ValueId)> is_dropped,
                                          std::vector<bool>& is_repeated) const {
  std::vector<int> missing;
  const auto visit = [&](const Graph::Step& step) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int producer = lives_[step.inputs[i]].born;
      if (!step.Reads(i) || !is_dropped(step.inputs[i]) || is_repeated[producer]) continue;
      is_repeated[producer] = true;
      missing.push_back(producer);
    }
  };
  visit(reader);
  for (size_t next = 0; next < missing.size();) visit(graph_.steps[missing[next++]]);
  std::sort(missing.begin(), missing.end());
  return missing;
}

}  // namespace plait::pass
