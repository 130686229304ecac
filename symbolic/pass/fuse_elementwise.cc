// Gathers connected element-wise steps of one shape and dtype into groups, and makes each group one
// `_fused` step at the place of its last member.
//
// A group is open until a step outside it uses one of its values. Only open groups grow or join, so
// every outside use comes after the last member, and no cycle can arise.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "operator/elementwise/lowering.h"
#include "symbolic/pass/passes.h"
#include "symbolic/pass/purity.h"

namespace plait::pass {
namespace {

using op::Program;
using ValueId = Graph::ValueId;

constexpr int kNoGroup = -1;

template <typename T>
std::vector<T> Union(const std::vector<T>& a, const std::vector<T>& b) {
  std::vector<T> both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph),
        usage_(graph),
        purity_(graph, usage_),
        programs_(graph.steps.size()),
        groups_(graph.steps.size()),
        group_of_(graph.steps.size(), kNoGroup),
        escapes_(graph.values.size()) {}

  void Run() {
    const auto count = static_cast<int>(graph_.steps.size());
    for (int place = 0; place < count; ++place) Visit(place);
    for (int place = 0; place < count; ++place) {
      if (!IsFused(place)) group_of_[place] = kNoGroup;
    }
    for (int place = 0; place < count; ++place) {
      for (const ValueId id : graph_.steps[place].inputs) {
        if (GroupMaking(id) != group_of_[place]) escapes_[id] = true;
      }
    }

    std::vector<Graph::Step> steps;
    for (int place = 0; place < count; ++place) {
      if (group_of_[place] == kNoGroup) steps.push_back(std::move(graph_.steps[place]));
      if (group_of_[place] == place) AppendFused(groups_[place], steps);
    }
    graph_.steps = std::move(steps);
  }

 private:
  /// A group's number is the place of its last member.
  struct Group {
    /// Both are sorted: the places of the steps, and what they read from outside the group.
    std::vector<int> members;
    std::vector<ValueId> inputs;
    size_t num_instructions = 0;
    bool is_open = true;
  };

  static bool Fits(const Group& group) {
    return group.num_instructions <= Program::kMostInstructions &&
           group.inputs.size() <= Program::kMostInputs;
  }

  const Graph::Value& ResultOf(int place) const {
    return graph_.values[graph_.steps[place].outputs[0]];
  }

  int GroupMaking(ValueId id) const {
    return usage_.producer(id) == Usage::kNoStep ? kNoGroup : group_of_[usage_.producer(id)];
  }

  bool IsFused(int place) const {
    if (group_of_[place] == kNoGroup) return false;
    const Group& group = groups_[group_of_[place]];
    return group.members.size() > 1 && !group.inputs.empty();
  }

  void Visit(int place) {
    Start(place);
    for (const ValueId id : graph_.steps[place].inputs) {
      const int earlier = GroupMaking(id);
      if (earlier == kNoGroup || earlier == place) continue;
      if (!Join(earlier, place)) groups_[earlier].is_open = false;
    }
  }

  /// Whether the step reads only arrays of its result's dtype, which all its formulas take.
  bool KeepsDType(const Program& program, int place) const {
    const Graph::Step& step = graph_.steps[place];
    const DType dtype = ResultOf(place).dtype;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.Reads(i) && graph_.values[step.inputs[i]].dtype != dtype) return false;
    }
    const auto takes_it = [&](const op::Instruction& x) {
      return Contains(x.formula->dtypes, dtype);
    };
    return std::all_of(program.instructions.begin(), program.instructions.end(), takes_it);
  }

  /// Makes the step a group of its own, if it can be in one.
  void Start(int place) {
    const Graph::Step& step = graph_.steps[place];
    if (step.is_cached || !purity_.IsPure(step)) return;
    std::vector<Shape> shapes;
    shapes.reserve(step.inputs.size());
    for (const ValueId id : step.inputs) shapes.push_back(graph_.values[id].shape);
    std::optional<Program> program = op::Lower(*step.operation, shapes);
    if (!program || ResultOf(place).shape.size() == 0 || !KeepsDType(*program, place)) return;
    Group group{{place}, {}, program->instructions.size()};
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.Reads(i)) group.inputs = Union(group.inputs, {step.inputs[i]});
    }
    programs_[place] = std::move(*program);
    groups_[place] = std::move(group);
    group_of_[place] = place;
  }

  /// Moves the members of group `from` into the newest group, if they may go there.
  bool Join(int from, int newest) {
    const Group& a = groups_[from];
    const Group& b = groups_[newest];
    if (!a.is_open || group_of_[newest] == kNoGroup ||
        graph_.steps[from].is_backward != graph_.steps[newest].is_backward ||
        ResultOf(from).shape != ResultOf(newest).shape ||
        ResultOf(from).dtype != ResultOf(newest).dtype) {
      return false;
    }
    Group both{Union(a.members, b.members), {}, a.num_instructions + b.num_instructions};
    for (const ValueId id : Union(a.inputs, b.inputs)) {
      if (GroupMaking(id) != from) both.inputs.push_back(id);
    }
    if (!Fits(both)) return false;
    for (const int member : a.members) group_of_[member] = newest;
    groups_[from] = {};
    groups_[newest] = std::move(both);
    return true;
  }

  void AppendFused(const Group& group, std::vector<Graph::Step>& steps) const {
    const Graph::Step& last = graph_.steps[group.members.back()];
    Graph::Step fused{nullptr, group.inputs, {}, last.is_backward};
    std::map<ValueId, op::Operand> operands;
    for (const ValueId id : group.inputs) {
      operands.emplace(id, op::Operand::Input(static_cast<int>(operands.size())));
    }

    Program program;
    Ints outputs;
    for (const int member : group.members) {
      const Graph::Step& step = graph_.steps[member];
      std::vector<op::Operand> inputs(step.inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (step.Reads(i)) inputs[i] = operands.at(step.inputs[i]);
      }
      const ValueId id = step.outputs[0];
      operands[id] = program.Append(programs_[member], inputs);
      if (escapes_[id] || usage_.is_outside(id)) {
        outputs.push_back(operands[id].index);
        fused.outputs.push_back(id);
      }
      if (&step != &last) fused.Absorb(step);
    }
    if (outputs.empty()) return;  // Other groups wanted only its shapes.

    fused.absorbed.insert(fused.absorbed.end(), last.absorbed.begin(), last.absorbed.end());
    const Attrs attrs = {{"program", FormatAttr(program)},
                         {"outputs", FormatAttr(outputs)},
                         {"shape", FormatAttr(ResultOf(group.members.back()).shape.extents())}};
    fused.operation =
        Operation::Make(Op::Get("_fused"), attrs, group.inputs.size(), last.operation->node());
    steps.push_back(std::move(fused));
  }

  Graph& graph_;
  const Usage usage_;
  const Purity purity_;
  // For each step.
  std::vector<Program> programs_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  /// For each value, whether a step outside its group uses it.
  std::vector<bool> escapes_;
};

}  // namespace

void FuseElementwise(Graph& graph) {
  Fuser(graph).Run();
  RemoveDeadSteps(graph);
}

}  // namespace plait::pass
