#include "symbolic/group/workspace.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "engine/stream_task.h"
#include "ndarray/array_kernel.h"
#include "ndarray/invoke.h"
#include "ndarray/kernel_memory.h"
#include "ndarray/random.h"
#include "operator/host_values.h"
#include "operator/lasting.h"
#include "operator/primitives.h"

namespace plait::group {

/// Hands work from a service thread to the engine, and waits for it.
class Relay {
 public:
  Relay(Span<const NDArray> inputs, Span<const NDArray> outputs)
      : inputs_(inputs), outputs_(outputs), host_memory_(outputs) {}

  Device device() const { return outputs_[0].device(); }

  /// The scratch lasts as long as the relay does.
  void Do(KernelCall call, FunctionRef<void(const KernelCall&)> work) {
    std::exception_ptr failure;
    const auto attempt = [&](KernelMemory& memory, Stream* stream) {
      call.memory = &memory;
      call.stream = stream;
      try {
        work(call);
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
    };
    const auto issue = [&](Timeline& timeline) {
      for (const NDArray& input : inputs_) input.UseOn(timeline);
      for (const NDArray& output : outputs_) output.UseOn(timeline);
      GpuKernelMemory memory(timeline, outputs_, gpu_scratch_);
      attempt(memory, &timeline.stream());
    };
    Engine& engine = Engine::Default();
    TaskOptions options;
    options.device = device();
    options.name = "step";
    if (device().is_host()) {
      engine.Push([&] { attempt(host_memory_, nullptr); }, {}, {done_.var()}, options);
    } else {
      PushToStream(engine, StreamWork::kKernel, issue, {}, {done_.var()}, options);
    }
    done_.WaitToRead();
    if (failure) std::rethrow_exception(failure);
  }

 private:
  const Span<const NDArray> inputs_;
  const Span<const NDArray> outputs_;
  const NDArray done_ = NDArray::Placeholder({}, DType::kBool, device());
  HostKernelMemory host_memory_;
  std::vector<Buffer> gpu_scratch_;
};

namespace {

class BlockingKernel final : public ArrayKernel {
 public:
  explicit BlockingKernel(Workspace::Body body) : body_(std::move(body)) {}

  void Run(Span<const NDArray> inputs, Span<const NDArray> outputs, Span<const Req> requests,
           bool is_train) const override {
    std::vector<Tensor> in;
    std::vector<Tensor> out;
    for (const NDArray& input : inputs) input.WaitToRead(), in.push_back(input.tensor());
    for (const NDArray& output : outputs) out.push_back(output.tensor());
    Relay relay(inputs, outputs);
    const KernelCall call{in, out, requests, is_train, ReserveRandomKey()};
    Workspace workspace(call, &relay);
    body_(workspace);
  }

 private:
  const Workspace::Body body_;
};

/// Four sizes to each doubling, so that arrays that grow from step to step strand little.
int64_t BlockSize(int64_t bytes) {
  int64_t unit = Gpu::kAlignment;
  while (unit < bytes / 8) unit *= 2;
  return RoundUp(std::max<int64_t>(bytes, 1), unit);
}

/// Whether the result is the first input's bytes.
bool PassesThrough(const Op& op, Span<const Held> in, const Shape& result) {
  return op.is_view || (op.name == "_sum_like" && in[0].shape == result);
}

}  // namespace

/// That of one inner kernel.
class Workspace::Memory final : public KernelMemory {
 public:
  Memory(Workspace& workspace, Span<Held> outputs) : workspace_(workspace), outputs_(outputs) {}

  void* Scratch(int64_t bytes) override {
    Held block = workspace_.New({bytes}, DType::kUint8);
    scratch_.push_back(std::move(block.hold));
    return block.address;
  }
  void* AllocateOutput(int index, const Shape& shape) override {
    outputs_[index] = workspace_.New(shape, outputs_[index].dtype);
    return outputs_[index].address;
  }
  void Fetch(void* to_host, const void* from, int64_t bytes) override {
    workspace_.on_device_->memory->Fetch(to_host, from, bytes);
  }

