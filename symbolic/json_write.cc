#include <nlohmann/json.hpp>

#include <unordered_map>

#include "base/file.h"
#include "symbolic/group/stored.h"
#include "symbolic/json.h"
#include "symbolic/json_upgrade.h"
#include "symbolic/numpy_shapes.h"

namespace plait {
namespace {

using Json = nlohmann::json;

bool HasNumpyShape(const std::shared_ptr<const Node>& node) {
  return node->notes.count(kNumpyShapeNote) != 0;
}

Attrs AttrsToWrite(const Node& node, bool numpy_shapes) {
  Attrs attrs = node.AllAttrs();
  // An old file can leave a note such as "bias_lr_mult" with no input to go to. It has no effect,
  // and MXNet would take it for an unknown attribute.
  for (const auto& [key, value] : node.notes) {
    if (node.is_variable() || IsHiddenKey(key)) continue;
    if (!node.operation->op().DescribeAttrs().empty()) attrs.erase(key);
  }
  // A graph may join nodes of both conventions, but a file has only one.
  const char* shape_key = ShapeKey(node);
  if (attrs.erase(kNumpyShapeNote) == 0 && numpy_shapes && shape_key != nullptr) {
    const Shape shape = StatedShape(node);
    attrs[shape_key] = shape.has_rank() ? FormatAttr(shape.extents()) : "None";
  }
  return attrs;
}

/// Moves the text of a node's step, if it has one, out of its attributes.
std::string TakeSubgraphs(const Node& node, Attrs& attrs) {
  if (node.is_variable() || !group::HoldsStep(node.operation->op().name)) return "";
  std::string text = ", \"subgraphs\": [";
  const auto step = attrs.extract(group::kStepAttr);
  for (const char letter : step.mapped()) letter == '\n' ? text += "\n    " : text += letter;
  return text + "]";
}

}  // namespace

std::string ToJson(const Symbol& symbol) {
  for (const auto& node : symbol.Nodes()) {
    PLAIT_CHECK(!group::HoldsHooks(*node), node->operation->Blame(),
                "hooks are Python functions, and cannot be stored; save the graph without them");
  }
  return group::StepToJson(symbol);
}

std::string group::StepToJson(const Symbol& symbol) {
  const auto nodes = symbol.Nodes();
  const bool numpy_shapes = std::any_of(nodes.begin(), nodes.end(), HasNumpyShape);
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
  for (const auto& node : nodes) {
    const Json op = node->is_variable() ? "null" : node->operation->op().name;
    Attrs all = AttrsToWrite(*node, numpy_shapes);
    const std::string subgraphs = TakeSubgraphs(*node, all);
    const Json attrs = all;
    if (node->is_variable()) variables.push_back(lines.size());
    first_outputs.push_back(first_outputs.back() +
                            (node->is_variable() ? 1 : node->operation->num_outputs()));
    ids[node.get()] = lines.size();
    lines.push_back(StrCat("{\"op\": ", op, ", \"name\": ", Json(node->name),
                           attrs.empty() ? "" : ", \"attrs\": " + attrs.dump(),
                           ", \"inputs\": ", entries(node->inputs), subgraphs, "}"));
  }
  return StrCat("{\n  \"nodes\": [\n    ", StrJoin(lines, ",\n    "), "\n  ],",
                "\n  \"arg_nodes\": ", variables, ",",
                "\n  \"node_row_ptr\": ", Json(first_outputs), ",",
                "\n  \"heads\": ", entries(symbol.outputs()), ",", "\n  \"attrs\": {",
                numpy_shapes ? "\"is_np_shape\": [\"int\", 1], " : "",
                "\"mxnet_version\": [\"int\", ", kCurrentGraphVersion, "]}\n}");
}

void SaveSymbol(const std::string& path, const Symbol& symbol) {
  AtomicFile file(path);
  file.Write(ToJson(symbol));
  file.Commit();
}

}  // namespace plait
