#include "ndarray/autograd/backward.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/var_hash.h"
#include "ndarray/autograd/step_back.h"
#include "operator/lasting.h"

namespace plait::autograd {
namespace {

constexpr const char* kRetainAdvice = "to go through a recording twice, pass retain_graph=True";

std::vector<Edge> OriginsOf(Span<const Head> heads) {
  std::vector<Edge> origins;
  for (const auto& [value, gradient] : heads) {
    const size_t i = origins.size();
    PLAIT_CHECK(origins.emplace_back(value.origin()), "cannot differentiate head ", i,
                ": it must be computed under autograd.record() from an array with an attached "
                "gradient; ",
                kRetainAdvice);
    PLAIT_CHECK(
        !gradient.array() || gradient.array().shape().size() == value.array().shape().size(),
        "head ", i, " has shape ", value.array().shape(), ", but its gradient has shape ",
        gradient.array().shape());
  }
  return origins;
}

Tracked OnesLike(const NDArray& array) {
  static const OperationPtr& ones = LastingOperation("ones_like");
  return Tracked(plait::Invoke(ones, {array})[0]);
}

void CheckIntact(const Record& record, size_t index) {
  const Slot& slot = record.slots[index];
  const bool is_call = record.kind == Record::kCall;
  const auto i = static_cast<int>(index);
  const int output = i - static_cast<int>(record.num_inputs);
  if (slot.kept && slot.kept.IsIntact()) return;
  // Every call of an operator with a state may move it, and its gradient is meant to see that.
  if (is_call && output < 0 && record.operation->input(i).is_state()) return;
  const std::string array = !is_call     ? "an array that was saved"
                            : output < 0 ? "the input '" + record.operation->InputName(i) + "'"
                                         : "the output";
  Fail(is_call ? record.operation->Blame() : "[" + record.function->Name() + "] ",
       "the gradient needs ", array, ", of shape ", slot.shape(),
       slot.kept ? ", which was overwritten after the call was recorded; write to a copy, or "
                   "after backward"
                 : ", which was not saved");
}

/// One walk back from some heads. It plans first, which changes nothing and finds every fault that
/// it can. It then works on records of its own, whatever other passes do meanwhile.
class Pass {
 public:
  explicit Pass(Span<const Head> heads)
      : heads_(heads.begin(), heads.end()), ends_(OriginsOf(heads)), ancestry_(ends_) {
    visits_.reserve(ancestry_.nodes().size());
    for (const auto& node : ancestry_.nodes()) {
      // A spent node no longer says how many outputs it had, but only one is ever asked for.
      visits_.push_back({values_.size()});
      values_.resize(values_.size() + std::max<size_t>(node->record.num_outputs, 1));
    }
  }

  void AimAtLeaves() {
    for (size_t i = 0; i < visits_.size(); ++i) {
      const Record& record = ancestry_.nodes()[i]->record;
      if (record.kind != Record::kLeaf) continue;
      values_[visits_[i].first_value].is_goal = true;
      buffers_.insert(record.gradient.var());
    }
  }

  void AimAt(Inputs variables) {
    for (const Tracked* variable : variables) {
      const Edge origin = variable->origin();
      PLAIT_CHECK(origin && origin.node->varies, "cannot differentiate with respect to variable ",
                  goals_.size(), ": call attach_grad on it before recording");
      PLAIT_CHECK(ancestry_.Has(origin), "cannot differentiate with respect to variable ",
                  goals_.size(), ": the heads were not computed from it");
      goals_.push_back(ValueOf(origin));
      values_[goals_.back()].is_goal = true;
    }
  }

  std::vector<Tracked> Run(BackwardOptions options, bool create_graph) {
    FindWanted();
    FindReached();
    TakeRecords(options.retain_graph || create_graph);
    const ModeScope mode({create_graph, options.is_train});
    Seed();
    for (size_t i = visits_.size(); i-- > 0;) Step(i);
    std::vector<Tracked> gradients;
    gradients.reserve(goals_.size());
    for (const size_t goal : goals_) gradients.push_back(values_[goal].result);
    return gradients;
  }

