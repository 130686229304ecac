#include "symbolic/streaming.h"

#include <map>
#include <unordered_map>
#include <utility>

namespace plait {
namespace {

bool IsSet(const Attrs& attrs, const std::string& key) {
  const auto found = attrs.find(key);
  bool value = false;
  return found != attrs.end() && ParseAttr(found->second, value) && value;
}

class StreamingRewriter {
 public:
  StreamingGraph Rewrite(const Symbol& symbol) {
    for (const auto& node : symbol.Nodes()) {
      copies_[node.get()] = node->is_variable() ? node : CopyOf(*node);
    }
    std::vector<Entry> outputs = Translated(symbol.outputs());
    outputs.insert(outputs.end(), last_values_.begin(), last_values_.end());
    return {Symbol(std::move(outputs)), std::move(stateful_)};
  }

 private:
  using NodePtr = std::shared_ptr<const Node>;
  using Inputs = std::map<std::string, Symbol>;

  std::vector<Entry> Translated(std::vector<Entry> entries) const {
    for (Entry& entry : entries) entry.node = copies_.at(entry.node.get());
    return entries;
  }

  NodePtr CopyOf(const Node& node) {
    const std::string& op = node.operation->op().name;
    if (op == "RNN") return CarryingRnn(node);
    if (op == "sequence_context") return CarryingContext(node);
    return std::make_shared<Node>(node.name, node.operation, Translated(node.inputs), node.notes);
  }

  NodePtr CarryingRnn(const Node& node) {
    Attrs attrs = node.operation->attrs();
    for (const char* key : {"bidirectional", "reverse"}) {
      PLAIT_CHECK(!IsSet(attrs, key), node.operation->Blame(), "with ", key,
                  " it starts at a sequence's end, so it cannot stream");
    }
    attrs["state_outputs"] = attrs["use_state"] = "True";
    Inputs inputs = StartStateful(node);
    const auto carry = [&](const std::string& state) {
      const Symbol carried = Carry(node, state, std::nullopt);
      inputs.emplace(state, InPlaceOf(Take(inputs, state), carried, "elemwise_add"));
    };
    carry("state");
    if (attrs.at("mode") == "lstm") carry("state_cell");
    return FinishStateful(node, node.operation->op(), attrs, inputs);
  }

  NodePtr CarryingContext(const Node& node) {
    Inputs inputs = StartStateful(node);
    const std::optional<Symbol> padding = Take(inputs, "padding");
    inputs.emplace("history", InPlaceOf(padding, Carry(node, "history", padding), "broadcast_add"));
    const Op& op = Op::Get("_sequence_context_streamed");
    return FinishStateful(node, op, node.operation->attrs(), inputs);
  }

  Inputs StartStateful(const Node& node) {
    stateful_.push_back({node.name, {}});
    const std::vector<Entry> entries = Translated(node.inputs);
    Inputs inputs;
    for (int i = 0; i < node.operation->num_inputs(); ++i)
      inputs.emplace(node.operation->InputName(i), Symbol({entries[i]}));
    return inputs;
  }

  static std::optional<Symbol> Take(Inputs& inputs, const std::string& name) {
    const auto taken = inputs.extract(name);
    return taken ? std::optional(taken.mapped()) : std::nullopt;
  }

  Symbol Carry(const Node& node, const std::string& input, std::optional<Symbol> first) {
    const std::string name = StrCat(node.name, "_", input, "_carried", stateful_.size());
    stateful_.back().arrays.push_back({name, std::move(first)});
    return Symbol::Variable(name);
  }

  // What is replaced stays in the graph, so that its variables get gradients of zero.
  static Symbol InPlaceOf(const std::optional<Symbol>& replaced, const Symbol& carried,
                          const char* addition) {
    if (!replaced) return carried;
    const std::string name = carried.outputs()[0].Name();
    const Symbol zeros = Apply("zeros_like", name + "_zeros", {*replaced});
    return Apply(addition, name + "_sum", {carried, zeros});
  }

  /// The operator's outputs after its first are the last values of the carried arrays.
  NodePtr FinishStateful(const Node& node, const Op& op, const Attrs& attrs, const Inputs& inputs) {
    const std::vector<Entry> outputs =
        Symbol::Apply(op, node.name, attrs, node.notes, {}, inputs).outputs();
    for (size_t i = 1; i < outputs.size(); ++i) {
      const Symbol last = Apply("BlockGrad", outputs[i].Name() + "_kept", {Symbol({outputs[i]})});
      last_values_.push_back(last.outputs()[0]);
    }
    return outputs[0].node;
  }

  static Symbol Apply(const char* op, const std::string& name, const std::vector<Symbol>& inputs) {
    return Symbol::Apply(Op::Get(op), name, {}, {}, inputs);
  }

  std::unordered_map<const Node*, NodePtr> copies_;
  std::vector<StatefulNode> stateful_;
  std::vector<Entry> last_values_;
};

}  // namespace

bool TakesPackedData(const Symbol& symbol) {
  const auto is_offsets = [](const std::string& port) {
    return port.find("offsets") != std::string::npos;
  };
  for (const auto& node : symbol.Nodes()) {
    if (node->is_variable()) continue;
    const Operation& operation = *node->operation;
    for (int i = 0; i < operation.num_inputs(); ++i) {
      if (is_offsets(operation.InputName(i))) return true;
    }
    for (int i = 0; i < operation.num_visible_outputs(); ++i) {
      if (is_offsets(operation.OutputName(i))) return true;
    }
  }
  return false;
}

StreamingGraph MakeStreaming(const Symbol& symbol) { return StreamingRewriter().Rewrite(symbol); }

}  // namespace plait
