#include "symbolic/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/file.h"
#include "symbolic/json_upgrade.h"

namespace plait {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestNesting = 64;
constexpr size_t kLargestText = size_t{256} << 20;

const Json& Member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  PLAIT_CHECK(found != object.end(), "\"", key, "\" is missing");
  PLAIT_CHECK(found->type() == type, "\"", key, "\" must be of type ", Json(type).type_name(),
              ", got ", found->type_name());
  return *found;
}

/// Reads [node, output] or [node, output, version], for a node that comes before `limit`.
NodeRecord::Input ReadEntry(const Json& entry, size_t limit) {
  PLAIT_CHECK(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
                  entry[1].is_number_unsigned() && entry[1] <= INT32_MAX,
              entry.dump(), " is not a [node, output] pair");
  PLAIT_CHECK(entry[0] < limit, entry.dump(), " does not refer to an earlier node");
  return {entry[0], entry[1]};
}

class GraphReader {
 public:
  Symbol Read(const Json& file) {
    PLAIT_CHECK(file.is_object(), "it is not an MXNet graph");
    const Json& nodes = Member(file, "nodes", Json::value_t::array);
    const int64_t version =
        file.value("/attrs/mxnet_version/1"_json_pointer, kUnstatedGraphVersion);
    for (const Json& node : nodes) {
      try {
        records_.push_back(ReadNode(node));
      } catch (const Error& error) {
        Fail("node ", records_.size(), ": ", error.what());
      }
    }
    PLAIT_CHECK(unknown_.empty(), "Plait does not have the operators ", StrJoin(unknown_));
    UpgradeAttrs(records_, version);
    for (const NodeRecord& record : records_) nodes_.push_back(Build(record, version));

    std::vector<Entry> heads;
    for (const Json& head : Member(file, "heads", Json::value_t::array)) {
      heads.push_back(Resolve(ReadEntry(head, nodes_.size())));
    }
    return Symbol(std::move(heads));
  }

 private:
  NodeRecord ReadNode(const Json& node) {
    NodeRecord record;
    const std::string op = Member(node, "op", Json::value_t::string);
    record.op = Op::Find(op);
    if (record.op == nullptr && op != "null") unknown_.insert(op);
    record.name = Member(node, "name", Json::value_t::string);
    for (const char* key : {"param", "attr", "attrs"}) {  // On a clash the later wins.
      if (!node.contains(key)) continue;
      const Json& attrs = Member(node, key, Json::value_t::object);
      for (const auto& attr : attrs.items()) {
        record.attrs[attr.key()] = Member(attrs, attr.key().c_str(), Json::value_t::string);
      }
    }
    for (const Json& input : Member(node, "inputs", Json::value_t::array)) {
      record.inputs.push_back(ReadEntry(input, records_.size()));
    }
    return record;
  }

  std::shared_ptr<const Node> Build(const NodeRecord& record, int64_t version) const {
    if (record.op == nullptr) return Symbol::Variable(record.name, record.notes).outputs()[0].node;
    const auto operation =
        Operation::Make(*record.op, record.attrs, record.inputs.size(), record.name);
    std::vector<Entry> inputs;
    try {
      for (const NodeRecord::Input& input : record.inputs) inputs.push_back(Resolve(input));
      for (int i = static_cast<int>(inputs.size());
           MayOmitInputs(version) && i < operation->num_inputs(); ++i) {
        inputs.push_back(ImplicitVariable(*operation, i, record.notes));
      }
      operation->CheckInputCount(inputs.size());
    } catch (const Error& error) {
      Fail(operation->Blame(), error.what());
    }
    return std::make_shared<Node>(record.name, operation, std::move(inputs), record.notes);
  }

  Entry Resolve(NodeRecord::Input input) const {
    const auto& node = nodes_[input.node];
    PLAIT_CHECK(input.index < (node->is_variable() ? 1 : node->operation->num_outputs()), "node '",
                node->name, "' has no output ", input.index);
    return {node, input.index};
  }

  std::vector<NodeRecord> records_;
  std::set<std::string> unknown_;
  std::vector<std::shared_ptr<const Node>> nodes_;
};

// The parser itself does not recurse, but copying and printing a value do.
void CheckNesting(const Json& root) {
  std::vector<std::pair<const Json*, int>> pending{{&root, 1}};
  while (!pending.empty()) {
    const auto [value, depth] = pending.back();
    pending.pop_back();
    PLAIT_CHECK(depth <= kDeepestNesting, "it is nested more than ", kDeepestNesting,
                " levels deep");
    for (const Json& child : *value) {
      if (child.is_structured()) pending.emplace_back(&child, depth + 1);
    }
  }
}

}  // namespace

std::string ToJson(const Symbol& symbol) {
  std::unordered_map<const Node*, size_t> ids;
  const auto entries = [&](const std::vector<Entry>& list) {
    Json json = Json::array();
    for (const Entry& entry : list) json.push_back({ids.at(entry.node.get()), entry.index, 0});
    return json;
  };

  // One node to a line, which keeps files short and their differences readable.
  std::vector<std::string> lines;
  Json variables = Json::array();
  std::vector<int64_t> first_outputs{0};
  for (const auto& node : symbol.Nodes()) {
    const Json op = node->is_variable() ? "null" : node->operation->op().name;
    const Json attrs = node->AllAttrs();
    if (node->is_variable()) variables.push_back(lines.size());
    first_outputs.push_back(first_outputs.back() +
                            (node->is_variable() ? 1 : node->operation->num_outputs()));
    ids[node.get()] = lines.size();
    lines.push_back(StrCat("{\"op\": ", op, ", \"name\": ", Json(node->name),
                           attrs.empty() ? "" : ", \"attrs\": " + attrs.dump(),
                           ", \"inputs\": ", entries(node->inputs), "}"));
  }
  return StrCat("{\n  \"nodes\": [\n    ", StrJoin(lines, ",\n    "), "\n  ],",
                "\n  \"arg_nodes\": ", variables, ",",
                "\n  \"node_row_ptr\": ", Json(first_outputs), ",",
                "\n  \"heads\": ", entries(symbol.outputs()), ",",
                "\n  \"attrs\": {\"mxnet_version\": [\"int\", ", kCurrentGraphVersion, "]}\n}");
}

Symbol FromJson(std::string_view text, const std::string& source) {
  try {
    PLAIT_CHECK(!text.empty(), "it is empty");
    PLAIT_CHECK(text.size() <= kLargestText, "it is larger than 256 MiB");
    const Json file = Json::parse(text);
    CheckNesting(file);
    return GraphReader().Read(file);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It opens with the library's own code.
    Fail("cannot load ", source, ": ", message.substr(message.find(' ') + 1));
  } catch (const Error& error) {
    Fail("cannot load ", source, ": ", error.what());
  }
}

void SaveSymbol(const std::string& path, const Symbol& symbol) {
  AtomicFile file(path);
  file.Write(ToJson(symbol));
  file.Commit();
}

Symbol LoadSymbol(const std::string& path) {
  std::ifstream file = OpenToRead(path);
  std::string text;
  for (char block[1 << 16];
       text.size() <= kLargestText && file.read(block, sizeof(block)).gcount() > 0;) {
    text.append(block, file.gcount());
  }
  return FromJson(text, "'" + path + "'");
}

}  // namespace plait
