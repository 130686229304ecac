#include "symbolic/group/plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::group {
namespace {

/// Whether a step treats each row by itself, given that its results have a row for each of its
/// inputs' rows. That must hold of its hidden results too, which rules out the recurrent cells.
bool IsRowWise(const Graph& graph, const Graph::Step& step) {
  static const auto* const always = new std::set<std::string_view>{
      "Concat",  "Convolution",  "Dropout",   "Embedding", "FullyConnected",
      "Pooling", "SliceChannel", "batch_dot", "dot",       "max",
      "mean",    "min",          "one_hot",   "sum"};
  static const auto* const off_the_first_axis =
      new std::set<std::string_view>{"LayerNorm", "log_softmax", "slice_axis", "softmax"};
  const Op& op = step.operation->op();
  if (off_the_first_axis->count(op.name) != 0) {
    const int rank = graph.values[step.inputs[0]].shape.rank();
    return NormalizeAxis(pass::AttrOf<int64_t>(step, "axis"), rank) != 0;
  }
  // Such a loss divides its gradient by a count of rows.
  if (step.operation->attrs().count("normalization") != 0) return false;
  return op.is_elementwise || op.is_view || always->count(op.name) != 0;
}

class Planner {
 public:
  Planner(const Step& step, const Goal& goal, const std::vector<Shape>& seeds,
          const std::vector<DType>& dtypes)
      : step_(step),
        goal_(goal),
        num_forward_steps_(static_cast<int>(step.graph.steps.size())),
        plan_{step.graph, {}, {}, {}, step.parameters, {}, {}, {}} {
    for (size_t id = 0; id < dtypes.size(); ++id) graph_.values[id].dtype = dtypes[id];
    Outline outline = *step.FindOutline(seeds);
    if (is_backward()) Differentiate(seeds, outline);
    plan_.values.resize(graph_.values.size());
    for (size_t id = 0; id < graph_.values.size(); ++id) {
      graph_.values[id].shape = outline.shapes[id];
      plan_.values[id].has_rows = outline.has_rows[id];
    }
  }

  Plan Finish() && {
    FindGradients();
    FindWhatRuns();
    FindWhatMoves();
    SplitForward();
    if (is_backward()) SplitBackward();
    FindWholes();
    FindTaped();
    return std::move(plan_);
  }

 private:
  bool is_backward() const { return goal_.kind == Goal::kBackward; }
  Plan::Value& value(ValueId id) { return plan_.values[id]; }
  bool IsFloat(ValueId id) const { return Contains(kFloats, graph_.values[id].dtype); }
  /// The shape of a value that has rows is known without it.
  bool Needs(const Graph::Step& step, size_t input) {
    return step.Reads(input) || !value(step.inputs[input]).has_rows;
  }

  /// Each gradient is then one term, which can be summed over the steps in a way of its own.
  Step::Ties SeparateUses() {
    std::map<ValueId, Link> wanted;
    for (const Link& parameter : step_.parameters) {
      if (goal_.wanted[parameter.port]) wanted.emplace(parameter.data, parameter);
    }
    Step::Ties ties;
    for (Graph::Step& step : graph_.steps) {
      for (ValueId& input : step.inputs) {
        const auto found = wanted.find(input);
        if (found == wanted.end()) continue;
        Link& use = plan_.parameters.emplace_back(found->second);
        use.data = graph_.AddValue();
        graph_.values[use.data] = graph_.values[input];
        graph_.variables.push_back({use.name, use.data});
        ties.emplace_back(use.data, std::exchange(input, use.data));
      }
    }
    return ties;
  }

