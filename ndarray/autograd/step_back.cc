#include "ndarray/autograd/step_back.h"

#include <utility>

namespace plait::autograd {
namespace {

/// Runs a call's recipe.
class Cook {
 public:
  Cook(const std::shared_ptr<Node>& node, Record& record, Span<Sum> outputs,
       Span<Sum* const> inputs)
      : recipe_(*record.recipe),
        inputs_(inputs),
        is_train_(record.is_train),
        values_(recipe_.values.size()),
        is_delivered_(inputs.size(), false) {
    const size_t num_slots = record.slots.size();
    for (size_t i = 0; i < num_slots; ++i) {
      if (recipe_.values[i].uses == 0) continue;
      const Slot& slot = record.slots[i];
      const int output = static_cast<int>(i) - static_cast<int>(inputs.size());
      values_[i] = Tracked(
          slot.kept ? slot.kept.array()
                    : NDArray::Placeholder(slot.known_shape, slot.dtype, record.output().device),
          !is_recorded_ ? Edge()
          : output < 0  ? slot.origin
                        : Edge{node, output});
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (recipe_.values[num_slots + i].uses > 0) {
        // An operator written in Python may change the gradient that it is given.
        const bool may_change = record.operation->op().array_kernel != nullptr;
        values_[num_slots + i] = may_change ? outputs[i].Own() : outputs[i].Total();
      }
      outputs[i].Clear();
    }
    for (Slot& slot : record.slots) slot.kept = {};
  }

  void Run() {
    for (size_t i = 0; i < recipe_.steps.size(); ++i) {
      const Recipe::Step& step = recipe_.steps[i];
      is_recorded_ ? RunRecorded(step) : RunDirectly(step);
      for (const int id : step.inputs) {
        if (recipe_.values[id].last_step == static_cast<int>(i)) values_[id] = {};
      }
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const int id = recipe_.gradients[i];
      if (id != Recipe::kNone && !is_delivered_[i]) inputs_[i]->Add(values_[id]);
    }
  }

 private:
  void RunRecorded(const Recipe::Step& step) {
    const ModeScope mode({/*is_recording=*/true, is_train_});
    SmallVector<const Tracked*, 6> in;
    for (const int id : step.inputs) in.push_back(&values_[id]);
    Results out = Invoke(step.operation, in, {}, {}, Outputs::kAll);
    std::move(out.begin(), out.end(), values_.begin() + step.first_output);
  }

  void RunDirectly(const Recipe::Step& step) {
    const Operation& operation = *step.operation;
    NDArrays in;
    for (const int id : step.inputs) in.push_back(values_[id].array());
    if (const int to = recipe_.values[step.first_output].destination;
        to != Recipe::kNone && inputs_[to]->HoldsBack(operation) &&
        recipe_.gradients[to] == step.first_output) {
      is_delivered_[to] = true;
      return inputs_[to]->HoldBack({step.operation, std::move(in)});
    }
    NDArrays out(operation.num_outputs());
    SmallVector<Req, 8> requests(out.size(), Req::kWrite);
    bool passes_through = false;
    const auto place = [&](size_t i, const Shape& shape, DType dtype, Device device) {
      const Recipe::Value& value = recipe_.values[step.first_output + i];
      passes_through = step.may_pass_through && shape.size() == in[0].shape().size();
      if (passes_through) return shape == in[0].shape() ? in[0] : in[0].Reshaped(shape);
      if (value.uses == 0) {
        requests[i] = Req::kNull;
        return NDArray::Placeholder(shape, dtype, device);
      }
      // Many operators written in Python pay no heed to a request to add.
      if (value.destination != Recipe::kNone && !operation.op().array_kernel) {
        if (const auto room = inputs_[value.destination]->Offer(shape, dtype, device, out)) {
          is_delivered_[value.destination] = true;
          requests[i] = room->request;
          return room->array;
        }
      }
      return NDArray::Empty(shape, dtype, device);
    };
    PrepareOutputs(operation, in, out, {}, place);
    if (!passes_through) Launch(step.operation, in, out, requests, {is_train_});
    for (size_t i = 0; i < out.size(); ++i) values_[step.first_output + i] = Tracked(out[i]);
  }

