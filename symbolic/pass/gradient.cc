#include <algorithm>
#include <utility>

#include "symbolic/pass/passes.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;

// This many terms of a gradient are added up at once, or a weight that is used at every step of a
// sequence would take its own size in memory for each.
constexpr size_t kMostTerms = 4;

/// Walks the steps from last to first, letting each operator's rule append backward steps.
class Differentiator final : public Backward {
 public:
  Differentiator(Graph& graph, const std::vector<bool>& wanted)
      : graph_(graph),
        wanted_(wanted),
        num_forward_steps_(graph.steps.size()),
        varies_(graph.values.size()),
        terms_(graph.values.size()) {}

  void Run() {
    MarkWhatVaries();
    for (const ValueId output : graph_.outputs) {
      graph_.head_gradients.push_back(graph_.AddValue());
      graph_.values.back() = graph_.values[output];
      Contribute(output, Wrap(graph_.head_gradients.back()));
    }
    for (size_t i = num_forward_steps_; i-- > 0;) Differentiate(graph_.steps[i]);
    for (size_t i = 0; i < graph_.variables.size(); ++i) {
      Graph::Variable& variable = graph_.variables[i];
      node_ = variable.name + "_grad";
      if (wanted_[i]) variable.gradient = Total(variable.value).id;
    }
    SeparateGradients();
  }

  Expr x(int index) override { return Wrap(step_.inputs[index]); }
  Expr y(int index) override { return Wrap(step_.outputs[index]); }
  Expr dy(int index) override { return Total(step_.outputs[index]); }
  bool has_dy(int index) const override { return !terms_[step_.outputs[index]].empty(); }
  int num_inputs() const override { return step_.operation->num_inputs(); }
  const Attrs& attrs() const override { return step_.operation->attrs(); }

  Exprs Apply(const Op& op, Span<const Expr> inputs, const Attrs& attrs) override {
    OperationPtr operation = Operation::Make(op, attrs, inputs.size(), node_);
    operation->CheckInputCount(inputs.size());
    std::vector<ValueId> ids;
    for (const Expr input : inputs) ids.push_back(input.id);
    Exprs results;
    for (const ValueId id : graph_.AddStep(std::move(operation), std::move(ids), true).outputs) {
      results.push_back(Wrap(id));
    }
    return results;
  }

 private:
  Expr Wrap(ValueId id) { return {this, id}; }

  void MarkWhatVaries() {
    const auto mark = [&](ValueId id) { varies_[id] = Contains(kFloats, graph_.values[id].dtype); };
    for (size_t i = 0; i < graph_.variables.size(); ++i) {
      if (wanted_[i]) mark(graph_.variables[i].value);
    }
    for (const Graph::Step& step : graph_.steps) {
      if (std::any_of(step.inputs.begin(), step.inputs.end(),
                      [&](ValueId id) { return varies_[id]; })) {
        std::for_each(step.outputs.begin(), step.outputs.end(), mark);
      }
    }
  }

  void Contribute(ValueId to, Expr term) {
    if (!term || !varies_[to]) return;
    terms_[to].push_back(term);
    if (terms_[to].size() == kMostTerms) Total(to);
  }

  Expr Total(ValueId of) {
    Exprs& terms = terms_[of];
    if (terms.empty()) return Call("zeros_like", {Wrap(of)});
    if (terms.size() > 1) terms = {Call("add_n", terms)};
    return terms[0];
  }

  // The step is copied, since appending to the graph moves the original.
  void Differentiate(const Graph::Step& step) {
    const auto reached = [&](ValueId id) { return !terms_[id].empty(); };
    if (std::none_of(step.outputs.begin(), step.outputs.end(), reached)) return;
    step_ = step;
    node_ = step_.operation->node() + "_backward";
    try {
      const Exprs gradients = step_.operation->Gradient(*this);
      for (size_t i = 0; i < gradients.size(); ++i) Contribute(step_.inputs[i], gradients[i]);
    } catch (const Error& error) {
      Fail(step_.operation->Blame(), error.what());
    }
  }

  // A gradient goes straight into the caller's array, perhaps added to what is there. So one that
  // has any other use, or that no backward step makes, is copied.
  void SeparateGradients() {
    std::vector<int> uses(graph_.values.size(), 1);
    for (size_t i = num_forward_steps_; i < graph_.steps.size(); ++i) {
      const bool makes_own_arrays = graph_.steps[i].operation->op().has_dynamic_shape;
      for (const ValueId output : graph_.steps[i].outputs) uses[output] = makes_own_arrays ? 1 : 0;
      for (const ValueId input : graph_.steps[i].inputs) ++uses[input];
    }
    for (const Graph::Variable& variable : graph_.variables) {
      if (variable.gradient != Graph::kNone) ++uses[variable.gradient];
    }
    for (Graph::Variable& variable : graph_.variables) {
      if (variable.gradient == Graph::kNone) continue;
      node_ = variable.name + "_grad";
      if (uses[variable.gradient] > 1)
        variable.gradient = Call("_copy", {Wrap(variable.gradient)}).id;
      graph_.values[variable.gradient] = graph_.values[variable.value];
    }
  }

  Graph& graph_;
  const std::vector<bool>& wanted_;
  const size_t num_forward_steps_;
  /// For each forward value: whether it depends on a wanted variable, and its gradient's terms.
  std::vector<bool> varies_;
  std::vector<Exprs> terms_;
  /// The step being differentiated, and the name for the steps that this adds.
  Graph::Step step_;
  std::string node_;
};

}  // namespace

void AddGradients(Graph& graph, const std::vector<bool>& wanted) {
  if (std::find(wanted.begin(), wanted.end(), true) != wanted.end())
    Differentiator(graph, wanted).Run();
}

}  // namespace plait::pass
