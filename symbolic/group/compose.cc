#include "symbolic/group/compose.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "symbolic/group/stored.h"

namespace plait::group {
namespace {

/// Whether it must run at each step though its inputs never change. One with no input may take its
/// shape from the live sequences.
bool MayVary(const Operation& operation) {
  for (int i = 0; i < operation.num_inputs(); ++i) {
    if (operation.input(i).is_state()) return true;
  }
  return operation.num_inputs() == 0 || operation.DrawsRandom(/*is_train=*/true);
}

class Cutter {
 public:
  explicit Cutter(const Trace& trace) {
    for (const Entry& placeholder : trace.placeholders.outputs()) {
      const Node& node = *placeholder.node;
      Attrs notes;
      if (node.notes.count("__shape__") != 0) notes["__shape__"] = node.notes.at("__shape__");
      inside_[&node] = Symbol::Variable(node.name, notes).outputs()[0].node;
    }
    const auto is_inside = [&](const Entry& entry) { return inside_.count(entry.node.get()) != 0; };
    for (const auto& node : trace.results.Nodes()) {
      const auto mark = node->notes.find(kMadeInNote);
      const bool is_new = mark != node->notes.end() && mark->second == trace.mark;
      if (is_new) node->notes.erase(mark);
      if (node->is_variable()) continue;
      if ((is_new && MayVary(*node->operation)) ||
          std::any_of(node->inputs.begin(), node->inputs.end(), is_inside)) {
        inside_[node.get()] = std::make_shared<Node>(node->name, node->operation,
                                                     Translate(node->inputs), node->notes);
        holds_hooks_ |= HoldsHooks(*node);
      }
    }
  }

  /// The same values, as the step has them.
  std::vector<Entry> Translate(std::vector<Entry> entries) {
    for (Entry& entry : entries) {
      const auto found = inside_.find(entry.node.get());
      entry = found != inside_.end() ? Entry{found->second, entry.index} : Parameter(entry);
    }
    return entries;
  }

  const std::vector<Symbol>& taken() const { return taken_; }
  bool holds_hooks() const { return holds_hooks_; }

 private:
  Entry Parameter(const Entry& outer) {
    Entry& parameter = parameters_[{outer.node.get(), outer.index}];
    if (!parameter.node) {
      parameter = Symbol::Variable(StrCat("parameter", taken_.size())).outputs()[0];
      taken_.emplace_back(std::vector{outer});
    }
    return parameter;
  }

  /// The step's own copy of each node that belongs to it.
  std::unordered_map<const Node*, std::shared_ptr<const Node>> inside_;
  std::map<std::pair<const Node*, int>, Entry> parameters_;
  std::vector<Symbol> taken_;
  bool holds_hooks_ = false;
};

}  // namespace

Symbol ApplyToStep(const Op& op, const std::string& name, Attrs attrs, Attrs notes,
                   std::vector<Symbol> inputs, const Trace& trace) {
  Cutter cutter(trace);
  attrs[kStepAttr] = StepToJson(Symbol(cutter.Translate(trace.results.outputs())));
  if (cutter.holds_hooks()) notes[kInnerHooksNote] = FormatAttr(true);
  inputs.insert(inputs.end(), cutter.taken().begin(), cutter.taken().end());
  return Symbol::Apply(op, name, attrs, notes, inputs);
}

}  // namespace plait::group
