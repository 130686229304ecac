#include "symbolic/recorded.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "engine/var_hash.h"
#include "ndarray/autograd/tracked.h"

namespace plait {
namespace {

using autograd::Record;
using autograd::Slot;

class Translator {
 public:
  explicit Translator(const autograd::Edge& end) : ancestry_({end}) {
    nodes_.resize(ancestry_.nodes().size());
    for (size_t i = 0; i < nodes_.size(); ++i) nodes_[i] = Translate(ancestry_.nodes()[i]->record);
  }

  /// A leaf becomes a variable when it is first used.
  Entry Find(const autograd::Edge& edge) {
    Entry& first = nodes_[ancestry_.PlaceOf(edge)];
    if (!first.node) first = NewVariable();
    return {first.node, first.index + edge.index};
  }

 private:
  Entry NewVariable() { return Symbol::Variable(StrCat("var", num_variables_++)).outputs()[0]; }

  Entry Find(const Slot& input) {
    if (input.origin) return Find(input.origin);
    auto& alike = constants_[input.var];
    for (const auto& [other, entry] : alike) {
      if (other->address == input.address && other->shape() == input.shape()) return entry;
    }
    return alike.emplace_back(&input, NewVariable()).second;
  }

  Entry Apply(const Op& op, const Attrs& attrs, std::vector<Entry> inputs) {
    const std::string name = StrCat("node_", num_operations_++);
    return {
        std::make_shared<Node>(name, Operation::Make(op, attrs, name), std::move(inputs), Attrs())};
  }

  Entry Reshape(Entry x, const Shape& shape) {
    const Ints extents(shape.begin(), shape.end());
    return Apply(Op::Get("Reshape"), {{"shape", FormatAttr(extents)}}, {std::move(x)});
  }

  Entry Translate(const Record& record) {
    PLAIT_CHECK(record.kind != Record::kSpent, "a backward pass has freed part of the recording");
    PLAIT_CHECK(record.kind != Record::kFunction, "[", record.function->Name(),
                "] a Function cannot be part of a symbol; use operator.CustomOp");
    if (record.kind == Record::kLeaf) return {};
    std::vector<Entry> inputs;
    for (const Slot& input : record.inputs()) inputs.push_back(Find(input));
    if (record.kind == Record::kCall) {
      return Apply(record.operation->op(), record.operation->attrs(), std::move(inputs));
    }

    const bool is_window = record.kind == Record::kWindow;
    const int64_t size = record.slots[1].shape().size();
    if (size == record.slots[0].shape().size()) return Reshape(inputs[0], record.output().shape());
    for (Entry& input : inputs) input = Reshape(input, {-1});
    const Attrs range = {{"begin", FormatAttr(Ints{record.offset})},
                         {"end", FormatAttr(Ints{record.offset + size})}};
    const Entry flat = Apply(Op::Get(is_window ? "slice" : "_slice_assign"), range, inputs);
    return Reshape(flat, record.output().shape());
  }

  const autograd::Ancestry ancestry_;
  /// The first output of each node of the ancestry.
  std::vector<Entry> nodes_;
  std::unordered_map<Var, std::vector<std::pair<const Slot*, Entry>>, VarHash> constants_;
  int64_t num_variables_ = 0;
  int64_t num_operations_ = 0;
};

}  // namespace

Symbol RecordedSymbol(const autograd::Edge& end) {
  PLAIT_CHECK(end,
              "the array has no recording: compute it under autograd.record() from an array "
              "with an attached gradient, and ask before backward");
  return Symbol({Translator(end).Find(end)});
}

}  // namespace plait
