#include <algorithm>
#include <numeric>
#include <string_view>

#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/pass/purity.h"
#include "symbolic/pass/replace.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;

// These change nothing if the result has the shape and dtype of the first input.
constexpr std::string_view kConversions[] = {"Cast",      "amp_cast",       "_cast_like",
                                             "_sum_like", "broadcast_like", "broadcast_to"};

/// For each axis of a transposition's result, the axis of its input.
Ints AxisOrder(const Graph::Step& transpose, int rank) {
  const auto axes = AttrOf<Ints>(transpose, "axes");
  Ints order;
  for (int i = 0; i < rank; ++i)
    order.push_back(NormalizeAxis(axes.empty() ? -1 - i : axes[i], rank));
  return order;
}

class IdleStepFinder {
 public:
  IdleStepFinder(const Graph& graph, const Usage& usage, bool awaits_gradients, bool only_infers)
      : graph_(graph),
        usage_(usage),
        purity_(graph, usage),
        only_infers_(only_infers),
        awaits_gradients_(awaits_gradients),
        viewed_(graph.values.size()) {
    std::iota(viewed_.begin(), viewed_.end(), 0);
  }

  /// An earlier value that the step's first output equals, or `kNone`.
  ValueId Original(const Graph::Step& step) {
    const Op& op = step.operation->op();
    if (op.name == "Dropout") return NeverDrops(step) ? step.inputs[0] : Graph::kNone;
    if (step.inputs.empty() || !purity_.IsPure(step)) return Graph::kNone;
    if (op.name == "transpose") return BeforeInverse(step);
    const bool changes_gradient = op.name == "BlockGrad" || op.name == "clip_gradient";
    if (changes_gradient && awaits_gradients_) return Graph::kNone;

    const ValueId x = step.inputs[0];
    const ValueId y = step.outputs[0];
    if (op.is_view) viewed_[y] = viewed_[x];
    const bool passes_on =
        op.is_view || (op.name == "add_n" && step.inputs.size() == 1) ||
        std::count(std::begin(kConversions), std::end(kConversions), op.name) > 0;
    if (passes_on && AreAlike(x, y)) return x;
    return op.is_view && AreAlike(viewed_[x], y) ? viewed_[x] : Graph::kNone;
  }

 private:
  bool AreAlike(ValueId a, ValueId b) const {
    return graph_.values[a].shape == graph_.values[b].shape &&
           graph_.values[a].dtype == graph_.values[b].dtype;
  }

  bool NeverDrops(const Graph::Step& dropout) const {
    const ValueId mask = dropout.outputs[1];
    return only_infers_ && !dropout.operation->DrawsRandom(/*is_train=*/false) &&
           purity_.IsSettled(dropout.inputs[0]) && purity_.IsSettled(dropout.outputs[0]) &&
           usage_.readers(mask).empty() && !usage_.is_outside(mask);
  }

  ValueId BeforeInverse(const Graph::Step& second) const {
    const int place = usage_.producer(second.inputs[0]);
    if (place == Usage::kNoStep) return Graph::kNone;
    const Graph::Step& first = graph_.steps[place];
    if (first.operation->op().name != "transpose" || !purity_.IsPure(first)) return Graph::kNone;
    const int rank = graph_.values[second.inputs[0]].shape.rank();
    const Ints there = AxisOrder(first, rank);
    const Ints back = AxisOrder(second, rank);
    for (int axis = 0; axis < rank; ++axis) {
      if (there[back[axis]] != axis) return Graph::kNone;
    }
    return first.inputs[0];
  }

  const Graph& graph_;
  const Usage& usage_;
  const Purity purity_;
  const bool only_infers_;
  const bool awaits_gradients_;
  /// For each value, the start of its chain of views.
  std::vector<ValueId> viewed_;
};

}  // namespace

void RemoveIdleSteps(Graph& graph, bool awaits_gradients, bool only_infers) {
  const Usage usage(graph);
  IdleStepFinder finder(graph, usage, awaits_gradients, only_infers);
  ReplaceSteps(graph, usage, [&](const Graph::Step& step) {
    const ValueId original = finder.Original(step);
    return original == Graph::kNone ? std::vector<ValueId>() : std::vector{original};
  });
  RemoveDeadSteps(graph);
}

}  // namespace plait::pass
