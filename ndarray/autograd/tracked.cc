#include "ndarray/autograd/tracked.h"

#include <algorithm>
#include <utility>

#include "operator/lasting.h"

namespace plait::autograd {
namespace {

bool IsRecording() { return Mode::Current().is_recording; }

Edge UnlessIdle(const Edge& edge) {
  if (!edge) return {};
  const Record& record = edge.node->record;
  const bool is_null_leaf = record.kind == Record::kLeaf && record.request == Req::kNull;
  return record.kind == Record::kSpent || is_null_leaf ? Edge() : edge;
}

bool IsLeaf(const Edge& edge) {
  return UnlessIdle(edge) && edge.node->record.kind == Record::kLeaf;
}

bool SharesVar(const NDArray& array, Span<const NDArray> others) {
  return std::any_of(others.begin(), others.end(),
                     [&](const NDArray& other) { return other.var() == array.var(); });
}

NDArray Duplicate(const NDArray& array) { return CopyTo(array, array.dtype(), array.device()); }

template <typename Pointers>
NDArrays ArraysOf(Pointers all) {
  NDArrays arrays;
  for (const Tracked* tracked : all) arrays.push_back(tracked->array());
  return arrays;
}

int64_t OffsetIn(const NDArray& whole, const NDArray& part) {
  return (part.tensor().bytes() - whole.tensor().bytes()) / SizeOf(whole.dtype());
}

Edge Window(const NDArray& whole, Edge origin, const NDArray& part) {
  if (!origin || whole.shape() == part.shape()) return origin;
  auto node = std::make_shared<Node>(Record::kWindow);
  node->record.offset = OffsetIn(whole, part);
  node->AddInput(whole, std::move(origin));
  node->AddOutput(part);
  return {std::move(node)};
}

Edge Patch(const NDArray& whole, Edge whole_origin, const NDArray& part, Edge part_origin) {
  if (part.nbytes() == whole.nbytes()) return Window(part, std::move(part_origin), whole);
  if (!whole_origin && !part_origin) return {};
  auto node = std::make_shared<Node>(Record::kPatch);
  node->record.offset = OffsetIn(whole, part);
  node->AddInput(whole, std::move(whole_origin));
  node->AddInput(part, std::move(part_origin));
  node->AddOutput(whole);
  return {std::move(node)};
}

/// A node with these inputs, or null if there is nothing to record.
std::shared_ptr<Node> StartNode(Record::Kind kind, Inputs inputs, size_t num_outputs) {
  const auto is_recorded = [](const Tracked* input) { return static_cast<bool>(input->origin()); };
  // Asking every input brings all their origins up to date, before the node takes its order.
  if (!IsRecording() || std::count_if(inputs.begin(), inputs.end(), is_recorded) == 0) return {};
  auto node = std::make_shared<Node>(kind);
  node->record.slots.reserve(inputs.size() + num_outputs);
  for (const Tracked* input : inputs) node->AddInput(input->array(), input->origin());
  return node;
}

/// The same for a call that is about to be pushed, with the inputs that its gradient reads.
std::shared_ptr<Node> StartCall(const OperationPtr& operation, Inputs inputs,
                                Span<const NDArray> overwritten = {}) {
  auto node = StartNode(Record::kCall, inputs, operation->num_outputs());
  if (!node) return node;
  Record& record = node->record;
  record.operation = operation;
  record.is_train = Mode::Current().is_training;
  if (!std::exchange(node->varies, false)) return node;

  Flags wanted;
  for (const Slot& input : record.inputs()) wanted.push_back(input.receives);
  record.recipe = Recipe::For(operation, wanted, Flags(operation->num_outputs(), true));
  const Recipe& recipe = *record.recipe;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Slot& slot = record.slots[i];
    if (recipe.fault.empty()) slot.receives = recipe.gradients[i] != Recipe::kNone;
    node->varies |= slot.receives;
    if (!recipe.values[i].is_read) continue;
    const NDArray& array = inputs[i]->array();
    slot.kept = SavedArray(SharesVar(array, overwritten) ? Duplicate(array) : array);
  }
  return node;
}

bool ReadsOutput(const Record& record, size_t index) {
  return record.recipe && record.recipe->values[record.num_inputs + index].is_read;
}

/// Completes the node of a call that has been pushed.
void EndCall(Node& node, Span<const NDArray> outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    node.AddOutput(outputs[i]);
    if (ReadsOutput(node.record, i)) node.record.slots.back().kept = SavedArray(outputs[i]);
  }
}

/// The same two for a call whose gradient reads no array.
std::shared_ptr<Node> RecordPlainCall(const OperationPtr& operation, const Tracked& input,
                                      const NDArray& output) {
  auto node = StartCall(operation, {&input});
  if (node) EndCall(*node, {output});
  return node;
}

std::shared_ptr<Node> RecordCopy(const Tracked& from, const NDArray& to) {
  static const OperationPtr& copy = LastingOperation("_copy");
  if (!IsRecording() || !from.origin()) return nullptr;
  if (from.array().dtype() == to.dtype()) return RecordPlainCall(copy, from, to);
  const Attrs attrs = {{"dtype", FormatAttr(to.dtype())}};
  return RecordPlainCall(Operation::Make(Op::Get("Cast"), attrs), from, to);
}

Results OutputsOf(const std::shared_ptr<Node>& node, Span<const NDArray> arrays) {
  Results results;
  for (const NDArray& array : arrays) {
    results.emplace_back(array, Edge{node, static_cast<int>(results.size())});
  }
  return results;
}

}  // namespace

