#include "symbolic/json.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/file.h"
#include "base/warning.h"
#include "ndarray/custom.h"
#include "symbolic/group/stored.h"
#include "symbolic/json_parse.h"
#include "symbolic/json_upgrade.h"
#include "symbolic/numpy_shapes.h"
#include "symbolic/old_pooling.h"

namespace plait {
namespace {

constexpr size_t kLargestText = size_t{256} << 20;

void CheckTextSize(size_t bytes) {
  PLAIT_CHECK(bytes <= kLargestText, "it is larger than 256 MiB, the limit for a graph");
}

template <typename Body>
auto Loading(const std::string& source, Body body) {
  try {
    return body();
  } catch (const Error& error) {
    Fail("cannot load ", source, ": ", error.what());
  }
}

std::string Mention(const GraphRecord& file, size_t node) {
  return StrCat("node ", node, " ('", file.nodes[node].name, "')");
}

void CheckIndices(const GraphRecord& file) {
  const size_t count = file.nodes.size();
  for (size_t node = 0; node < count; ++node) {
    const NodeRecord& record = file.nodes[node];
    const auto check = [&](size_t other) {
      PLAIT_CHECK(other < count, Mention(file, node), " refers to node ", other,
                  ", but the nodes are numbered 0 to ", count - 1);
    };
    for (const EntryRecord& input : record.inputs) check(input.node);
    for (const size_t earlier : record.control_deps) check(earlier);
    PLAIT_CHECK(!record.is_variable() || record.inputs.empty(), Mention(file, node),
                " is a variable, but has inputs");
    std::for_each(record.subgraphs.begin(), record.subgraphs.end(), CheckIndices);
  }
  for (const EntryRecord& head : file.heads) {
    PLAIT_CHECK(head.node < count, "\"heads\" refers to node ", head.node, ", but there are only ",
                count);
  }
}

GraphRecord ParseAndCheck(std::string_view text) {
  CheckTextSize(text.size());
  GraphRecord file = ParseGraph(text);
  CheckIndices(file);
  return file;
}

/// The nodes that the heads need, each after those that it needs. Fails on a cycle.
std::vector<size_t> NeededNodes(const GraphRecord& file, bool with_control_deps) {
  enum State : char { kUnseen, kOnPath, kDone };
  std::vector<State> states(file.nodes.size(), kUnseen);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> path;  // Each node with its next edge to follow.
  const auto visit = [&](size_t node) {
    PLAIT_CHECK(states[node] != kOnPath, "the graph has a cycle: ", Mention(file, node),
                " depends on itself");
    if (states[node] == kDone) return;
    states[node] = kOnPath;
    path.emplace_back(node, 0);
  };
  for (const EntryRecord& head : file.heads) {
    for (visit(head.node); !path.empty();) {
      const size_t node = path.back().first;
      const size_t edge = path.back().second++;
      const NodeRecord& record = file.nodes[node];
      if (edge < record.inputs.size()) {
        visit(record.inputs[edge].node);
      } else if (with_control_deps && edge < record.inputs.size() + record.control_deps.size()) {
        visit(record.control_deps[edge - record.inputs.size()]);
      } else {
        states[node] = kDone;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

std::vector<std::string> Unsupported(const GraphRecord& file, const std::vector<size_t>& nodes) {
  std::set<std::string> names;
  for (const size_t node : nodes) {
    const NodeRecord& record = file.nodes[node];
    if (record.op == "Custom") {
      const auto type = record.attrs.find("op_type");
      if (type == record.attrs.end() || HasCustomOperator(type->second)) continue;
      names.insert("Custom(" + type->second + ")");
    } else if (!record.is_variable() && Op::Find(record.op) == nullptr) {
      names.insert(record.op);
    } else if (group::HoldsStep(record.op)) {
      for (const GraphRecord& step : record.subgraphs) {
        const auto inner = Unsupported(step, NeededNodes(step, /*with_control_deps=*/true));
        names.insert(inner.begin(), inner.end());
      }
    }
  }
  return {names.begin(), names.end()};
}

class SymbolBuilder {
 public:
  explicit SymbolBuilder(GraphRecord file) : file_(std::move(file)), nodes_(file_.nodes.size()) {}

  Symbol Build() {
    const std::vector<size_t> order = NeededNodes(file_, /*with_control_deps=*/true);
    CheckOperators(order);
    MarkEitherRounding(file_);
    for (const size_t node : order) {
      nodes_[node] = BuildNode(file_.nodes[node]);
      if (file_.has_numpy_shapes && ShapeKey(*nodes_[node]) != nullptr) {
        nodes_[node]->notes[kNumpyShapeNote] = "1";
      }
    }
    CheckControlDeps(order);
    return Symbol(Resolve(file_.heads));
  }

  bool has_either_rounding() const { return has_either_rounding_; }

 private:
  int64_t version() const { return file_.version.value_or(kUnstatedGraphVersion); }

  void CheckOperators(const std::vector<size_t>& order) const {
    const std::vector<std::string> names = Unsupported(file_, order);
    const auto is_custom = [](const std::string& name) { return name.rfind("Custom(", 0) == 0; };
    PLAIT_CHECK(names.empty(), "Plait does not have the operator", names.size() > 1 ? "s " : " ",
                StrJoin(names),
                std::any_of(names.begin(), names.end(), is_custom)
                    ? ". A Custom operator needs Python, and mx.operator.register before loading"
                    : "");
  }

  // Nodes follow their inputs in any case, so the order matters only for updates in place.
  void CheckControlDeps(const std::vector<size_t>& order) const {
    if (order == NeededNodes(file_, /*with_control_deps=*/false)) return;
    for (const size_t node : order) {
      const OperationPtr& operation = nodes_[node]->operation;
      for (int i = 0; operation != nullptr && i < operation->num_inputs(); ++i) {
        PLAIT_CHECK(!operation->Mutates(i, /*is_train=*/false), operation->Blame(),
                    "\"control_deps\" is not supported where an operator updates its input");
      }
    }
  }

  void TakeStep(NodeRecord& record) const try {
    PLAIT_CHECK(record.subgraphs.size() == 1, "\"subgraphs\" must hold one graph, the step");
    GraphRecord step = std::move(std::exchange(record.subgraphs, {})[0]);
    if (!step.version) step.version = version();
    record.attrs[group::kStepAttr] = group::StepToJson(SymbolBuilder(std::move(step)).Build());
  } catch (const Error& error) {
    Fail("[", record.op, "] node '", record.name, "': ", error.what());
  }

  std::shared_ptr<const Node> BuildNode(NodeRecord& record) {
    const Op* op = record.is_variable() ? nullptr : &Op::Get(record.op);
    Attrs notes = UpgradeAttrs(op, record.attrs, version());
    OperationPtr operation;
    std::vector<Entry> inputs;
    if (op != nullptr) {
      // Passes see a node's operation and not its notes.
      has_either_rounding_ |= record.attrs.insert(notes.extract(kEitherRounding)).inserted;
      if (group::HoldsStep(record.op)) TakeStep(record);
      operation = Operation::Make(*op, std::move(record.attrs), record.inputs.size(), record.name);
      try {
        PLAIT_CHECK(record.subgraphs.empty(), "\"subgraphs\" is not supported");
        inputs = Resolve(record.inputs);
        UpgradeInputs(*operation, inputs, notes, version());
        operation->CheckInputCount(inputs.size());
      } catch (const Error& error) {
        Fail(operation->Blame(), error.what());
      }
    }
    return std::make_shared<Node>(std::move(record.name), std::move(operation), std::move(inputs),
                                  std::move(notes));
  }

  std::vector<Entry> Resolve(const std::vector<EntryRecord>& records) const {
    std::vector<Entry> entries;
    entries.reserve(records.size());
    for (const auto [index, output] : records) {
      const auto& node = nodes_[index];
      const size_t count = node->is_variable() ? 1 : node->operation->num_outputs();
      PLAIT_CHECK(output < count, "node '", node->name, "' has no output ", output);
      entries.push_back({node, static_cast<int>(output)});
    }
    return entries;
  }

  GraphRecord file_;
  std::vector<std::shared_ptr<const Node>> nodes_;
  bool has_either_rounding_ = false;
};

std::string ReadText(std::istream& file) {
  std::string text;
  // A pipe has no size to check beforehand.
  for (char block[1 << 16]; file.read(block, sizeof(block)).gcount() > 0;) {
    CheckTextSize(text.size() + file.gcount());
    text.append(block, file.gcount());
  }
  return text;
}

}  // namespace

Symbol FromJson(std::string_view text, const std::string& source) {
  return Loading(source, [&] {
    GraphRecord file = ParseAndCheck(text);
    if (file.version > kCurrentGraphVersion) {
      Warn(StrCat(source, " states MXNet version ", *file.version, ", which is newer than ",
                  kCurrentGraphVersion, " (1.9.1); it is read as that version"));
    }
    SymbolBuilder builder(std::move(file));
    Symbol symbol = builder.Build();
    if (!builder.has_either_rounding() || !MustRoundUp(symbol)) return symbol;
    WarnOfOldRounding(source);
    return RoundedUp(symbol);
  });
}

std::vector<std::string> UnsupportedOperators(std::string_view text, const std::string& source) {
  return Loading(source, [&] {
    const GraphRecord file = ParseAndCheck(text);
    return Unsupported(file, NeededNodes(file, /*with_control_deps=*/true));
  });
}

Symbol LoadSymbol(const std::string& path) {
  const std::string source = "'" + path + "'";
  std::ifstream file = OpenToRead(path);
  const std::string text = Loading(source, [&] {
    std::error_code has_no_size;
    const uintmax_t size = std::filesystem::file_size(path, has_no_size);
    if (!has_no_size) CheckTextSize(size);
    return ReadText(file);
  });
  return FromJson(text, source);
}

}  // namespace plait