 private:
  Workspace& workspace_;
  const Span<Held> outputs_;
  SmallVector<std::shared_ptr<void>, 4> scratch_;
};

Held Held::Rows(int64_t first, int64_t last) const {
  Held rows = *this;
  rows.address = bytes() + first * shape.Product(1, shape.rank()) * SizeOf(dtype);
  rows.shape[0] = last - first;
  return rows;
}

void Workspace::Attach(Op& op, Body body, bool blocks) {
  if (blocks) {
    op.array_kernel = std::make_shared<BlockingKernel>(std::move(body));
    return;
  }
  op.cpu_kernel = op.gpu_kernel = [body = std::move(body)](const void*, const KernelCall& call) {
    Workspace workspace(call, nullptr);
    body(workspace);
  };
  op.cpu_traits = op.gpu_traits = kSkipsNull | kAccumulates | kTakesHalves;
  op.reads_on_host = true;
}

Workspace::Workspace(const KernelCall& call, Relay* relay)
    : call_(call), relay_(relay), on_device_(relay == nullptr ? &call : nullptr) {}

void Workspace::OnDevice(FunctionRef<void(const KernelCall&)> work) {
  if (on_device_ != nullptr) return work(*on_device_);
  const auto leave = [](Workspace* workspace) { workspace->on_device_ = nullptr; };
  const std::unique_ptr<Workspace, decltype(leave)> on_return(this, leave);
  relay_->Do(call_, [&](const KernelCall& call) { work(*(on_device_ = &call)); });
}

void Workspace::Do(FunctionRef<void(const KernelCall&)> work) {
  OnDevice([&](KernelCall call) {
    Memory memory(*this, {});
    call.memory = &memory;
    work(call);
  });
}

Held Workspace::New(const Shape& shape, DType dtype) {
  const int64_t size = BlockSize(CountBytes(shape, dtype));
  std::vector<void*>& free = free_blocks_[size];
  if (free.empty()) OnDevice([&](const KernelCall& k) { free.push_back(k.memory->Scratch(size)); });
  void* address = free.back();
  free.pop_back();
  return {{address, shape, dtype}, {address, [&free](void* block) { free.push_back(block); }}};
}

Held Workspace::Full(const Shape& shape, DType dtype, Scalar value) {
  Held array = New(shape, dtype);
  Do([&](const KernelCall& k) { op::Fill(k, array, value); });
  return array;
}

Held Workspace::Output(int index, const Shape& shape) {
  Tensor output = call_.out[index];
  if (!output.shape.has_rank()) {
    OnDevice([&](const KernelCall& k) { output.address = k.memory->AllocateOutput(index, shape); });
    output.shape = shape;
  }
  PLAIT_CHECK(output.shape == shape, "output ", index, " comes out with shape ", shape, ", but ",
              output.shape, " is expected of it");
  return output;
}

void Workspace::RunKernel(const Operation& operation, Span<const Held> in, Span<Held> out,
                          Span<const Req> requests, bool is_train, RandomKey random) {
  SmallVector<Tensor, 6> inputs(in.begin(), in.end());
  for (int i = 0; i < operation.num_inputs(); ++i) {
    if (operation.input(i).use == Port::kShapeOnly) inputs[i].address = nullptr;
  }
  const SmallVector<Tensor, 4> outputs(out.begin(), out.end());
  OnDevice([&](const KernelCall& k) {
    Memory memory(*this, out);
    operation.Run({inputs, outputs, requests, is_train, random, &memory, k.stream});
  });
}

// Python may keep or change what it is given, so it gets copies.
void Workspace::RunOnArrays(const OperationPtr& operation, Span<const Held> in, Span<Held> out,
                            bool is_train, RandomKey random) {
  const Device device = relay_->device();
  const auto borrow = [&](const Tensor& x) { return NDArray::Borrowed(x, device, nullptr); };
  std::vector<NDArray> arrays;
  for (const Held& input : in) arrays.push_back(CopyTo(borrow(input), input.dtype, device));
  for (const NDArray& array : arrays) array.WaitToRead();

  const RandomScope scope(random);
  const NDArrays results = Invoke(operation, arrays, {}, device, is_train, Outputs::kAll);
  for (size_t i = 0; i < out.size(); ++i) {
    results[i].WaitToRead();
    out[i] = {results[i].tensor(), std::make_shared<NDArray>(results[i])};
  }
  for (int i = 0; i < operation->num_inputs(); ++i) {
    if (operation->Mutates(i, is_train)) Store(arrays[i].tensor(), in[i]);
  }
}

void Workspace::Apply(const OperationPtr& operation, Span<const Held> in, Span<Held> out,
                      Span<const Req> requests, bool is_train, RandomKey random) {
  const Op& op = operation->op();
  SmallVector<Shape, 6> in_shapes;
  SmallVector<DType, 8> in_types;
  for (const Held& x : in) in_shapes.push_back(x.shape), in_types.push_back(x.dtype);
  SmallVector<Shape, 4> out_shapes;
  SmallVector<DType, 8> out_types;
  for (const Held& y : out) out_shapes.push_back(y.shape), out_types.push_back(y.dtype);

  // Results that come in memory of their own.
  SmallVector<Held, 2> loose;
  try {
    operation->Infer(in_shapes, out_shapes);
    operation->Infer(in_types, out_types);
    operation->CheckInputs(in_shapes, in_types);
    if (op.has_dynamic_shape || op.array_kernel) {
      for (const DType dtype : out_types) loose.push_back(Tensor{nullptr, Shape::Unknown(), dtype});
      const SmallVector<Req, 8> writes(out.size(), Req::kWrite);
      if (!op.array_kernel) RunKernel(*operation, in, loose, writes, is_train, random);
    } else if (PassesThrough(op, in, out_shapes[0])) {
      loose.push_back(in[0].Reshaped(out_shapes[0]));
    } else {
      for (size_t i = 0; i < out.size(); ++i) {
        if (out[i].address != nullptr) continue;
        PLAIT_CHECK(out_shapes[i].known(), "the output's shape cannot be inferred");
        out[i] = requests[i] == Req::kNull ? Held({nullptr, out_shapes[i], out_types[i]})
                                           : New(out_shapes[i], out_types[i]);
      }
      RunKernel(*operation, in, out, requests, is_train, random);
    }
  } catch (const Error& error) {
    Fail(operation->Blame(in_shapes), error.what());
  }
  if (op.array_kernel) RunOnArrays(operation, in, loose, is_train, random);
  for (size_t i = 0; i < loose.size(); ++i) {
    out[i].address != nullptr ? Store(loose[i], out[i], requests[i]) : void(out[i] = loose[i]);
  }
}

void Workspace::Store(const Held& from, const Held& to, Req request) {
  PLAIT_CHECK(from.shape == to.shape, "the step gives shape ", from.shape, " where ", to.shape,
              " is expected");
  Do([&](const KernelCall& k) { op::Store(k, from, to, request); });
}

Held Workspace::Take(const Held& table, const std::vector<int64_t>& rows, Held to, Req request) {
  static const OperationPtr& take = LastingOperation("take");
  Apply(take, {table, Send(rows, DType::kInt64)}, {&to, 1}, {request});
  return to;
}

void Workspace::AddToRows(const Held& terms, const std::vector<int64_t>& rows, const Held& table) {
  static const OperationPtr& add = LastingOperation("_take_grad");
  Held sum = table;
  Apply(add, {terms, Send(rows, DType::kInt64), table}, {&sum, 1}, {Req::kAdd});
}

Held Workspace::Join(const std::vector<Held>& pieces) {
  Shape shape = pieces[0].shape;
  shape[0] = 0;
  for (const Held& piece : pieces) shape[0] += piece.rows();
  Held whole = New(shape, pieces[0].dtype);
  int64_t row = 0;
  for (const Held& piece : pieces) {
    Store(piece, whole.Rows(row, row + piece.rows()));
    row += piece.rows();
  }
  return whole;
}

template <typename T>
Held Workspace::SendAs(const std::vector<T>& values, DType dtype) {
  Held array = New({static_cast<int64_t>(values.size())}, dtype);
  Do([&](const KernelCall& k) { op::SendBytes(k, values.data(), array.nbytes(), array.address); });
  return array;
}

Held Workspace::Send(const std::vector<int64_t>& values, DType dtype) {
  if (dtype == DType::kInt64) return SendAs(values, dtype);
  for (const int64_t value : values) {
    PLAIT_CHECK(value <= std::numeric_limits<int32_t>::max(), "int32 cannot hold ", value);
  }
  return SendAs(std::vector<int32_t>(values.begin(), values.end()), dtype);
}

Held Workspace::Send(const std::vector<double>& values) { return SendAs(values, DType::kFloat64); }

std::vector<int64_t> Workspace::ReadIntegers(const Tensor& x, const std::string& what) {
  std::vector<int64_t> values;
  Do([&](const KernelCall& k) { values = op::ReadIntegers(k, x, what.c_str()); });
  return values;
}

std::vector<double> Workspace::ReadReals(const Tensor& x) {
  std::vector<double> values(x.size());
  if (values.empty()) return values;
  Do([&](const KernelCall& k) {
    const Tensor reals = op::Converted(k, x, DType::kFloat64);
    k.memory->Fetch(values.data(), reals.address, reals.nbytes());
  });
  return values;
}

}  // namespace plait::group