Edge Tracked::origin() const {
  if (family_ && writes_seen_ != family_->writes) {
    writes_seen_ = family_->writes;
    origin_ = Window(family_->whole, UnlessIdle(family_->origin), array_);
  }
  return UnlessIdle(origin_);
}

void Tracked::SetOrigin(Edge origin) {
  if (family_) {
    family_->origin = Patch(family_->whole, UnlessIdle(family_->origin), array_, origin);
    writes_seen_ = ++family_->writes;
  }
  origin_ = std::move(origin);
}

void Tracked::Mark(const NDArray& gradient, Req request, std::shared_ptr<RowReceiver> receiver) {
  const auto describe = [](const NDArray& x) {
    return StrCat(x.shape(), " of ", x.dtype(), " on ", x.device());
  };
  PLAIT_CHECK(gradient.shape() == array_.shape() && gradient.dtype() == array_.dtype() &&
                  ShareMemory(gradient.device(), array_.device()),
              "a gradient must be like its variable, ", describe(array_), ", got ",
              describe(gradient));
  auto node = std::make_shared<Node>(Record::kLeaf);
  node->varies = true;
  node->record.gradient = gradient;
  node->record.request = request;
  node->record.receiver = std::move(receiver);
  node->AddOutput(array_);
  *this = Tracked(array_, {std::move(node)});
}

NDArray Tracked::gradient() const { return origin_ ? origin_.node->record.gradient : NDArray(); }

const RowReceiver* Tracked::receiver() const {
  return origin_ ? origin_.node->record.receiver.get() : nullptr;
}

Tracked Tracked::View(NDArray view, const OperationPtr& operation) {
  Tracked result(std::move(view));
  if (!IsRecording()) return result;
  result.origin_ = operation ? Edge{RecordPlainCall(operation, *this, result.array_)}
                             : Window(array_, origin(), result.array_);
  if (!family_) family_ = std::make_shared<Family>(Family{array_, origin()});
  result.family_ = family_;
  result.writes_seen_ = family_->writes;
  return result;
}

bool Tracked::HasSameHistory(const Tracked& alias) const {
  return this == &alias || (family_ && family_ == alias.family_) || (!origin() && !alias.origin());
}

void Tracked::Overwrite(Span<Tracked* const> arrays, FunctionRef<std::shared_ptr<Node>()> write) {
  const bool is_recording = IsRecording();
  for (const Tracked* x : arrays) {
    PLAIT_CHECK(
        !is_recording || !(IsLeaf(x->origin_) || (x->family_ && IsLeaf(x->family_->origin))),
        "an array with an attached gradient cannot be overwritten while recording; do it "
        "under autograd.pause(), or write to a copy");
  }
  const std::shared_ptr<Node> node = write();
  for (size_t i = 0; i < arrays.size(); ++i) {
    NoteWrite(arrays[i]->array_);
    if (is_recording) arrays[i]->SetOrigin({node, static_cast<int>(i)});
  }
}

Results Invoke(const OperationPtr& operation, Inputs inputs, Span<Tracked* const> given,
               Device device, Outputs which) {
  const NDArrays targets = ArraysOf(given);
  NDArrays outputs;
  const auto call = [&]() -> std::shared_ptr<Node> {
    const bool is_train = Mode::Current().is_training;
    const bool has_all_inputs = static_cast<int>(inputs.size()) == operation->num_inputs();
    auto node = has_all_inputs ? StartCall(operation, inputs, targets) : nullptr;
    outputs = plait::Invoke(operation, ArraysOf(inputs), targets, device, is_train,
                            node ? Outputs::kAll : which);
    if (node) EndCall(*node, outputs);
    return node;
  };
  if (!given.empty()) return Tracked::Overwrite(given, call), Results();
  const std::shared_ptr<Node> node = call();
  if (which == Outputs::kVisible) outputs.resize(operation->num_visible_outputs());
  return OutputsOf(node, outputs);
}

void Fill(Tracked& array, Scalar value) {
  Tracked::Overwrite({&array}, [&] { return Fill(array.array(), value), std::shared_ptr<Node>(); });
}

void Copy(const Tracked& from, Tracked& to) {
  const NDArray& source = from.array();
  const NDArray& target = to.array();
  // Python ends `a[1:3] *= b` with such a copy, which must not count as overwriting the product.
  if (source.var() == target.var() && source.shape() == target.shape() &&
      source.dtype() == target.dtype() && source.tensor().address == target.tensor().address) {
    if (!IsRecording() || from.HasSameHistory(to)) return;
  }
  Tracked::Overwrite({&to}, [&] { return Copy(source, target), RecordCopy(from, target); });
}

Tracked CopyTo(const Tracked& from, DType dtype, Device device) {
  const NDArray to = CopyTo(from.array(), dtype, device);
  return Tracked(to, {RecordCopy(from, to)});
}

Results RecordFunction(std::shared_ptr<Function> function, Inputs inputs,
                       Span<const NDArray> outputs, Span<const NDArray> saved) {
  const auto node = StartNode(Record::kFunction, inputs, outputs.size() + saved.size());
  if (!node) return OutputsOf(nullptr, outputs);
  node->record.function = std::move(function);
  // The tape would not know that a write to such an output changes an input too.
  const NDArrays arguments = ArraysOf(inputs);
  NDArrays own;
  for (const NDArray& y : outputs) own.push_back(SharesVar(y, arguments) ? Duplicate(y) : y);
  for (const NDArray& y : own) node->AddOutput(y);
  for (const NDArray& array : saved)
    node->record.slots.emplace_back(array).kept = SavedArray(array);
  return OutputsOf(node, own);
}

}  // namespace plait::autograd