 private:
  /// An output of a node.
  struct Value {
    bool is_goal = false;
    /// Whether a gradient arrives, and leads to a goal.
    bool is_reached = false;
    Tracked result{};
  };
  struct Visit {
    size_t first_value;
    /// For each input, the value that it sends a gradient to, if any.
    SmallVector<std::optional<size_t>, 3> targets{};
    bool leads_to_goal = false;
    bool steps_back = false;
    std::shared_ptr<const Recipe> recipe{};
    Record record{};
  };

  bool fills_buffers() const { return !buffers_.empty(); }

  size_t ValueOf(const Edge& edge) const {
    const bool is_spent = edge.node->record.kind == Record::kSpent;
    return visits_[ancestry_.PlaceOf(edge)].first_value + (is_spent ? 0 : edge.index);
  }

  std::optional<size_t> IfWanted(const Edge& edge) const {
    const size_t value = ValueOf(edge);
    const bool is_wanted = values_[value].is_goal || visits_[ancestry_.PlaceOf(edge)].leads_to_goal;
    return is_wanted ? std::optional(value) : std::nullopt;
  }

  void FindWanted() {
    for (size_t i = 0; i < visits_.size(); ++i) {
      const Record& record = ancestry_.nodes()[i]->record;
      Visit& visit = visits_[i];
      visit.leads_to_goal = record.kind == Record::kSpent;  // For all that anyone knows.
      for (const Slot& input : record.inputs()) {
        visit.targets.push_back(input.receives ? IfWanted(input.origin) : std::nullopt);
        visit.leads_to_goal |= visit.targets.back().has_value();
      }
    }
  }

  void FindReached() {
    for (size_t i = 0; i < heads_.size(); ++i) {
      const bool is_float = Contains(kFloats, heads_[i].value.array().dtype());
      seeds_.push_back(is_float ? IfWanted(ends_[i]) : std::nullopt);
      if (seeds_.back()) values_[*seeds_.back()].is_reached = true;
    }
    for (size_t i = visits_.size(); i-- > 0;) {
      const Record& record = ancestry_.nodes()[i]->record;
      Visit& visit = visits_[i];
      PLAIT_CHECK(record.kind != Record::kSpent || !values_[visit.first_value].is_reached,
                  "part of the recording was freed by an earlier backward pass; ", kRetainAdvice);
      Flags reached;
      for (size_t output = 0; output < record.num_outputs; ++output) {
        reached.push_back(values_[visit.first_value + output].is_reached);
        visit.steps_back |= reached.back() && visit.leads_to_goal;
      }
      if (!visit.steps_back) continue;
      if (record.kind == Record::kCall) ChooseRecipe(record, reached, visit);
      for (size_t slot = 0; slot < record.slots.size(); ++slot) {
        const bool is_read = visit.recipe ? visit.recipe->values[slot].is_read
                                          : slot >= record.num_inputs + record.num_outputs;
        if (is_read) CheckIntact(record, slot);
      }
      for (const auto& target : visit.targets) {
        if (target) values_[*target].is_reached = true;
      }
    }
  }

  static void ChooseRecipe(const Record& record, const Flags& reached, Visit& visit) {
    Flags wanted;
    for (const auto& target : visit.targets) wanted.push_back(target.has_value());
    const bool is_same = record.recipe->wanted == wanted && record.recipe->reached == reached;
    visit.recipe = is_same ? record.recipe : Recipe::For(record.operation, wanted, reached);
    PLAIT_CHECK(visit.recipe->fault.empty(), visit.recipe->fault);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (visit.recipe->gradients[i] == Recipe::kNone) visit.targets[i].reset();
    }
  }

