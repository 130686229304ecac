#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/small_vector.h"
#include "operator/operation.h"

namespace plait::autograd {

using Flags = SmallVector<bool, 16>;

/// What an operation's gradient rule builds, less all that no wanted gradient needs. A rule sees no
/// arrays, so one recipe serves every call, and tells the forward pass what to save.
///
/// Values are numbered: the call's inputs, its outputs, the outputs' gradients, and then the
/// outputs of each step.
struct Recipe {
  static constexpr int kNone = -1;

  struct Step {
    OperationPtr operation;
    std::vector<int> inputs;
    int first_output;
    /// If its output has as many elements as its first input, they are the same ones.
    bool may_pass_through;
  };
  struct Value {
    /// How many steps and gradients take it, and whether any needs more than its shape.
    int uses = 0;
    bool is_read = false;
    /// The step after which it may be dropped. A gradient has none.
    int last_step = kNone;
    /// The input whose gradient is its only purpose, reached by steps that may pass it through.
    int destination = kNone;
  };

  /// The recipe for the `wanted` inputs' gradients, from those of the outputs that are `reached`.
  static std::shared_ptr<const Recipe> For(const OperationPtr& operation, const Flags& wanted,
                                           const Flags& reached);

  Flags wanted;
  Flags reached;
  std::vector<Step> steps;
  std::vector<Value> values;
  /// For each input, the value that is its gradient; `kNone` if that is zero or unwanted.
  std::vector<int> gradients;
  /// Why there is no recipe. That is an error only once a gradient is asked for.
  std::string fault;
};

}  // namespace plait::autograd
