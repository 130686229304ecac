#pragma once

// When each operator of a step runs, and where its results live.
//
// Only work that leads from one memory to the next has to be in the loop. Other work that treats
// each row by itself runs once, before or after the loop, on the rows of all steps together. So do
// the gradients of its weights, which are sums over rows.

#include <memory>
#include <tuple>
#include <vector>

#include "symbolic/group/step.h"

namespace plait::group {

/// What a plan is for.
struct Goal {
  enum Kind {
    kSearch,    ///< The steps to come are not known, so all work is in the loop.
    kForward,   ///< The outputs.
    kSave,      ///< Those, and the costly values that have rows.
    kBackward,  ///< Gradients, from those values and a replay of the rest of the forward pass.
  };

  Kind kind;
  /// For each of the node's inputs, whether it gets a gradient.
  std::vector<bool> wanted{};
  /// For each of the step's outputs, whether a gradient arrives.
  std::vector<bool> reached{};

  bool operator==(const Goal& other) const {
    return kind == other.kind && wanted == other.wanted && reached == other.reached;
  }
};

struct Plan {
  enum Home : uint8_t {
    kMoment,  ///< An array for the present step.
    kWhole,   ///< Its rows in an array for all steps.
    kFixed,   ///< A parameter.
    kSum,     ///< Added to a parameter's gradient.
  };

  struct Value {
    Home home = kMoment;
    bool has_rows = false;
    /// Whether its elements have to be computed.
    bool is_made = false;
    /// For a variable.
    ValueId gradient = Graph::kNone;
  };

  /// Places in the graph, in the order to run them.
  struct Pass {
    std::vector<int> before;
    std::vector<int> loop;
    std::vector<int> after;
  };

  /// The step's own, and then any backward steps. Its shapes are those of the outline.
  Graph graph;
  std::vector<Value> values;
  Pass forward;
  Pass backward;
  /// Each use of a parameter whose gradient is wanted has a variable of its own.
  std::vector<Link> parameters;
  /// Where the gradients of the outputs, and of the memories' next values, arrive, if they do.
  std::vector<ValueId> output_heads;
  std::vector<ValueId> next_heads;
  /// The forward values of a moment that the backward loop needs.
  std::vector<ValueId> taped;
};

/// A step with its plans, each of which serves batches of any size.
class PlannedStep : public Step {
 public:
  using Step::Step;

  /// For a call whose inputs start with `in`.
  std::shared_ptr<const Plan> PlanFor(Span<const Tensor> in, const Goal& goal) const;

 private:
  mutable Memo<std::tuple<std::vector<Shape>, std::vector<DType>, Goal>, Plan> plans_;
};

}  // namespace plait::group