  void TakeRecords(bool retain_graph) {
    for (size_t i = 0; i < visits_.size(); ++i) {
      Record& record = ancestry_.nodes()[i]->record;
      Visit& visit = visits_[i];
      const bool is_spent =
          !retain_graph && record.kind != Record::kLeaf && (fills_buffers() || visit.leads_to_goal);
      visit.record = is_spent ? std::exchange(record, {}) : record;
      visit.record.recipe = std::move(visit.recipe);
    }
  }

  /// Whether the pass may write to an array before it has done reading it.
  bool IsBuffer(const NDArray& array) const { return array && buffers_.count(array.var()) != 0; }

  void Seed() {
    const auto duplicate = [](const NDArray& x) { return CopyTo(x, x.dtype(), x.device()); };
    sums_.resize(values_.size());
    for (Visit& visit : visits_) {
      Record& record = visit.record;
      for (Slot& slot : record.slots) {
        if (IsBuffer(slot.kept.array())) slot.kept = SavedArray(duplicate(slot.kept.array()));
      }
      for (size_t i = 0; i < record.num_outputs; ++i) {
        sums_[visit.first_value + i] = Sum(record.output(i));
      }
      if (record.kind != Record::kLeaf || !fills_buffers()) continue;
      Sum& sum = sums_[visit.first_value];
      record.receiver ? sum.GoByRows() : sum.SendTo(record.gradient, record.request);
    }
    for (auto& [value, gradient] : heads_) {
      if (IsBuffer(gradient.array())) gradient = Tracked(duplicate(gradient.array()));
    }
    for (size_t i = 0; i < heads_.size(); ++i) {
      if (!seeds_[i]) continue;
      const auto& [value, gradient] = heads_[i];
      const bool is_given = static_cast<bool>(gradient.array());
      sums_[*seeds_[i]].Add(is_given ? gradient : OnesLike(value.array()), /*is_shared=*/is_given);
    }
  }

  void Step(size_t place) {
    Visit& visit = visits_[place];
    const Span<Sum> outputs(&sums_[visit.first_value], visit.record.num_outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      Value& value = values_[visit.first_value + i];
      if (!value.is_goal) continue;
      if (const Record& leaf = visit.record; leaf.receiver && fills_buffers()) {
        leaf.receiver->Receive(outputs[i].ByRows(leaf.gradient), leaf.request);
        continue;
      }
      const Slot& slot = visit.record.output(i);
      value.result =
          visit.steps_back ? CopyTo(outputs[i].Total(), slot.dtype, slot.device) : outputs[i].Own();
    }
    if (visit.steps_back) {
      SmallVector<Sum*, 6> inputs;
      for (const auto& target : visit.targets) inputs.push_back(target ? &sums_[*target] : nullptr);
      StepBack(ancestry_.nodes()[place], visit.record, outputs, inputs);
    }
    for (Sum& output : outputs) output.Clear();
    visit.record = {};
  }

  std::vector<Head> heads_;
  const std::vector<Edge> ends_;
  const Ancestry ancestry_;
  /// One for each node of the ancestry.
  std::vector<Visit> visits_;
  /// One for each output of each node.
  std::vector<Value> values_;
  std::vector<Sum> sums_;
  /// The value that each head's gradient goes to, and those whose gradients are returned.
  std::vector<std::optional<size_t>> seeds_;
  std::vector<size_t> goals_;
  std::unordered_set<Var, VarHash> buffers_;
};

}  // namespace

void RunBackward(Span<const Head> heads, BackwardOptions options) {
  Pass pass(heads);
  pass.AimAtLeaves();
  pass.Run(options, /*create_graph=*/false);
}

std::vector<Tracked> Gradients(Span<const Head> heads, Inputs variables, BackwardOptions options,
                               bool create_graph) {
  Pass pass(heads);
  pass.AimAt(variables);
  return pass.Run(options, create_graph);
}

}  // namespace plait::autograd
