#include "symbolic/placed_executor.h"

#include <set>
#include <utility>

namespace plait {
namespace {

using ValueId = Graph::ValueId;

void Store(const NDArray& from, const NDArray& to, Req request) {
  if (request == Req::kWrite) Copy(from, to);
  if (request != Req::kAdd) return;
  Launch(Operation::Make(Op::Get("_copy"), {}), {CopyTo(from, from.dtype(), to.device())}, {to},
         {Req::kAdd}, {});
}

/// For each value that gets a gradient: the last stage to give it one, whose backward runs first.
std::map<ValueId, size_t> FindFirstGivers(const std::vector<Stage>& stages) {
  std::map<ValueId, size_t> givers;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const auto& [value, gets_gradient] : stages[i].inputs) {
      if (gets_gradient) givers[value] = i;
    }
  }
  return givers;
}

bool IsReplacedInEachRun(const Program& program, size_t output) {
  return program.plan().homes[program.graph().outputs[output]].is_dynamic;
}

}  // namespace

PlacedExecutor::PlacedExecutor(const Symbol& symbol, Device home, const DeviceGroups& groups,
                               const std::vector<Binding>& bindings, const PlacedExecutor* sibling)
    : outputs_(symbol.outputs().size()) {
  std::vector<Stage> stages = CutIntoStages(symbol, bindings, home, groups);
  const std::map<ValueId, size_t> first_givers = FindFirstGivers(stages);
  std::set<ValueId> accumulated;
  std::set<ValueId> replaced;
  const std::vector<Graph::Variable> variables = Graph(symbol).variables;
  for (size_t i = 0; i < bindings.size(); ++i) {
    values_[variables[i].value] = bindings[i].value;
    gradients_[variables[i].value] = bindings[i].gradient;
    if (bindings[i].request == Req::kAdd) accumulated.insert(variables[i].value);
  }

  executors_.reserve(stages.size());
  for (size_t s = 0; s < stages.size(); ++s) {
    Stage& stage = stages[s];
    links_.push_back({{}, {}, stage.outputs});
    std::vector<Binding> own;
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      const auto [id, gets_gradient] = stage.inputs[i];
      const bool overwrites = gets_gradient && first_givers.at(id) == s && !accumulated.count(id);
      const Req request = overwrites ? Req::kWrite : gets_gradient ? Req::kAdd : Req::kNull;
      own.push_back(BindInput(stage, i, request, replaced.count(id) != 0));
    }
    const bool has_twin = sibling != nullptr && s < sibling->executors_.size();
    executors_.emplace_back(std::move(stage.graph), stage.device, std::move(own),
                            has_twin ? &sibling->executors_[s] : nullptr);
    TakeOutputs(s);
    const Program& program = executors_.back().program();
    for (size_t i = 0; i < stage.outputs.size(); ++i) {
      const auto [id, place] = stage.outputs[i];
      if (place >= 0) continue;
      if (IsReplacedInEachRun(program, i)) replaced.insert(id);
      const auto& [shape, dtype] = program.graph().values[program.graph().outputs[i]];
      if (first_givers.count(id) != 0) gradients_[id] = NDArray::Empty(shape, dtype, stage.device);
    }
  }
}

Binding PlacedExecutor::BindInput(const Stage& stage, size_t input, Req request, bool is_replaced) {
  const ValueId id = stage.inputs[input].value;
  const Graph::Variable& variable = stage.graph.variables[input];
  const auto& [shape, dtype] = stage.graph.values[variable.value];
  Binding binding{values_[id], gradients_[id], request};
  if (is_replaced || !ShareMemory(binding.value.device(), stage.device)) {
    binding.value = NDArray::Empty(shape, dtype, stage.device);
    links_.back().values.push_back(
        {id, binding.value, variable.is_state ? Req::kWrite : Req::kNull});
  }
  if (request != Req::kNull && !ShareMemory(binding.gradient.device(), stage.device)) {
    binding.gradient = NDArray::Empty(shape, dtype, stage.device);
    links_.back().gradients.push_back(
        {id, binding.gradient, std::exchange(binding.request, Req::kWrite)});
  }
  return binding;
}

void PlacedExecutor::TakeOutputs(size_t stage) {
  const std::vector<NDArray> arrays = executors_[stage].outputs();
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto [id, place] = links_[stage].outputs[i];
    (place < 0 ? values_[id] : outputs_[place]) = arrays[i];
  }
}

void PlacedExecutor::Forward(bool is_train, bool is_watched) {
  for (size_t s = 0; s < executors_.size(); ++s) {
    for (const Border& border : links_[s].values) Copy(values_[border.value], border.local);
    executors_[s].Forward(is_train, is_watched);
    for (const Border& border : links_[s].values)
      Store(border.local, values_[border.value], border.request);
    TakeOutputs(s);
  }
}

void PlacedExecutor::Backward(const std::vector<NDArray>& head_gradients) {
  CheckHeadGradients(head_gradients, outputs_);
  std::vector<NDArray> given = head_gradients;
  given.resize(outputs_.size());
  for (size_t s = executors_.size(); s-- > 0;) {
    std::vector<NDArray> heads;
    for (const auto& [id, place] : links_[s].outputs)
      heads.push_back(place < 0 ? gradients_[id] : given[place]);
    executors_[s].Backward(heads);
    for (const Border& border : links_[s].gradients)
      Store(border.local, gradients_[border.value], border.request);
  }
}

NamedArrays PlacedExecutor::Watched(bool with_inputs) const {
  NamedArrays all;
  for (const Executor& stage : executors_) {
    const NamedArrays named = stage.Watched(with_inputs);
    all.insert(all.end(), named.begin(), named.end());
  }
  return all;
}

}  // namespace plait
