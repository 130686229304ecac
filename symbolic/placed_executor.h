#pragma once

#include <vector>

#include "symbolic/executor.h"
#include "symbolic/placement.h"

namespace plait {

/// A graph bound to arrays on several devices: an `Executor` for each stage, with copies between
/// them. Nothing waits, so stages that do not depend on each other overlap.
///
/// The methods are those of `Executor`.
class PlacedExecutor {
 public:
  PlacedExecutor(const Symbol& symbol, Device home, const DeviceGroups& groups,
                 const std::vector<Binding>& bindings, const PlacedExecutor* sibling);
  PlacedExecutor(const PlacedExecutor&) = delete;
  PlacedExecutor& operator=(const PlacedExecutor&) = delete;

  void Forward(bool is_train, bool is_watched);
  void Backward(const std::vector<NDArray>& head_gradients);
  std::vector<NDArray> outputs() const { return outputs_; }
  NamedArrays Watched(bool with_inputs) const;

  const std::vector<Executor>& stages() const { return executors_; }

 private:
  /// A stage's own array for a value or a gradient that is kept elsewhere.
  struct Border {
    Graph::ValueId value;
    NDArray local;
    /// How it is stored back: a state after the forward pass, a gradient after the backward pass.
    Req request;
  };
  struct Links {
    std::vector<Border> values;
    std::vector<Border> gradients;
    std::vector<Stage::Output> outputs;
  };

  Binding BindInput(const Stage& stage, size_t input, Req request, bool is_replaced);
  void TakeOutputs(size_t stage);

  std::vector<Executor> executors_;
  std::vector<Links> links_;
  /// By the whole graph's numbers: the variables, and the values that pass between stages.
  std::map<Graph::ValueId, NDArray> values_;
  std::map<Graph::ValueId, NDArray> gradients_;
  std::vector<NDArray> outputs_;
};

}  // namespace plait
