// Operators that hold a step: building them, their hooks, and applying them to arrays.

#include "python/bindings/bindings.h"

#include <unordered_map>

#include "python/bindings/interpreter.h"
#include "symbolic/group/compose.h"
#include "symbolic/group/hooks.h"
#include "symbolic/group/stored.h"

namespace plait::python {
namespace {

using group::Prefix;

/// Forwards to an instance of `plait.symbol._hooks.Hooks`.
std::shared_ptr<const group::Hooks> ToHooks(const py::object& instance) {
  const SharedObject own = Share(instance);
  const auto has = [&](const char* name) { return instance.attr("has")(name).cast<bool>(); };
  auto hooks = std::make_shared<group::Hooks>();
  if (has("restrict")) {
    hooks->restrict = [own](const std::vector<Prefix>& prefixes, int64_t step) {
      const Entry entry;
      py::list pairs;
      for (const Prefix& prefix : prefixes)
        pairs.append(py::make_tuple(prefix.source, prefix.tokens));
      return entry.Call(own.get(), "restrict", pairs, step)
          .cast<std::optional<group::TokenLists>>();
    };
  }
  if (has("stop")) {
    hooks->stop = [own](const Prefix& p) {
      const Entry entry;
      return entry.Call(own.get(), "stop", p.source, p.tokens, p.scores).cast<bool>();
    };
  }
  if (has("rescore")) {
    hooks->rescore = [own](const Prefix& p) {
      const Entry entry;
      return entry.Call(own.get(), "rescore", p.source, p.tokens, p.scores)
          .cast<std::optional<double>>();
    };
  }
  if (has("observe")) {
    hooks->observe = [own](bool has_ended, int64_t step) {
      const Entry entry;
      return entry.Call(own.get(), "observe", has_ended, step).cast<bool>();
    };
  }
  return hooks;
}

Symbol ApplyToStep(const Op& op, const std::string& name, const py::dict& values,
                   const Attrs& notes, const std::vector<Symbol>& inputs, const Symbol& results,
                   const Symbol& placeholders, const std::string& mark,
                   const py::object& instance) {
  Attrs attrs = ToAttrs(values);
  const auto hooks = instance.is_none() ? nullptr : ToHooks(instance);
  if (hooks) attrs[group::kHooksAttr] = group::NameHooks(hooks);
  return group::ApplyToStep(op, name, attrs, notes, inputs, {results, placeholders, mark});
}

/// Makes a symbol's calls one by one, on the arrays that stand for its variables.
std::vector<Tracked> Evaluate(const Symbol& symbol, const std::map<std::string, Tracked>& arrays,
                              Device device) {
  std::unordered_map<const Node*, autograd::Results> results;
  const auto find = [&](const plait::Entry& entry) -> const Tracked* {
    if (entry.node->is_variable()) return &arrays.at(entry.node->name);
    return &results.at(entry.node.get())[entry.index];
  };
  for (const auto& node : symbol.Nodes()) {
    if (node->is_variable()) continue;
    std::vector<const Tracked*> inputs(node->inputs.size());
    std::transform(node->inputs.begin(), node->inputs.end(), inputs.begin(), find);
    results[node.get()] = autograd::Invoke(node->operation, inputs, {}, device);
  }
  std::vector<Tracked> outputs;
  for (const plait::Entry& output : symbol.outputs()) outputs.push_back(*find(output));
  return outputs;
}

}  // namespace

void BindGroups(py::module_& module) {
  module.attr("MADE_IN_NOTE") = group::kMadeInNote;
  module.def("apply_to_step", ApplyToStep);
  module.def("evaluate", Evaluate);
}

}  // namespace plait::python
