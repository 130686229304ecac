#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "predict/model.h"
#include "symbolic/executor.h"

namespace plait::predict {

/// A model bound to inputs and outputs of its own. One thread at a time may use it.
class Predictor {
 public:
  using Monitor = std::function<void(const std::string& name, const NDArray& value)>;

  Predictor(std::shared_ptr<const Model> model, const NamedShapes& inputs);
  /// Shares the weights of `sibling`, packed ones too. An input that keeps its shape starts with
  /// the value that it has there.
  Predictor(const Predictor& sibling, const NamedShapes& inputs, Executor::Turns turns);

  /// Sets an input or a weight from `count` elements of its dtype.
  void SetInput(std::string_view name, const void* elements, int64_t count);

  void Forward();
  /// Takes the pass as far as step number `last`. Returns how many steps are left.
  int ForwardUpTo(int last);

  NDArray Output(size_t index) const;
  DType OutputType(size_t index) const;

  /// An empty monitor is none.
  void Watch(Monitor monitor, bool with_inputs);

 private:
  Predictor(std::shared_ptr<const Model> model, const NamedShapes& inputs, const Predictor* sibling,
            Executor::Turns turns);

  Executor Bind(const NamedShapes& inputs, const Predictor* sibling, Executor::Turns turns);
  NDArray MakeInput(const std::string& name, const Graph::Value& form, const NDArray& stored,
                    const Predictor* sibling);
  void RequireInputs() const;
  void RequireOutput(size_t index) const;
  void Report() const;

  const std::shared_ptr<const Model> model_;
  /// The shapes that callers have given, here or to those that this descends from.
  NamedShapes listed_;
  /// What `SetInput` can set.
  std::map<std::string, NDArray, std::less<>> arguments_;
  /// Those that were neither stored nor listed, and have yet to be set.
  std::set<std::string, std::less<>> unset_;
  Executor executor_;

  Monitor monitor_;
  bool monitors_inputs_ = false;
};

}  // namespace plait::predict
