#include "ndarray/custom.h"

#include <atomic>
#include <utility>

#include "ndarray/array_kernel.h"
#include "ndarray/autograd/mode.h"
#include "operator/registry.h"

namespace plait {
namespace {

using Arrays = CustomOperator::Arrays;
using Body = std::function<void(Arrays inputs, Arrays outputs, Span<const Req>, bool is_train)>;

std::atomic<CustomFactory> custom_factory{nullptr};
std::atomic<CustomLookup> custom_lookup{nullptr};

class BodyKernel final : public ArrayKernel {
 public:
  explicit BodyKernel(Body body) : body_(std::move(body)) {}

  void Run(Arrays inputs, Arrays outputs, Span<const Req> requests, bool is_train) const override {
    const autograd::ModeScope mode({/*is_recording=*/false, is_train});
    body_(inputs, outputs, requests, is_train);
  }

 private:
  const Body body_;
};

void AddPorts(std::vector<Port>& ports, const std::vector<std::string>& names,
              Port::Use use = Port::kValue) {
  for (const std::string& name : names) ports.push_back({name, "", use});
}

std::shared_ptr<Op> MakeOp(const CustomOperator::Signature& signature, Body body) {
  auto op = std::make_shared<Op>();
  op->name = "Custom";
  op->fields = NoParams::__MANAGER__();
  op->make_params = [] { return std::shared_ptr<void>(); };
  op->draws_random = [](const void*, bool) { return true; };
  op->array_kernel = std::make_shared<BodyKernel>(std::move(body));
  AddPorts(op->inputs, signature.arguments);
  AddPorts(op->inputs, signature.states, Port::kState);
  return op;
}

// It takes the forward inputs, then the outputs, then their gradients. Reading all of them also
// keeps the two passes, which share state, from ever running at once.
std::shared_ptr<Op> MakeBackward(const std::shared_ptr<CustomOperator>& custom,
                                 const CustomOperator::Signature& signature) {
  const size_t num_inputs = signature.arguments.size() + signature.states.size();
  const size_t num_outputs = signature.outputs.size();
  auto op = MakeOp(signature, [=](Arrays in, Arrays out, Span<const Req> requests, bool) {
    const NDArray* outputs = in.data() + num_inputs;
    custom->Backward(requests, {in.data(), num_inputs}, {outputs, num_outputs},
                     {outputs + num_outputs, num_outputs}, out);
  });
  AddPorts(op->inputs, signature.outputs);
  AddPorts(op->inputs, signature.outputs);
  AddPorts(op->outputs, signature.arguments);
  const auto like_arguments = [](const void*, auto& facts) {
    for (int i = 0; i < facts.num_outputs(); ++i) facts.Tie(i, i);
  };
  op->infer_shape = like_arguments;
  op->infer_type = like_arguments;
  return op;
}

std::shared_ptr<const Op> Specialize(const Attrs& attrs) {
  PLAIT_CHECK(attrs.count("op_type") != 0, "the attribute 'op_type' is required");
  PLAIT_CHECK(custom_factory != nullptr, "custom operators need Python");
  const std::shared_ptr<CustomOperator> custom = custom_factory.load()(attrs);
  const CustomOperator::Signature signature = custom->Describe();
  PLAIT_CHECK(!signature.outputs.empty(), "'", attrs.at("op_type"), "' lists no outputs");

  auto op = MakeOp(signature, [custom](Arrays in, Arrays out, Span<const Req> requests,
                                       bool train) { custom->Forward(train, requests, in, out); });
  AddPorts(op->outputs, signature.outputs);
  op->specialize = Specialize;
  op->infer_shape = [custom](const void*, Shapes& shapes) { custom->Infer(shapes); };
  op->infer_type = [custom](const void*, Types& types) { custom->Infer(types); };
  op->gradient = [custom, signature](const void*, Backward& b) {
    const auto num_outputs = static_cast<int>(signature.outputs.size());
    Exprs inputs(b.num_inputs());
    for (int i = 0; i < b.num_inputs(); ++i) inputs[i] = b.x(i);
    for (int i = 0; i < num_outputs; ++i) inputs.push_back(b.y(i));
    for (int i = 0; i < num_outputs; ++i) inputs.push_back(b.dy(i));
    return b.Apply(*MakeBackward(custom, signature), inputs, {});
  };
  return op;
}

struct CustomParams : dmlc::Parameter<CustomParams> {
  std::string op_type;
  PLAIT_PARAMS(CustomParams) {
    DMLC_DECLARE_FIELD(op_type).describe("The name given to `operator.register`.");
  }
};

PLAIT_OP(Custom, CustomParams)
    .Doc("Applies an operator written in Python, which gets any further attributes as strings.")
    .Specialize(Specialize, "Its arguments, then its auxiliary states.");

}  // namespace

void SetCustomFactory(CustomFactory factory, CustomLookup lookup) {
  custom_factory = factory;
  custom_lookup = lookup;
}

bool HasCustomOperator(const std::string& op_type) {
  return custom_lookup != nullptr && custom_lookup.load()(op_type);
}

}  // namespace plait
