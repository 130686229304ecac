#include "predict/predictor.h"

#include <utility>
#include <vector>

#include "ndarray/transfer.h"

namespace plait::predict {

Predictor::Predictor(std::shared_ptr<const Model> model, const NamedShapes& inputs)
    : Predictor(std::move(model), inputs, nullptr, Executor::Turns::kConcurrent) {}

Predictor::Predictor(const Predictor& sibling, const NamedShapes& inputs, Executor::Turns turns)
    : Predictor(sibling.model_, inputs, &sibling, turns) {}

Predictor::Predictor(std::shared_ptr<const Model> model, const NamedShapes& inputs,
                     const Predictor* sibling, Executor::Turns turns)
    : model_(std::move(model)),
      listed_(sibling != nullptr ? sibling->listed_ : NamedShapes()),
      executor_(Bind(inputs, sibling, turns)) {}

Executor Predictor::Bind(const NamedShapes& inputs, const Predictor* sibling,
                         Executor::Turns turns) {
  Graph graph = model_->For(inputs, listed_);
  for (const auto& [name, shape] : inputs) listed_[name] = shape;

  std::vector<Binding> bindings;
  for (size_t i = 0; i < graph.variables.size(); ++i) {
    const auto& [name, id, is_state, gradient, terms] = graph.variables[i];
    const bool is_listed = listed_.count(name) != 0;
    NDArray array = model_->stored(i);
    if (!array && !is_listed && model_->role(i) != Model::Role::kLabel) unset_.insert(name);
    if (!array || (is_listed && model_->role(i) != Model::Role::kWeight)) {
      array = MakeInput(name, graph.values[id], array, sibling);
    }
    // Variables of one name are one argument.
    bindings.push_back({is_state ? array : arguments_.emplace(name, array).first->second, {}});
  }
  return {std::move(graph), model_->device(), std::move(bindings),
          sibling != nullptr ? &sibling->executor_ : nullptr, turns};
}

NDArray Predictor::MakeInput(const std::string& name, const Graph::Value& form,
                             const NDArray& stored, const Predictor* sibling) {
  const bool inherits = sibling != nullptr && sibling->unset_.count(name) == 0;
  const NDArray& start = inherits ? sibling->arguments_.at(name) : stored;
  if (!start || start.shape() != form.shape)
    return Full(form.shape, form.dtype, model_->device(), 0);
  unset_.erase(name);
  return CopyTo(start, form.dtype, model_->device());
}

void Predictor::SetInput(std::string_view name, const void* elements, int64_t count) {
  const auto found = arguments_.find(name);
  if (found == arguments_.end()) {
    std::vector<std::string> inputs;
    for (const auto& [input, shape] : listed_) {
      if (arguments_.count(input) != 0) inputs.push_back(input);
    }
    Fail("the graph has no argument '", name, "'; its inputs are: ", StrJoin(inputs));
  }
  const Shape& shape = found->second.shape();
  PLAIT_CHECK(count == shape.size(), "'", name, "' has shape ", shape, ", which is ", shape.size(),
              " elements, got ", count);
  Upload(elements, found->second);
  unset_.erase(found->first);
}

void Predictor::RequireInputs() const {
  PLAIT_CHECK(unset_.empty(), "there is no value for '", StrJoin(unset_, "', '"),
              "', either in the parameters or from MXPredSetInput");
}

void Predictor::Forward() {
  RequireInputs();
  executor_.Infer(/*is_watched=*/monitor_ != nullptr);
  Report();
}

int Predictor::ForwardUpTo(int last) {
  PLAIT_CHECK(last >= 0, "the step must not be negative, got ", last);
  RequireInputs();
  const int left = executor_.InferUpTo(last, /*is_watched=*/monitor_ != nullptr);
  if (left == 0) Report();
  return left;
}

void Predictor::RequireOutput(size_t index) const {
  PLAIT_CHECK(index < executor_.graph().outputs.size(), "the model has ",
              executor_.graph().outputs.size(), " output(s), numbered from 0, got ", index);
}

NDArray Predictor::Output(size_t index) const {
  RequireOutput(index);
  NDArray output = executor_.output(index);
  PLAIT_CHECK(output, "the shape of output ", index,
              " depends on values, so it needs a pass first");
  return output;
}

DType Predictor::OutputType(size_t index) const {
  RequireOutput(index);
  const Graph& graph = executor_.program().graph();
  return graph.values[graph.outputs[index]].dtype;
}

void Predictor::Watch(Monitor monitor, bool with_inputs) {
  monitor_ = std::move(monitor);
  monitors_inputs_ = with_inputs;
}

void Predictor::Report() const {
  if (!monitor_) return;
  const Monitor monitor = monitor_;  // It may replace itself.
  for (const auto& [name, value] : executor_.Watched(monitors_inputs_)) monitor(name, value);
}

}  // namespace plait::predict
