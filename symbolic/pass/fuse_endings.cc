// A layer's ending is the residual that is added to its result, and the relu or clip after that.

#include <algorithm>
#include <numeric>
#include <utility>

#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;
using Step = Graph::Step;

/// Joins steps into one. A step whose work has moved is left without an operation until the end.
class Fuser {
 public:
  explicit Fuser(Graph& graph, bool awaits_gradients = false)
      : graph_(graph),
        usage_(graph),
        awaits_gradients_(awaits_gradients),
        is_state_(graph.values.size()),
        first_shape_use_(graph.values.size(), static_cast<int>(graph.steps.size())),
        stand_in_(graph.values.size()) {
    for (const Graph::Variable& variable : graph.variables) {
      is_state_[variable.value] = variable.is_state;
    }
    for (int place = static_cast<int>(graph.steps.size()); place-- > 0;) {
      const Step& step = graph.steps[place];
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (!step.Reads(i)) first_shape_use_[step.inputs[i]] = place;
      }
    }
    std::iota(stand_in_.begin(), stand_in_.end(), 0);
  }

  /// Calls `fuse(place)` on each step of operator `name`, from the last to the first. Of two layers
  /// that are added, the later one thus takes the addition, and has its input still in cache.
  template <typename Fuse>
  void ForEach(std::string_view name, Fuse fuse) {
    std::vector<Step>& steps = graph_.steps;
    for (int place = static_cast<int>(steps.size()); place-- > 0;) {
      const Step& step = steps[place];
      if (step.operation && !step.is_cached && step.operation->op().name == name) fuse(place);
    }
    const auto has_moved = [](const Step& step) { return !step.operation; };
    steps.erase(std::remove_if(steps.begin(), steps.end(), has_moved), steps.end());
    for (Step& step : steps) {
      for (ValueId& input : step.inputs) {
        while (input != stand_in_[input]) input = stand_in_[input];
      }
    }
  }

  void TakeEnding(int place, const Op& fused, bool clips_sums) {
    Attrs attrs;
    if (const int next = Next(place); next != Usage::kNoStep && CanAdd(place, next)) {
      const Step& addition = graph_.steps[next];
      const ValueId residual = addition.inputs[addition.inputs[0] == Result(place) ? 1 : 0];
      graph_.steps[place].inputs.push_back(residual);
      Join(place, next);
      // The residual may not exist any sooner.
      std::swap(graph_.steps[place], graph_.steps[next]);
      place = next;
      attrs["adds_residual"] = FormatAttr(true);
    }
    if (const int next = Next(place); next != Usage::kNoStep) {
      const std::optional<Clamp> clamp = AsClamp(graph_.steps[next]);
      if (clamp && (clamp->is_relu || clips_sums || attrs.empty())) {
        attrs["act_type"] = clamp->is_relu ? "relu" : "clip";
        attrs["a_min"] = FormatAttr(clamp->low);
        attrs["a_max"] = FormatAttr(clamp->high);
        Join(place, next);
      }
    }
    if (!attrs.empty()) Change(graph_.steps[place], fused, std::move(attrs));
  }

  /// Lets the gradient of a BatchNorm with a residual add the two terms of its first input.
  void TakeGradientSum(int place) {
    Step& step = graph_.steps[place];
    const ValueId sum = step.inputs[0];
    const int producer = usage_.producer(sum);
    if (!step.is_backward || step.operation->attrs().count("adds_residual") == 0 ||
        producer == Usage::kNoStep || Next(producer) != place || usage_.gives_shape(sum)) {
      return;
    }
    Step& addition = graph_.steps[producer];
    if (!IsAddition(graph_, addition)) return;
    step.inputs[0] = addition.inputs[0];
    step.inputs.push_back(addition.inputs[1]);
    step.Absorb(addition);
    addition = {};
    Change(step, step.operation->op(), {{"adds_grads", FormatAttr(true)}});
  }

 private:
  ValueId Result(int place) const { return graph_.steps[place].outputs[0]; }

  /// The one step that reads the result of step `place`, if it is free to be joined with that.
  int Next(int place) const {
    const int next = usage_.SoleReader(Result(place));
    if (next == Usage::kNoStep || (awaits_gradients_ && usage_.gives_shape(Result(place)))) {
      return Usage::kNoStep;
    }
    const Step& step = graph_.steps[next];
    const bool is_free = step.operation && step.is_backward == graph_.steps[place].is_backward;
    return is_free ? next : Usage::kNoStep;
  }

  /// Whether step `next` is an addition, and the layer at `place` may wait until then.
  bool CanAdd(int place, int next) const {
    const Step& layer = graph_.steps[place];
    const auto is_shared_state = [&](ValueId id) {
      return is_state_[id] && usage_.readers(id).size() > 1;
    };
    const auto is_needed_sooner = [&](ValueId id) {
      const std::vector<int>& readers = usage_.readers(id);
      return first_shape_use_[id] < next || (!readers.empty() && readers[0] < next);
    };
    return IsAddition(graph_, graph_.steps[next]) &&
           std::none_of(layer.inputs.begin(), layer.inputs.end(), is_shared_state) &&
           std::none_of(layer.outputs.begin(), layer.outputs.end(), is_needed_sooner);
  }

  /// Gives step `place` the work and the result of step `next`.
  void Join(int place, int next) {
    Step& step = graph_.steps[place];
    const ValueId result = Result(next);
    stand_in_[std::exchange(step.outputs[0], result)] = result;
    step.Absorb(graph_.steps[next]);
    graph_.steps[next] = {};
  }

  static void Change(Step& step, const Op& op, Attrs attrs) {
    attrs.insert(step.operation->attrs().begin(), step.operation->attrs().end());
    step.operation = Operation::Make(op, std::move(attrs), step.operation->node());
  }

  Graph& graph_;
  const Usage usage_;
  const bool awaits_gradients_;
  // For each value.
  std::vector<bool> is_state_;
  std::vector<int> first_shape_use_;
  /// What gives its shape once it is no longer made.
  std::vector<ValueId> stand_in_;
};

}  // namespace

void FuseBatchNorm(Graph& graph, bool awaits_gradients) {
  Fuser fuser(graph, awaits_gradients);
  const Op& fused = Op::Get("_fused_batch_norm");
  fuser.ForEach("BatchNorm",
                [&](int place) { fuser.TakeEnding(place, fused, /*clips_sums=*/false); });
}

void FuseConvolutions(Graph& graph) {
  for (const auto& [plain, fused] : {std::pair("Convolution", "_fused_convolution"),
                                     {"_convolution_data_grad", "_fused_convolution_data_grad"}}) {
    Fuser fuser(graph);
    fuser.ForEach(plain, [&, &op = Op::Get(fused)](int place) {
      if (IsFusibleConvolution(graph, graph.steps[place])) {
        fuser.TakeEnding(place, op, /*clips_sums=*/true);
      }
    });
  }
}

void FuseFullyConnected(Graph& graph) {
  Fuser fuser(graph);
  const Op& fused = Op::Get("_fused_fully_connected");
  fuser.ForEach("FullyConnected",
                [&](int place) { fuser.TakeEnding(place, fused, /*clips_sums=*/true); });
}

void FuseGradientSums(Graph& graph) {
  Fuser fuser(graph);
  fuser.ForEach("_fused_batch_norm_grad", [&](int place) { fuser.TakeGradientSum(place); });
}

}  // namespace plait::pass
