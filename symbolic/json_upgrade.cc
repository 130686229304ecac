#include "symbolic/json_upgrade.h"

#include <string_view>

namespace plait {
namespace {

// These were once written bare, or after an input's name as in "weight_lr_mult".
constexpr std::string_view kOldNotes[] = {"ctx_group", "lr_mult", "wd_mult", "force_mirroring",
                                          "mirror_stage"};

bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

NodeRecord* VariableFeeding(std::vector<NodeRecord>& nodes, const NodeRecord& node,
                            std::string_view input) {
  if (node.op == nullptr) return nullptr;
  for (size_t i = 0; i < std::min(node.inputs.size(), node.op->inputs.size()); ++i) {
    NodeRecord& source = nodes[node.inputs[i].node];
    if (node.op->inputs[i].name == input && source.op == nullptr) return &source;
  }
  return nullptr;
}

// Returns whether `key` was an old note, which is now in its place.
bool RestateOldNote(std::vector<NodeRecord>& nodes, NodeRecord& node, const std::string& key,
                    const std::string& value) {
  for (const std::string_view note : kOldNotes) {
    if (key != note && !EndsWith(key, StrCat("_", note))) continue;
    const std::string_view input(key.data(), key == note ? 0 : key.size() - note.size() - 1);
    NodeRecord* owner = key == note ? &node : VariableFeeding(nodes, node, input);
    (owner != nullptr ? owner->notes[StrCat("__", note, "__")] : node.notes[key]) = value;
    return true;
  }
  return false;
}

void AddDefaultInitializers(std::vector<NodeRecord>& nodes, const NodeRecord& node) {
  for (const Port& port : node.op->inputs) {
    NodeRecord* variable =
        port.initializer.empty() ? nullptr : VariableFeeding(nodes, node, port.name);
    if (variable != nullptr) variable->notes.emplace("__init__", port.initializer);
  }
}

}  // namespace

void UpgradeAttrs(std::vector<NodeRecord>& nodes, int64_t version) {
  for (NodeRecord& node : nodes) {
    Attrs all = std::move(node.attrs);
    node.attrs.clear();
    for (const auto& [key, value] : all) {
      if (RestateOldNote(nodes, node, key, value)) continue;
      const bool is_note =
          node.op == nullptr || IsHiddenKey(key) || node.op->DescribeAttrs().empty();
      (is_note ? node.notes : node.attrs)[key] = value;
    }
    if (node.op == nullptr) continue;
    if (version < 904) AddDefaultInitializers(nodes, node);
    // An axis of -1 meant all axes then.
    const bool is_arg_extreme = node.op->name == "argmax" || node.op->name == "argmin";
    if (version < 905 && is_arg_extreme && all["axis"] == "-1") node.attrs.erase("axis");
  }
}

}  // namespace plait