  /// Appends the backward steps to the graph, and their values to `outline`.
  void Differentiate(const std::vector<Shape>& seeds, Outline& outline) {
    Step::Ties ties = SeparateUses();
    std::set<ValueId> varying;
    for (const auto* links : {&step_.inputs, &step_.statics, &std::as_const(plan_.parameters)}) {
      for (const Link& link : *links) {
        if (goal_.wanted[link.port]) varying.insert(link.data);
      }
    }
    for (const Link& memory : step_.memories) varying.insert(memory.data);
    std::vector<bool> wanted;
    wanted.reserve(graph_.variables.size());
    for (const Graph::Variable& variable : graph_.variables) {
      wanted.push_back(varying.count(variable.value) != 0 && IsFloat(variable.value));
    }

    graph_.outputs.clear();
    const auto enter = [&](const Link& result, bool is_reached) {
      if (!is_reached || !IsFloat(result.data)) return Graph::kNone;
      graph_.outputs.push_back(result.data);
      return static_cast<ValueId>(graph_.outputs.size() - 1);
    };
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      plan_.output_heads.push_back(enter(step_.outputs[i], goal_.reached[i]));
    }
    for (const Link& next : step_.nexts) plan_.next_heads.push_back(enter(next, true));
    pass::AddGradients(graph_, wanted);
    pass::InferTypes(graph_);

    for (auto* heads : {&plan_.output_heads, &plan_.next_heads}) {
      for (ValueId& head : *heads) {
        if (head == Graph::kNone) continue;
        const ValueId output = graph_.outputs[head];
        head = graph_.head_gradients.empty() ? Graph::kNone : graph_.head_gradients[head];
        if (head != Graph::kNone) ties.emplace_back(head, output);
      }
    }
    for (const Graph::Variable& variable : graph_.variables) {
      if (variable.gradient != Graph::kNone) ties.emplace_back(variable.gradient, variable.value);
    }
    // The backward steps may tell more of the forward values, but both passes must split alike.
    Outline grown = step_.DrawOutline(graph_, seeds, ties);
    std::copy(outline.has_rows.begin(), outline.has_rows.end(), grown.has_rows.begin());
    outline = std::move(grown);
  }

  void FindGradients() {
    const Usage usage(graph_);
    for (const Graph::Variable& variable : graph_.variables) {
      if (variable.gradient == Graph::kNone) continue;
      const Graph::Step& producer = graph_.steps[usage.producer(variable.gradient)];
      if (producer.operation->op().name == "zeros_like") continue;
      value(variable.value).gradient = variable.gradient;
      value(variable.gradient).is_made = true;
    }
    for (const Link& parameter : plan_.parameters) {
      Plan::Value& own = value(parameter.data);
      own.home = Plan::kFixed;
      if (own.gradient != Graph::kNone) value(own.gradient).home = Plan::kSum;
    }
  }

  void FindWhatRuns() {
    const auto make = [&](ValueId id) {
      if (id != Graph::kNone) value(id).is_made = true;
    };
    for (const Link& next : step_.nexts) make(next.data), make(next.offsets);
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      if (!is_backward()) make(step_.outputs[i].data);
      if (!is_backward() || goal_.reached[i]) make(step_.outputs[i].offsets);
    }
    std::vector<bool> is_given(graph_.values.size());
    for (const ValueId id : step_.costly) {
      if (!value(id).has_rows || !(goal_.kind == Goal::kSave || is_backward())) continue;
      value(id).home = Plan::kWhole;
      value(id).is_made = true;
      is_given[id] = is_backward();
    }

