// Turns a call of an operator into an engine task.

#include "ndarray/invoke.h"
#include "ndarray/memory.h"
#include "ndarray/random.h"

namespace plait {
namespace {

// A kernel over no more than this takes about as long as handing it to a worker.
constexpr int64_t kCheapBytes = 4096;

class TaskMemory final : public KernelMemory {
 public:
  explicit TaskMemory(Span<const NDArray> outputs) : outputs_(outputs) {}

  void* Scratch(int64_t bytes) override {
    scratch_.push_back(AllocateHost(bytes));
    return scratch_.back().data();
  }
  void* AllocateOutput(int index, const Shape& shape) override {
    return outputs_[index].Materialize(shape);
  }

 private:
  Span<const NDArray> outputs_;
  SmallVector<Buffer, 4> scratch_;
};

struct KernelTask {
  void operator()() const {
    const size_t num_inputs = operation->num_inputs();
    SmallVector<Tensor, 6> tensors;
    for (const NDArray& array : arrays) tensors.push_back(array.tensor());
    for (size_t i = 0; i < num_inputs; ++i) {
      if (operation->input(static_cast<int>(i)).use == Port::kShapeOnly)
        tensors[i].address = nullptr;
    }
    const Span<const Tensor> in(tensors.data(), num_inputs);
    const Span<const Tensor> out(tensors.data() + num_inputs, requests.size());
    TaskMemory memory({arrays.data() + num_inputs, requests.size()});
    try {
      operation->Run({in, out, requests, is_train, random, &memory});
    } catch (const Error& error) {
      SmallVector<Shape, 5> shapes;
      for (const Tensor& x : in) shapes.push_back(x.shape);
      Fail(operation->Blame(shapes), error.what());
    }
  }

  OperationPtr operation;
  NDArrays arrays;  // The inputs, then the outputs.
  SmallVector<Req, 8> requests;
  RandomKey random;
  bool is_train;
};

static_assert(sizeof(KernelTask) <= TaskFn::kInlineBytes, "a launch must not allocate");

}  // namespace

void Launch(const OperationPtr& operation, Span<const NDArray> inputs, Span<const NDArray> outputs,
            Span<const Req> requests, LaunchOptions options) {
  const Op& op = operation->op();
  SmallVector<Var, 6> reads;
  SmallVector<Var, 3> writes;
  SmallVector<Var, 3> states;
  int64_t bytes = 0;
  for (int i = 0; i < operation->num_inputs(); ++i) {
    if (operation->input(i).use == Port::kShapeOnly) continue;
    operation->Mutates(i, options.is_train) ? states.push_back(inputs[i].var())
                                            : reads.push_back(inputs[i].var());
    bytes += inputs[i].nbytes();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (requests[i] == Req::kNull) continue;
    const Var var = outputs[i].var();
    op.is_update&& var == inputs[0].var() ? states.push_back(var) : writes.push_back(var);
    if (requests[i] == Req::kAdd || !outputs[i].is_whole()) reads.push_back(var);
    if (!op.has_dynamic_shape) bytes += outputs[i].nbytes();
  }

  KernelTask task{operation,
                  {inputs.begin(), inputs.end()},
                  {requests.begin(), requests.end()},
                  {},
                  options.is_train};
  task.arrays.append(outputs.begin(), outputs.end());
  if (operation->DrawsRandom(options.is_train)) task.random = ReserveRandomKey();

  TaskOptions how;
  how.states = states;
  how.bytes = options.arrays_are_held ? 0 : bytes;
  how.cheap = bytes <= kCheapBytes;
  how.name = op.name.c_str();
  how.label = operation->node().c_str();
  Engine::Default().Push(std::move(task), reads, writes, how);
}

}  // namespace plait
