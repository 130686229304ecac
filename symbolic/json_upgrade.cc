#include "symbolic/json_upgrade.h"

#include <optional>
#include <string_view>

#include "operator/params.h"

namespace plait {
namespace {

/// A note as it was once written: bare, or after an input's name as in "weight_lr_mult".
struct OldNote {
  std::string input;
  std::string key;
};

std::optional<OldNote> AsOldNote(std::string_view key) {
  for (const std::string_view word :
       {"ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage"}) {
    if (key.size() < word.size()) continue;
    const size_t start = key.size() - word.size();
    if (key.substr(start) != word || start == 1 || (start > 0 && key[start - 1] != '_')) continue;
    return OldNote{std::string(key.substr(0, start > 0 ? start - 1 : 0)), StrCat("__", word, "__")};
  }
  return std::nullopt;
}

bool IsNote(const Op* op, const std::string& key) {
  if (op == nullptr || IsHiddenKey(key)) return true;
  return op->fields->Find(key) == nullptr && (AsOldNote(key) || op->DescribeAttrs().empty());
}

/// Returns whether the note is meant for an input that is a variable, which now has it.
bool PassToInput(const Operation& operation, const std::vector<Entry>& inputs,
                 const std::string& key, const std::string& value) {
  const std::optional<OldNote> note = AsOldNote(key);
  for (int i = 0; note && i < std::min<int>(operation.num_inputs(), inputs.size()); ++i) {
    if (!inputs[i].node->is_variable() || operation.InputName(i) != note->input) continue;
    inputs[i].node->notes[note->key] = value;
    return true;
  }
  return false;
}

}  // namespace

Attrs UpgradeAttrs(const Op* op, Attrs& attrs, int64_t version) {
  Attrs notes;
  for (auto next = attrs.begin(); next != attrs.end();) {
    const auto attr = next++;
    if (!IsNote(op, attr->first)) continue;
    auto note = attrs.extract(attr);
    const auto old = version < kCurrentGraphVersion ? AsOldNote(note.key()) : std::nullopt;
    if (old && old->input.empty()) {
      notes[old->key] = note.mapped();
    } else {
      notes.insert(std::move(note));
    }
  }
  // An axis of -1 meant all axes then.
  if (version < 905 && op != nullptr && (op->name == "argmax" || op->name == "argmin")) {
    const auto axis = attrs.find("axis");
    if (axis != attrs.end() && axis->second == "-1") attrs.erase(axis);
  }
  return notes;
}

void UpgradeInputs(const Operation& operation, std::vector<Entry>& inputs, Attrs& notes,
                   int64_t version) {
  for (auto note = notes.begin(); version < kCurrentGraphVersion && note != notes.end();) {
    const bool passed = PassToInput(operation, inputs, note->first, note->second);
    note = passed ? notes.erase(note) : std::next(note);
  }
  const int count = operation.num_inputs();
  for (int i = static_cast<int>(inputs.size()); version < 900 && i < count; ++i) {
    // A list has no implied members, and its stated length may be anything.
    PLAIT_CHECK(count <= static_cast<int>(operation.op().inputs.size() + inputs.size()), "takes ",
                count, " inputs, got ", inputs.size());
    inputs.push_back(ImplicitVariable(operation, i, notes));
  }
  for (int i = 0; version < 904 && i < std::min<int>(count, inputs.size()); ++i) {
    const std::string& initializer = operation.input(i).initializer;
    if (!initializer.empty() && inputs[i].node->is_variable()) {
      inputs[i].node->notes.emplace("__init__", initializer);
    }
  }
}

}  // namespace plait