  const Recipe& recipe_;
  const Span<Sum* const> inputs_;
  const bool is_train_;
  const bool is_recorded_ = Mode::Current().is_recording;
  SmallVector<Tracked, 12> values_;
  Flags is_delivered_;
};

/// The elements of `whole` from `offset` on, in a given shape.
Tracked PartOf(Tracked& whole, int64_t offset, const Shape& shape) {
  const NDArray flat = whole.array().Reshaped({whole.array().shape().size()});
  return whole.View(flat.Rows(offset, offset + shape.size()).Reshaped(shape));
}

// A loop over the rows of an array costs one pass over its gradient, not one for each row.
void StepBackWindow(const Record& record, Sum& output, Sum& input) {
  const Shape& shape = record.output().shape();
  if (shape.size() == record.slots[0].shape().size()) {
    return input.Add(output.Total(), /*is_shared=*/!output.is_owned());
  }
  Tracked part = PartOf(input.Own(), record.offset, shape);
  AddTo(part, output.Total());
}

void StepBackPatch(const Record& record, Sum& output, Sum* whole, Sum* patch) {
  const Slot& slot = record.slots[1];
  Tracked& gradient = output.Own();
  Tracked part = PartOf(gradient, record.offset, slot.shape());
  if (patch != nullptr) patch->Add(CopyTo(part, slot.dtype, slot.device), /*is_shared=*/false);
  if (whole == nullptr) return;
  Fill(part, 0);
  whole->Add(gradient, /*is_shared=*/false);
}

/// Stands for a function's backward pass, on a tape that is made from it.
class Opaque final : public Function {
 public:
  explicit Opaque(std::string name) : name_(std::move(name)) {}

  std::string Name() const override { return name_; }
  std::vector<NDArray> Backward(const std::vector<NDArray>& /*output_gradients*/) override {
    Fail("[", name_, "] a Function has no second derivative");
  }

 private:
  const std::string name_;
};

void StepBackFunction(const Record& record, Span<Sum> outputs, Span<Sum* const> inputs) {
  const auto blame = [&] { return StrCat("[", record.function->Name(), "] backward "); };
  // The function may change what it is given.
  std::vector<NDArray> gradients;
  for (Sum& output : outputs) gradients.push_back(output.Own().array());
  {
    const ModeScope paused({/*is_recording=*/false, Mode::Current().is_training});
    gradients = record.function->Backward(gradients);
  }
  PLAIT_CHECK(gradients.size() == inputs.size(), blame(), "must return ", inputs.size(),
              " gradient(s), one for each input, got ", gradients.size());

  // A recorded term depends on the function's inputs and on the gradients that it was given.
  std::vector<Tracked> causes;
  if (Mode::Current().is_recording) {
    for (const Slot& x : record.inputs()) {
      causes.emplace_back(NDArray::Placeholder(x.shape(), x.dtype, x.device), x.origin);
    }
    for (Sum& output : outputs) causes.push_back(output.Total());
  }
  SmallVector<const Tracked*, 6> pointers;
  for (const Tracked& cause : causes) pointers.push_back(&cause);
  const auto opaque = causes.empty() ? nullptr : std::make_shared<Opaque>(record.function->Name());

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || !gradients[i]) continue;
    const Shape& shape = record.slots[i].shape();
    PLAIT_CHECK(gradients[i].shape() == shape, blame(), "must return shape ", shape, " for input ",
                i, ", got ", gradients[i].shape());
    // It may also keep what it returns, and change that when it is next called.
    const NDArray own = CopyTo(gradients[i], record.slots[i].dtype, record.slots[i].device);
    inputs[i]->Add(RecordFunction(opaque, pointers, {own}, {})[0], /*is_shared=*/false);
  }
}

}  // namespace

void StepBack(const std::shared_ptr<Node>& node, Record& record, Span<Sum> outputs,
              Span<Sum* const> inputs) {
  switch (record.kind) {
    case Record::kCall:
      return Cook(node, record, outputs, inputs).Run();
    case Record::kWindow:
      return StepBackWindow(record, outputs[0], *inputs[0]);
    case Record::kPatch:
      return StepBackPatch(record, outputs[0], inputs[0], inputs[1]);
    case Record::kFunction:
      return StepBackFunction(record, outputs, inputs);
    case Record::kSpent:
    case Record::kLeaf:
      return;
  }
}

}  // namespace plait::autograd
