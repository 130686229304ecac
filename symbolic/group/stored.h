#pragma once

// How a node holds its step: as the text of a graph, in an attribute. A file has it under
// "subgraphs" instead.

#include <string>
#include <string_view>

#include "symbolic/symbol.h"

namespace plait::group {

constexpr const char* kStepAttr = "step";
/// Names the hooks of a search, which last only as long as the process.
constexpr const char* kHooksAttr = "hooks";
/// On a node with such a search somewhere in its step.
constexpr const char* kInnerHooksNote = "__inner_hooks__";

inline bool HoldsStep(std::string_view op) {
  return op == "_recurrent_group" || op == "_recurrent_group_grad" || op == "_generate";
}

inline bool HoldsHooks(const Node& node) {
  return !node.is_variable() && HoldsStep(node.operation->op().name) &&
         node.operation->attrs().count(kHooksAttr) + node.notes.count(kInnerHooksNote) > 0;
}

/// As `ToJson`, but it lets hooks pass, since the text stays in this process.
std::string StepToJson(const Symbol& symbol);

}  // namespace plait::group
