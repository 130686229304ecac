#include "operator/operation.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/per_thread.h"
#include "operator/params.h"

namespace plait {
namespace {

// Far above any real use, and low enough that a damaged file cannot exhaust memory through it.
constexpr int kLongestList = 1 << 20;

std::string Opening(const Op& op, std::string_view node, Span<const Shape> inputs) {
  std::string text = "[" + op.name + "]";
  if (!node.empty()) text += StrCat(" node '", node, "'");
  if (!inputs.empty()) {
    const size_t last = inputs.size() - 1;
    text += node.empty() ? " " : ", ";
    text += last == 0 ? "input " : StrCat("inputs ", StrJoin(Span(inputs.data(), last)), " and ");
    text += StrCat(inputs[last]);
  }
  return text + (node.empty() && inputs.empty() ? " " : ": ");
}

std::vector<const Port*> Expand(const std::vector<Port>& ports, const void* params) {
  std::vector<const Port*> expanded;
  for (const Port& port : ports) {
    const int count = port.count ? port.count(params) : 1;
    PLAIT_CHECK(count <= kLongestList, "a list of ", count, " arrays is too long");
    if (port.members.empty()) expanded.insert(expanded.end(), count, &port);
    for (int group = 0; group < count; ++group) {
      for (const Port& member : port.members) expanded.push_back(&member);
    }
  }
  return expanded;
}

const Port& SoleOutput() {
  static const auto* port = new Port{"output", "The result."};
  return *port;
}

int PlaceInList(const std::vector<const Port*>& ports, int index) {
  return index -
         static_cast<int>(std::find(ports.begin(), ports.end(), ports[index]) - ports.begin());
}

/// dmlc-core lists an operator's attributes only with their descriptions, which take long to make.
const std::vector<std::string>& AttrNames(const Op& op) {
  struct Known : std::unordered_map<const void*, std::vector<std::string>> {};
  const auto [entry, is_new] = PerThread<Known>().try_emplace(op.fields);
  if (is_new) {
    for (const AttrInfo& attr : op.DescribeAttrs()) entry->second.push_back(attr.name);
  }
  return entry->second;
}

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

}  // namespace

OperationPtr Operation::Make(const Op& op, Attrs attrs, std::string_view node) {
  try {
    const auto own = op.specialize != nullptr ? op.specialize(attrs) : nullptr;
    return OperationPtr(new Operation(own ? *own : op, std::move(attrs), node));
  } catch (const Error& error) {
    Fail(Opening(op, node, {}), error.what());
  }
}

OperationPtr Operation::Make(const Op& op, Attrs attrs, size_t num_inputs, std::string_view node) {
  if (!op.list_length_attr.empty()) {
    const auto is_fixed = [](const Port& port) { return !port.count; };
    const size_t fixed = std::count_if(op.inputs.begin(), op.inputs.end(), is_fixed);
    attrs.emplace(op.list_length_attr, std::to_string(num_inputs - fixed));
  }
  return Make(op, std::move(attrs), node);
}

Operation::Operation(const Op& op, Attrs attrs, std::string_view node)
    : op_(op), attrs_(std::move(attrs)), node_(node), params_(op.make_params()) {
  if (op.specialize == nullptr) ParseParams();
  const void* params = params_.get();
  if (op.check) op.check(params);
  inputs_ = Expand(op.inputs, params);
  outputs_ = op.outputs.empty() ? std::vector{&SoleOutput()} : Expand(op.outputs, params);
  num_visible_outputs_ = op.num_visible_outputs ? op.num_visible_outputs(params) : num_outputs();
}

// Field by field, because not all of dmlc-core's messages say which attribute is at fault.
void Operation::ParseParams() {
  const std::vector<std::string>& names = AttrNames(op_);
  for (const auto& [key, value] : attrs_) {
    if (IsHiddenKey(key)) continue;
    const dmlc::parameter::FieldAccessEntry* field = op_.fields->Find(key);
    PLAIT_CHECK(field != nullptr, "there is no attribute '", key, "' (given as ", value,
                "); the operator takes ", names.empty() ? "none" : StrJoin(names));
    try {
      field->Set(params_.get(), value);
      field->Check(params_.get());
    } catch (const std::runtime_error& error) {
      Fail("bad attribute ", key, "=", value, ": ", FirstLine(error.what()));
    }
  }
  for (const std::string& name : names) {
    try {
      if (attrs_.count(name) == 0) op_.fields->Find(name)->SetDefault(params_.get());
    } catch (const std::runtime_error&) {
      Fail("the attribute '", name, "' is required");
    }
  }
}

std::string Operation::InputName(int index) const {
  const Port& port = input(index);
  for (const Port& list : op_.inputs) {
    const auto is_it = [&](const Port& member) { return &member == &port; };
    if (std::none_of(list.members.begin(), list.members.end(), is_it)) continue;
    return StrCat(port.name, "_", PlaceInList(inputs_, index) / list.members.size());
  }
  return port.is_list ? StrCat("arg", PlaceInList(inputs_, index)) : port.name;
}

std::string Operation::OutputName(int index) const {
  const Port& port = *outputs_[index];
  const bool numbered = port.is_list && num_outputs() > 1;
  return numbered ? StrCat(port.name, PlaceInList(outputs_, index)) : port.name;
}

std::vector<std::string> Operation::InputNames() const {
  std::vector<std::string> names(inputs_.size());
  for (int i = 0; i < num_inputs(); ++i) names[i] = InputName(i);
  return names;
}

void Operation::CheckInputCount(size_t count) const {
  PLAIT_CHECK(count == inputs_.size(), "takes ", inputs_.size(),
              inputs_.size() == 1 ? " input (" : " inputs (", StrJoin(InputNames()), "), got ",
              count);
}

bool Operation::AllowsInPlace(int input, int output) const {
  // Each output of an update goes with the weight that opens its group of inputs.
  if (op_.is_update) return input == output * static_cast<int>(op_.inputs[0].members.size());
  const auto& pairs = op_.in_place;
  return std::find(pairs.begin(), pairs.end(), std::pair(input, output)) != pairs.end();
}

void Operation::Infer(Span<Shape> in, Span<Shape> out) const {
  Shapes shapes(*this, in, out);
  op_.infer_shape ? op_.infer_shape(params_.get(), shapes) : shapes.TieAll();
}

void Operation::Infer(Span<DType> in, Span<DType> out) const {
  Types types(*this, in, out);
  op_.infer_type ? op_.infer_type(params_.get(), types) : types.TieAll();
  const DType lead = in.empty() ? out[0] : in[0];
  PLAIT_CHECK(lead == DType::kUnknown || Contains(op_.dtypes, lead), "the dtype must be ",
              op_.dtypes, ", got ", lead);
}

Exprs Operation::Gradient(Backward& backward) const {
  PLAIT_CHECK(op_.gradient, "the operator has no gradient");
  Exprs gradients = op_.gradient(params_.get(), backward);
  gradients.resize(inputs_.size());
  return gradients;
}

OperationPtr Operation::WithChannelsLast(int rank) const {
  auto changed = op_.channels_last ? op_.channels_last(params_.get(), rank) : std::nullopt;
  if (!changed) return nullptr;
  changed->insert(attrs_.begin(), attrs_.end());
  return Make(op_, std::move(*changed), node_);
}

std::string Operation::Blame(Span<const Shape> inputs) const { return Opening(op_, node_, inputs); }

}  // namespace plait
