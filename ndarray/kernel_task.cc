#include "ndarray/kernel_task.h"

#include <vector>

#include "engine/stream_task.h"
#include "ndarray/array_kernel.h"
#include "ndarray/kernel_memory.h"
#include "operator/primitives.h"

namespace plait {
namespace {

// A kernel over no more than this takes about as long as waking a worker and moving its arrays to
// that core's cache.
constexpr int64_t kCheapBytes = 64 << 10;

std::atomic<uint64_t> failures{0};

}  // namespace

static_assert(sizeof(KernelTask) <= TaskFn::kInlineBytes, "a launch must not allocate");

uint64_t KernelFailureCount() { return failures; }

KernelTask::KernelTask(OperationPtr operation, Span<const NDArray> inputs,
                       Span<const NDArray> outputs, Span<const Req> requests, bool is_train,
                       bool keeps_states)
    : operation_(std::move(operation)),
      arrays_(inputs.begin(), inputs.end()),
      requests_(requests.begin(), requests.end()),
      is_train_(is_train),
      keeps_states_(keeps_states) {
  arrays_.append(outputs.begin(), outputs.end());
}

TaskUses KernelTask::Uses() const {
  const Op& op = operation_->op();
  const auto [inputs, outputs] = Split(arrays_.data());
  TaskUses uses;
  for (int i = 0; i < operation_->num_inputs(); ++i) {
    if (operation_->input(i).use == Port::kShapeOnly) continue;
    operation_->Mutates(i, is_train_) && !keeps_states_ ? uses.states.push_back(inputs[i].var())
                                                        : uses.reads.push_back(inputs[i].var());
    uses.bytes += inputs[i].nbytes();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (requests_[i] == Req::kNull) continue;
    const Var var = outputs[i].var();
    const bool is_state = op.is_update && var == inputs[i * op.inputs[0].members.size()].var();
    is_state ? uses.states.push_back(var) : uses.writes.push_back(var);
    if (requests_[i] == Req::kAdd || !outputs[i].is_whole()) uses.reads.push_back(var);
    if (!op.has_dynamic_shape) uses.bytes += outputs[i].nbytes();
  }
  return uses;
}

void KernelTask::ForEachTouched(FunctionRef<void(const NDArray&)> visit) const {
  const auto [inputs, outputs] = Split(arrays_.data());
  for (int i = 0; i < operation_->num_inputs(); ++i) {
    if (operation_->input(i).use != Port::kShapeOnly) visit(inputs[i]);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (requests_[i] != Req::kNull) visit(outputs[i]);
  }
}

void KernelTask::Push(const TaskUses& uses, RandomKey key, bool arrays_are_held,
                      const ScratchMeter* meter) && {
  const Op& op = operation_->op();
  TaskOptions options;
  options.device = arrays_.back().device();
  options.states = uses.states;
  options.bytes = arrays_are_held ? 0 : uses.bytes;
  options.cheap = uses.bytes <= kCheapBytes;
  // Only the registry's names last.
  options.name = (op.array_kernel || op.specialize != nullptr ? Op::Get(op.name) : op).name.c_str();
  options.label = operation_->node().c_str();
  random_ = key;

  if (op.array_kernel) {
    auto run = [task = std::move(*this)] { task.RunOnArrays(); };
    Engine::Default().PushBlocking(std::move(run), uses.reads, uses.writes, options);
  } else if (options.device.is_host()) {
    auto run = [task = std::move(*this)] {
      HostKernelMemory memory(task.Split(task.arrays_.data()).second);
      task.Run(memory, nullptr);
    };
    Engine::Default().Push(std::move(run), uses.reads, uses.writes, options);
  } else {
    std::move(*this).PushToGpu(uses, options, meter != nullptr ? *meter : nullptr);
  }
}

void KernelTask::PushToGpu(const TaskUses& uses, TaskOptions options, ScratchMeter meter) && {
  // A metered kernel is in its first run, and may tune.
  options.cheap = !operation_->op().waits_for_gpu() && !meter;
  auto issue = [task = std::move(*this), meter = std::move(meter),
                scratch = std::vector<Buffer>()](Timeline& timeline) mutable {
    task.ForEachTouched([&](const NDArray& array) { array.UseOn(timeline); });
    GpuKernelMemory memory(timeline, task.Split(task.arrays_.data()).second, scratch);
    task.Run(memory, &timeline.stream());
    if (meter) *meter = memory.scratch_bytes();
  };
  PushToStream(Engine::Default(), StreamWork::kKernel, std::move(issue), uses.reads, uses.writes,
               options);
}

void KernelTask::Run(KernelMemory& memory, Stream* stream, const RandomKey* stored_random) const {
  SmallVector<Tensor, 6> tensors;
  for (const NDArray& array : arrays_) tensors.push_back(array.tensor());
  for (int i = 0; i < operation_->num_inputs(); ++i) {
    if (operation_->input(i).use == Port::kShapeOnly) tensors[i].address = nullptr;
  }
  const auto [in, out] = Split(tensors.data());
  const KernelCall call{in, out, requests_, is_train_, random_, &memory, stream, stored_random};
  try {
    for (int i = 0; keeps_states_ && i < operation_->num_inputs(); ++i) {
      if (!operation_->Mutates(i, is_train_)) continue;
      const Tensor state = std::exchange(tensors[i], call.Scratch(in[i].shape, in[i].dtype));
      op::Store(call, state, tensors[i]);
    }
    operation_->Run(call);
  } catch (const Error& error) {
    Blame(error);
  }
}

// Such a kernel may write an unwanted output, or write an output before it has read an input.
void KernelTask::RunOnArrays() const try {
  const auto like = [](const NDArray& x) {
    return NDArray::Empty(x.shape(), x.dtype(), x.device());
  };
  // An output with no shape yet has no stand-in: the kernel gives it memory, and fills that itself.
  const bool is_dynamic = operation_->op().has_dynamic_shape;
  NDArrays own(arrays_.begin(), is_dynamic ? arrays_.begin() + num_inputs() : arrays_.end());
  for (size_t i = num_inputs(); i < own.size(); ++i) {
    if (requests_[i - num_inputs()] == Req::kNull) own[i] = like(own[i]);
  }
  WithStandIns(own, random_, [&](Span<const NDArray> stand_ins) {
    const Span<const NDArray> in(stand_ins.data(), num_inputs());
    const Span<const NDArray> out = Split(is_dynamic ? arrays_.data() : stand_ins.data()).second;
    NDArrays inputs(in.begin(), in.end());
    for (NDArray& input : inputs) {
      const auto is_input = [&](const NDArray& output) { return output.var() == input.var(); };
      if (std::none_of(out.begin(), out.end(), is_input)) continue;
      const NDArray aliased = std::exchange(input, like(input));
      Copy(aliased, input);
    }
    operation_->op().array_kernel->Run(inputs, out, requests_, is_train_);
  });
} catch (const Error& error) {
  Blame(error);
}

void KernelTask::Blame(const Error& error) const {
  ++failures;
  SmallVector<Shape, 5> shapes;
  for (size_t i = 0; i < num_inputs(); ++i) shapes.push_back(arrays_[i].shape());
  Fail(operation_->Blame(shapes), error.what());
}

}  // namespace plait
