#include "symbolic/symbol.h"

#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace plait {
namespace {

// A file keeps notes and attributes together, and tells them apart by their form.
void CheckNotes(const Op& op, const Attrs& notes) {
  for (const auto& [key, value] : notes) {
    PLAIT_CHECK(IsHiddenKey(key) || op.DescribeAttrs().empty(), "the attribute '", key,
                "' is not the operator's, so it must be written __", key, "__");
  }
}

}  // namespace

std::string Entry::Name() const {
  return node->is_variable() ? node->name : node->name + "_" + node->operation->OutputName(index);
}

Node::Node(std::string name, OperationPtr operation, std::vector<Entry> inputs, Attrs notes)
    : name(std::move(name)),
      operation(std::move(operation)),
      inputs(std::move(inputs)),
      notes(std::move(notes)) {}

// Left to themselves, the destructors of a long chain would nest and overflow the stack.
Node::~Node() {
  static thread_local std::vector<Entry>* doomed = nullptr;
  if (doomed != nullptr) {
    std::move(inputs.begin(), inputs.end(), std::back_inserter(*doomed));
    return;
  }
  doomed = &inputs;
  while (!inputs.empty()) {
    const Entry last = std::move(inputs.back());
    inputs.pop_back();
  }
  doomed = nullptr;
}

Attrs Node::AllAttrs() const {
  Attrs all = is_variable() ? Attrs() : operation->attrs();
  all.insert(notes.begin(), notes.end());
  return all;
}

Entry ImplicitVariable(const Operation& operation, int input, Attrs notes) {
  const std::string& initializer = operation.input(input).initializer;
  if (!initializer.empty()) notes.emplace("__init__", initializer);
  const std::string prefix = operation.node().empty() ? "" : operation.node() + "_";
  return Symbol::Variable(prefix + operation.InputName(input), std::move(notes)).outputs()[0];
}

Symbol Symbol::Variable(std::string name, Attrs notes) {
  return Symbol(
      {{std::make_shared<Node>(std::move(name), nullptr, std::vector<Entry>(), std::move(notes))}});
}

Symbol Symbol::Apply(const Op& op, const std::string& name, const Attrs& attrs, const Attrs& notes,
                     const std::vector<Symbol>& inputs,
                     const std::map<std::string, Symbol>& named_inputs) {
  const size_t given = inputs.size() + named_inputs.size();
  const OperationPtr operation = Operation::Make(op, attrs, given, name);
  std::vector<Entry> entries;
  try {
    if (given > static_cast<size_t>(operation->num_inputs())) operation->CheckInputCount(given);
    CheckNotes(op, notes);
    auto unused = named_inputs;
    for (int i = 0; i < operation->num_inputs(); ++i) {
      const std::string input = operation->InputName(i);
      const std::string role = "input '" + input + "'";
      const auto named = unused.extract(input);
      if (static_cast<size_t>(i) < inputs.size()) {
        PLAIT_CHECK(!named, role, " is given both by position and by name");
        entries.push_back(inputs[i].Single(role));
      } else {
        entries.push_back(named ? named.mapped().Single(role)
                                : ImplicitVariable(*operation, i, notes));
      }
    }
    PLAIT_CHECK(unused.empty(), "there is no input '", unused.begin()->first,
                "' with these attributes");
  } catch (const Error& error) {
    Fail(operation->Blame(), error.what());
  }

  const auto node = std::make_shared<Node>(name, operation, std::move(entries), notes);
  std::vector<Entry> outputs(operation->num_visible_outputs(), {node});
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].index = static_cast<int>(i);
  return Symbol(std::move(outputs));
}

Symbol Symbol::Group(const std::vector<Symbol>& symbols) {
  std::vector<Entry> outputs;
  for (const Symbol& symbol : symbols) {
    outputs.insert(outputs.end(), symbol.outputs_.begin(), symbol.outputs_.end());
  }
  return Symbol(std::move(outputs));
}

std::vector<std::shared_ptr<const Node>> Symbol::Nodes() const {
  std::vector<std::shared_ptr<const Node>> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<const Entry*, size_t>> path;  // Each with its next input to visit.
  const auto visit = [&](const Entry& entry) {
    if (seen.insert(entry.node.get()).second) path.emplace_back(&entry, 0);
  };
  for (const Entry& output : outputs_) {
    for (visit(output); !path.empty();) {
      auto& [entry, next] = path.back();
      if (next < entry->node->inputs.size()) {
        visit(entry->node->inputs[next++]);
      } else {
        order.push_back(entry->node);
        path.pop_back();
      }
    }
  }
  return order;
}

Symbol Symbol::Internals() const {
  std::vector<Entry> outputs;
  for (const auto& node : Nodes()) {
    const int count = node->is_variable() ? 1 : node->operation->num_visible_outputs();
    for (int i = 0; i < count; ++i) outputs.push_back({node, i});
  }
  return Symbol(std::move(outputs));
}

Symbol Symbol::Substitute(const std::map<std::string, Symbol>& replacements) const {
  // A node that nothing replaced reaches is shared with the original.
  std::unordered_map<const Node*, Entry> changed;
  const auto translate = [&](std::vector<Entry>& entries) {
    bool any = false;
    for (Entry& entry : entries) {
      const auto found = changed.find(entry.node.get());
      if (found == changed.end()) continue;
      entry = {found->second.node, found->second.index + entry.index};
      any = true;
    }
    return any;
  };

  std::set<std::string> variables;
  for (const auto& node : Nodes()) {
    if (node->is_variable()) {
      variables.insert(node->name);
      const auto found = replacements.find(node->name);
      if (found == replacements.end()) continue;
      changed[node.get()] = found->second.Single("the replacement for '" + node->name + "'");
    } else if (std::vector<Entry> inputs = node->inputs; translate(inputs)) {
      changed[node.get()] = {
          std::make_shared<Node>(node->name, node->operation, inputs, node->notes)};
    }
  }
  for (const auto& [name, replacement] : replacements) {
    PLAIT_CHECK(variables.count(name) != 0, "there is no variable '", name, "'; the symbol has ",
                StrJoin(variables));
  }
  Symbol result = *this;
  translate(result.outputs_);
  return result;
}

Symbol Symbol::Renamed(const std::string& name) const {
  const Node& old = *outputs_.at(0).node;
  OperationPtr operation;
  if (!old.is_variable())
    operation = Operation::Make(old.operation->op(), old.operation->attrs(), name);
  const auto node = std::make_shared<Node>(name, operation, old.inputs, old.notes);
  Symbol result = *this;
  for (Entry& output : result.outputs_) {
    if (output.node.get() == &old) output.node = node;
  }
  return result;
}

Symbol Symbol::Children() const {
  std::vector<Entry> children;
  std::unordered_set<const Node*> seen;
  for (const auto& [node, index] : outputs_) {
    if (seen.insert(node.get()).second)
      children.insert(children.end(), node->inputs.begin(), node->inputs.end());
  }
  return Symbol(std::move(children));
}

void Symbol::AddNotes(const Attrs& notes) const {
  const Node& node = *outputs_.at(0).node;
  if (!node.is_variable()) CheckNotes(node.operation->op(), notes);
  for (const auto& [key, value] : notes) node.notes[key] = value;
}

const Entry& Symbol::Single(const std::string& role) const {
  PLAIT_CHECK(outputs_.size() == 1, role, " must be one output, got a symbol with ",
              outputs_.size(), "; choose one with [index]");
  return outputs_[0];
}

}  // namespace plait
