#include <algorithm>
#include <functional>
#include <unordered_set>

#include "symbolic/pass/passes.h"
#include "symbolic/pass/purity.h"
#include "symbolic/pass/replace.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;

/// Runs a gradient rule, to learn whether it looks at the gradients that arrive. A loss such as
/// `SoftmaxOutput` does not, so two of them give twice the gradient of one that is used twice.
class GradientProbe final : public Backward {
 public:
  explicit GradientProbe(const Operation& operation) : operation_(operation) {}

  bool IsLoss() {
    if (!operation_.op().gradient) return false;
    const Exprs gradients = operation_.Gradient(*this);
    return !uses_dy_ && std::any_of(gradients.begin(), gradients.end(),
                                    [](Expr gradient) { return static_cast<bool>(gradient); });
  }

  Expr x(int) override { return {this}; }
  Expr y(int) override { return {this}; }
  Expr dy(int) override {
    uses_dy_ = true;
    return {this};
  }
  bool has_dy(int index) const override { return index == 0; }
  int num_inputs() const override { return operation_.num_inputs(); }
  const Attrs& attrs() const override { return operation_.attrs(); }
  Exprs Apply(const Op& op, Span<const Expr> inputs, const Attrs& attrs) override {
    return Exprs(Operation::Make(op, attrs, inputs.size())->num_outputs(), {this});
  }

 private:
  const Operation& operation_;
  bool uses_dy_ = false;
};

/// Hashes steps by the work that they do, and compares them so.
struct SameWork {
  size_t operator()(const Graph::Step* step) const {
    size_t hash = std::hash<const Op*>()(&step->operation->op());
    const auto mix = [&](size_t part) { hash = hash * 1000003 ^ part; };
    for (const ValueId input : step->inputs) mix(input);
    for (const auto& [key, text] : step->operation->attrs()) mix(std::hash<std::string>()(text));
    for (const int64_t extent : graph.values[step->outputs[0]].shape) mix(extent);
    return hash;
  }

  // Backward steps do not take the results of forward ones, which would then have to be kept.
  // Shapes count, because those of `_zeros` and its like may come from their readers. A cached
  // step's input must stay stable.
  bool operator()(const Graph::Step* a, const Graph::Step* b) const {
    return &a->operation->op() == &b->operation->op() && a->inputs == b->inputs &&
           a->operation->attrs() == b->operation->attrs() && a->is_backward == b->is_backward &&
           usage.is_stable(a->outputs[0]) == usage.is_stable(b->outputs[0]) &&
           graph.values[a->outputs[0]].shape == graph.values[b->outputs[0]].shape;
  }

  const Graph& graph;
  const Usage& usage;
};

}  // namespace

void MergeRepeatedSteps(Graph& graph, bool awaits_gradients) {
  const Usage usage(graph);
  const Purity purity(graph, usage);
  const auto is_outside = [&](ValueId id) { return usage.is_outside(id); };
  const SameWork same{graph, usage};
  std::unordered_set<Graph::Step*, SameWork, SameWork> seen(graph.steps.size(), same, same);

  ReplaceSteps(graph, usage, [&](Graph::Step& step) -> std::vector<ValueId> {
    if (!purity.IsPure(step)) return {};
    const auto first = seen.find(&step);
    if (first == seen.end()) {
      // No step may read a gradient.
      if (!step.is_backward || std::none_of(step.outputs.begin(), step.outputs.end(), is_outside)) {
        seen.insert(&step);
      }
      return {};
    }
    if (awaits_gradients && GradientProbe(*step.operation).IsLoss()) return {};
    // Clipping two gradients differs from clipping their sum.
    if (awaits_gradients && step.operation->op().name == "clip_gradient") return {};
    (*first)->Absorb(step);
    return (*first)->outputs;
  });
}

}  // namespace plait::pass