    std::vector<bool> gives_shape(graph_.values.size());
    runs_.resize(graph_.steps.size());
    for (size_t place = graph_.steps.size(); place-- > 0;) {
      const Graph::Step& step = graph_.steps[place];
      for (const ValueId id : step.outputs) {
        if (is_given[id]) value(id).is_made = false;
        if (value(id).is_made || gives_shape[id]) runs_[place] = true;
      }
      for (size_t i = 0; runs_[place] && i < step.inputs.size(); ++i) {
        if (step.Reads(i)) make(step.inputs[i]);
        if (!value(step.inputs[i]).has_rows) gives_shape[step.inputs[i]] = true;
      }
    }
  }

  // The gradient of row-wise work is row-wise, or else a sum over rows.
  void FindWhatMoves() {
    const auto has_rows = [&](ValueId id) { return value(id).has_rows; };
    const auto may_span_steps = [&](ValueId id) {
      return has_rows(id) || value(id).home == Plan::kFixed || value(id).home == Plan::kSum;
    };
    std::set<std::string> staying;
    for (const Graph::Step& step : graph_.steps) {
      const std::string& node = step.operation->node();
      moves_.push_back(goal_.kind != Goal::kSearch &&
                       std::any_of(step.inputs.begin(), step.inputs.end(), has_rows) &&
                       std::all_of(step.inputs.begin(), step.inputs.end(), may_span_steps) &&
                       std::all_of(step.outputs.begin(), step.outputs.end(), may_span_steps) &&
                       (step.is_backward
                            ? staying.count(node) == 0 || step.operation->op().is_elementwise
                            : IsRowWise(graph_, step)));
      if (!step.is_backward && !moves_.back()) staying.insert(node + "_backward");
    }
  }

  /// Deals out the steps from `first` to before `last`, given the values that are there for all
  /// steps from the start, and those that the loop must give.
  Plan::Pass Split(int first, int last, std::vector<bool> is_ready, std::vector<bool> is_due) {
    for (const Link& parameter : plan_.parameters) is_ready[parameter.data] = true;
    Plan::Pass pass;
    std::vector<int> rest;
    for (int place = first; place < last; ++place) {
      const Graph::Step& step = graph_.steps[place];
      // Forward steps count even if they do not run: a replay must draw the same random numbers.
      if (step.is_backward && !runs_[place]) continue;
      bool is_early = moves_[place];
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        is_early &= !Needs(step, i) || is_ready[step.inputs[i]];
      }
      for (const ValueId id : step.outputs) is_ready[id] = is_early;
      if (!is_early) rest.push_back(place);
      if (is_early && runs_[place]) pass.before.push_back(place);
    }
    for (auto place = rest.rbegin(); place != rest.rend(); ++place) {
      const Graph::Step& step = graph_.steps[*place];
      const bool is_late = moves_[*place] && std::none_of(step.outputs.begin(), step.outputs.end(),
                                                          [&](ValueId id) { return is_due[id]; });
      for (size_t i = 0; !is_late && i < step.inputs.size(); ++i) {
        if (Needs(step, i)) is_due[step.inputs[i]] = true;
      }
      if (runs_[*place]) (is_late ? pass.after : pass.loop).push_back(*place);
    }
    std::reverse(pass.loop.begin(), pass.loop.end());
    std::reverse(pass.after.begin(), pass.after.end());
    return pass;
  }

  /// Whether the loop deals with an input or output of the step, and not with all its rows at once.
  bool GoesByStep(const Link& link) {
    return goal_.kind == Goal::kSearch || step_.is_nested() || link.has_offsets() ||
           !value(link.data).has_rows;
  }

  void SplitForward() {
    std::vector<bool> is_ready(graph_.values.size());
    std::vector<bool> is_due(graph_.values.size());
    const auto demand = [&](const Link& link) {
      is_due[link.data] = true;
      if (link.has_offsets()) is_due[link.offsets] = true;
    };
    for (const Link& input : step_.inputs) {
      if (GoesByStep(input)) continue;
      is_ready[input.data] = true;
      value(input.data).home = Plan::kWhole;
    }
    for (const Link& output : step_.outputs) {
      if (GoesByStep(output)) demand(output);
      if (!GoesByStep(output) && !is_backward()) value(output.data).home = Plan::kWhole;
    }
    std::for_each(step_.nexts.begin(), step_.nexts.end(), demand);
    plan_.forward = Split(0, num_forward_steps_, is_ready, is_due);
  }

  void SplitBackward() {
    std::vector<bool> is_ready(step_.graph.values.size(), true);
    is_ready.resize(graph_.values.size());
    std::vector<bool> is_due(graph_.values.size());
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      const ValueId head = plan_.output_heads[i];
      if (head == Graph::kNone || GoesByStep(step_.outputs[i])) continue;
      is_ready[head] = true;
      value(head).home = Plan::kWhole;
    }
    for (const auto* links : {&step_.inputs, &step_.statics, &step_.memories}) {
      for (const Link& link : *links) {
        const ValueId gradient = value(link.data).gradient;
        if (gradient == Graph::kNone) continue;
        is_due[gradient] = links != &step_.inputs || GoesByStep(link);
        if (!is_due[gradient]) value(gradient).home = Plan::kWhole;
      }
    }
    plan_.backward =
        Split(num_forward_steps_, static_cast<int>(graph_.steps.size()), is_ready, is_due);
    RemindPythonOperators();
  }

  // One may keep values from its forward pass for its backward pass, but only those of one call.
  void RemindPythonOperators() {
    const auto is_custom = [&](int place) {
      return graph_.steps[place].operation->op().name == "Custom";
    };
    std::vector<int> loop;
    for (const int place : plan_.backward.loop) {
      for (int other = 0; is_custom(place) && other < num_forward_steps_; ++other) {
        const ValueId result = graph_.steps[other].outputs[0];
        const std::vector<ValueId>& inputs = graph_.steps[place].inputs;
        const size_t first_result = graph_.steps[other].inputs.size();
        if (is_custom(other) && first_result < inputs.size() && inputs[first_result] == result) {
          loop.push_back(other);
        }
      }
      loop.push_back(place);
    }
    plan_.backward.loop = std::move(loop);
  }

  void FindWholes() {
    const auto spread = [&](ValueId id) {
      if (value(id).home == Plan::kMoment && value(id).is_made) value(id).home = Plan::kWhole;
    };
    for (const auto* places : {&plan_.forward.before, &plan_.forward.after, &plan_.backward.before,
                               &plan_.backward.after}) {
      for (const int place : *places) {
        const Graph::Step& step = graph_.steps[place];
        for (size_t i = 0; i < step.inputs.size(); ++i) {
          if (step.Reads(i)) spread(step.inputs[i]);
        }
        std::for_each(step.outputs.begin(), step.outputs.end(), spread);
      }
    }
  }

  void FindTaped() {
    std::set<ValueId> needed;
    for (const int place : plan_.backward.loop) {
      const Graph::Step& step = graph_.steps[place];
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (Needs(step, i)) needed.insert(step.inputs[i]);
      }
    }
    for (size_t i = 0; i < plan_.next_heads.size(); ++i) {
      if (plan_.next_heads[i] != Graph::kNone) needed.insert(step_.nexts[i].data);
    }
    for (const ValueId id : needed) {
      const bool is_forward = static_cast<size_t>(id) < step_.graph.values.size();
      if (is_forward && value(id).home == Plan::kMoment) plan_.taped.push_back(id);
    }
  }

  const Step& step_;
  const Goal& goal_;
  const int num_forward_steps_;
  Plan plan_;
  Graph& graph_ = plan_.graph;
  // For each place: whether anything needs it, and whether it may leave the loop.
  std::vector<bool> runs_;
  std::vector<bool> moves_;
};

}  // namespace

std::shared_ptr<const Plan> PlannedStep::PlanFor(Span<const Tensor> in, const Goal& goal) const {
  std::vector<Shape> shapes;
  std::vector<DType> dtypes;
  for (size_t i = 0; i < ports.size(); ++i) {
    shapes.push_back(in[i].shape);
    dtypes.push_back(in[i].dtype);
  }
  const std::vector<Shape> seeds = Seeds(shapes);
  return plans_.FindOrMake({seeds, dtypes, goal}, [&] {
    return Planner(*this, goal, seeds, *FindTypes(dtypes)).Finish();
  });
}

}  // namespace plait::group
