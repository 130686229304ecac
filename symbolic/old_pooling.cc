#include "symbolic/old_pooling.h"

#include <unordered_map>

#include "base/warning.h"
#include "symbolic/pass/passes.h"

namespace plait {
namespace {

bool IsMarked(const Operation& operation) {
  return operation.op().name == "Pooling" && operation.attrs().count(kEitherRounding) != 0;
}

Ints TupleOf(const Attrs& attrs, const char* key) {
  Ints tuple;
  const auto text = attrs.find(key);
  return text != attrs.end() && ParseAttr(text->second, tuple) ? tuple : Ints();
}

/// The `pooling_convention` that gives the old sizes: one of MXNet's own, where one does.
const char* OldConvention(const Attrs& attrs) {
  const Ints kernel = TupleOf(attrs, "kernel");
  const Ints stride = TupleOf(attrs, "stride");
  bool is_valid = true;
  bool is_full = true;
  for (size_t i = 0; i < std::min(kernel.size(), stride.size()); ++i) {
    is_valid &= stride[i] == 1 || kernel[i] == 1;
    is_full &= stride[i] <= kernel[i];
  }
  return is_valid ? "valid" : is_full ? "full" : "legacy";
}

OperationPtr Settled(const OperationPtr& operation, bool up) {
  if (operation == nullptr || !IsMarked(*operation)) return operation;
  Attrs attrs = operation->attrs();
  attrs.erase(kEitherRounding);
  if (up) attrs["pooling_convention"] = OldConvention(attrs);
  return Operation::Make(operation->op(), std::move(attrs), operation->node());
}

/// Only the steps that keep an image's axes apart. The others, and stated shapes, tie the graph to
/// one size, which could be any.
Graph SpatialPart(Graph graph, bool rounds_up) {
  const auto mixes_axes = [](const Graph::Step& step) {
    const Op& op = step.operation->op();
    return !op.is_elementwise && !op.channels_last;
  };
  auto& steps = graph.steps;
  steps.erase(std::remove_if(steps.begin(), steps.end(), mixes_axes), steps.end());
  SettleRounding(graph, rounds_up);
  return graph;
}

/// Whether the graph takes, as its first variable, an image of some height from `least` to `most`.
bool FitsSomeHeight(Graph& graph, int64_t least, int64_t most) {
  constexpr int64_t kAny = Shape::kUnknown;
  for (int64_t height = least; height <= most; ++height) {
    std::fill(graph.values.begin(), graph.values.end(), Graph::Value());
    graph.values[graph.variables[0].value].shape = {kAny, kAny, height, kAny};
    try {
      pass::InferShapes(graph);
      return true;
    } catch (const Error&) {  // The next height may fit.
    }
  }
  return false;
}

}  // namespace

void MarkEitherRounding(GraphRecord& file) {
  const auto states_it = [](const NodeRecord& node) {
    return node.attrs.count("pooling_convention") != 0;
  };
  if (file.version || std::any_of(file.nodes.begin(), file.nodes.end(), states_it)) return;
  for (NodeRecord& node : file.nodes) {
    if (node.op != "Pooling" || OldConvention(node.attrs) == std::string_view("valid")) continue;
    node.attrs[kEitherRounding] = "True";
  }
}

bool HasEitherRounding(const Graph& graph) {
  return std::any_of(graph.steps.begin(), graph.steps.end(),
                     [](const Graph::Step& step) { return IsMarked(*step.operation); });
}

void SettleRounding(Graph& graph, bool up) {
  for (Graph::Step& step : graph.steps) step.operation = Settled(step.operation, up);
}

Symbol RoundedUp(const Symbol& symbol) {
  std::unordered_map<const Node*, std::shared_ptr<const Node>> copies;
  const auto translate = [&](std::vector<Entry> entries) {
    for (Entry& entry : entries) entry.node = copies.at(entry.node.get());
    return entries;
  };
  for (const auto& node : symbol.Nodes()) {
    copies[node.get()] = std::make_shared<Node>(node->name, Settled(node->operation, /*up=*/true),
                                                translate(node->inputs), node->notes);
  }
  return Symbol(translate(symbol.outputs()));
}

bool MustRoundUp(const Symbol& symbol) {
  // Whether branches agree repeats with their total stride, so a short run of heights shows it.
  // Nearly every graph fits the usual height, and costs one inference.
  constexpr int64_t kUsual = 224;
  constexpr int64_t kPeriod = 64;
  const Graph graph(symbol);
  if (graph.variables.empty() || !HasEitherRounding(graph)) return false;
  Graph down = SpatialPart(graph, /*rounds_up=*/false);
  if (FitsSomeHeight(down, kUsual, kUsual + kPeriod)) return false;
  Graph up = SpatialPart(graph, /*rounds_up=*/true);
  return FitsSomeHeight(up, kUsual, kUsual + kPeriod) && !FitsSomeHeight(down, 1, 2 * kUsual);
}

void WarnOfOldRounding(const std::string& subject) {
  Warn(subject +
       " fits its shapes only under the old pooling rounding, which MXNet used before July 2016,"
       " so its poolings round their output sizes up");
}

}  // namespace plait
