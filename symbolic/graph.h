#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "symbolic/symbol.h"

namespace plait {

/// A graph laid out flat for passes: steps in an order that can be run, over numbered values.
struct Graph {
  using ValueId = int32_t;
  static constexpr ValueId kNone = -1;

  struct Value {
    Shape shape = Shape::Unknown();
    DType dtype = DType::kUnknown;
  };

  struct Step {
    OperationPtr operation;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    /// Backward steps come after all the others.
    bool is_backward = false;
    /// Its results are kept, and it runs only if an input has changed. It reads only variables,
    /// views of them and the results of such steps, and has no other effect.
    bool is_cached = false;
    /// The nodes, besides its own, whose work passes have moved into it.
    std::vector<std::string> absorbed{};

    /// For a backward step that computes forward values again: the place of the original. It draws
    /// the same random numbers, and leaves its states alone.
    int repeats = -1;

    bool is_repeat() const { return repeats >= 0; }

    /// Notes that it now does the work of `other` too.
    void Absorb(const Step& other) {
      absorbed.push_back(other.operation->node());
      absorbed.insert(absorbed.end(), other.absorbed.begin(), other.absorbed.end());
    }

    /// Whether the step needs the elements of an input, and not just its shape.
    bool Reads(size_t input) const {
      return operation->input(static_cast<int>(input)).use != Port::kShapeOnly;
    }
  };

  struct Variable {
    std::string name;
    ValueId value;
    /// An operator updates it: it is an auxiliary state, not an argument.
    bool is_state = false;
    ValueId gradient = kNone;
    /// In place of that, for a gradient by rows: the calls whose results add up to it.
    std::vector<Step> terms{};
  };

  /// Variables start with the shapes and dtypes in their `__shape__` and `__dtype__` notes.
  explicit Graph(const Symbol& symbol);

  ValueId AddValue();
  /// Appends a step with new values as its outputs.
  const Step& AddStep(OperationPtr operation, std::vector<ValueId> inputs,
                      bool is_backward = false);

  std::vector<Value> values;
  std::vector<Step> steps;
  /// In the order of `Symbol::Nodes`.
  std::vector<Variable> variables;
  std::vector<ValueId> outputs;
  /// For each output, the value that the caller supplies as its gradient.
  std::vector<ValueId> head_gradients;
};

}  // namespace plait
