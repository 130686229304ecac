#include "symbolic/program.h"

#include <algorithm>

#include "base/env.h"
#include "engine/trace.h"
#include "ndarray/random.h"

namespace plait {
namespace {

// A backward segment ends once it has finished this many bytes of gradients, so that their updates
// can overlap the rest.
constexpr int64_t kGradientBucketBytes = int64_t{32} << 20;

int CountForwardSteps(const Graph& graph) {
  const auto is_forward = [](const Graph::Step& step) { return !step.is_backward; };
  return static_cast<int>(std::count_if(graph.steps.begin(), graph.steps.end(), is_forward));
}

}  // namespace

Program::Program(Graph graph, const pass::Target& target, const std::vector<Binding>& bindings,
                 const std::vector<NDArray>& outputs, StepCache& cache)
    : graph_(std::move(graph)),
      device_(target.device),
      plan_(pass::Compile(graph_, target)),
      num_forward_steps_(CountForwardSteps(graph_)),
      arrays_(graph_.values.size()),
      requests_(graph_.values.size(), Req::kWrite),
      is_gradient_(graph_.values.size()),
      keys_(graph_.steps.size()),
      results_(graph_.steps.size()),
      own_heads_(graph_.outputs.size()),
      uses_segments_(!device_.is_host() && GetEnvInt("PLAIT_GPU_GRAPHS", 0).value_or(1) != 0) {
  for (size_t i = 0; i < bindings.size(); ++i) {
    const Graph::Variable& variable = graph_.variables[i];
    arrays_[variable.value] = bindings[i].value;
    if (variable.gradient == Graph::kNone) continue;
    arrays_[variable.gradient] = bindings[i].gradient;
    requests_[variable.gradient] = bindings[i].request;
    is_gradient_[variable.gradient] = true;
  }
  MakeOwnArrays(outputs, cache);
  is_light_ = target.only_infers && IsLight();
}

void Program::MakeOwnArrays(const std::vector<NDArray>& outputs, StepCache& cache) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId id = graph_.outputs[i];
    if (!plan_.homes[id].is_dynamic) arrays_[id] = outputs[i];
  }
  for (size_t place = 0; place < graph_.steps.size(); ++place) {
    const Graph::Step& step = graph_.steps[place];
    if (step.is_cached) results_[place] = FindResult(step, cache);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const ValueId id = step.outputs[i];
      const Home& home = plan_.homes[id];
      const auto& [shape, dtype] = graph_.values[id];
      if (arrays_[id] || home.is_dynamic) continue;
      if (home.kind == Home::kOutside) arrays_[id] = Full(shape, dtype, device_, 0);
      if (home.kind == Home::kKept) arrays_[id] = results_[place]->outputs[i];
      if (home.kind == Home::kNowhere) arrays_[id] = NDArray::Placeholder(shape, dtype, device_);
      if (home.kind == Home::kNowhere || home.kind == Home::kView) requests_[id] = Req::kNull;
    }
  }
}

std::shared_ptr<StepCache::Result> Program::FindResult(const Graph::Step& step,
                                                       StepCache& cache) const {
  const auto is_kept = [&](ValueId id) { return plan_.homes[id].kind == Home::kKept; };
  const auto make = [&] {
    auto result = std::make_shared<StepCache::Result>();
    for (const ValueId id : step.outputs) {
      const auto& [shape, dtype] = graph_.values[id];
      result->outputs.push_back(is_kept(id) ? NDArray::Empty(shape, dtype, device_) : NDArray());
    }
    return result;
  };
  if (!std::all_of(step.outputs.begin(), step.outputs.end(), is_kept)) return make();

  StepCache::Key key(*step.operation);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    ValueId base = step.inputs[i];
    key.Add(graph_.values[base].shape, graph_.values[base].dtype);
    while (plan_.homes[base].kind == Home::kView) base = plan_.homes[base].index;
    if (step.Reads(i)) key.AddElements(arrays_[base]);
  }
  for (const ValueId id : step.outputs) key.Add(graph_.values[id].shape, graph_.values[id].dtype);
  return cache.Find(std::move(key), make);
}

std::vector<NDArray> Program::outputs() const {
  std::vector<NDArray> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueId id : graph_.outputs) outputs.push_back(arrays_[id]);
  return outputs;
}

RowGradient Program::GradientByRows(size_t variable) const {
  const Graph::Variable& table = graph_.variables.at(variable);
  std::vector<GradientTerm> terms;
  for (const Graph::Step& step : table.terms) {
    NDArrays& inputs = terms.emplace_back(GradientTerm{step.operation, {}}).inputs;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto& [shape, dtype] = graph_.values[step.inputs[i]];
      inputs.push_back(step.Reads(i) ? arrays_[step.inputs[i]]
                                     : NDArray::Placeholder(shape, dtype, device_));
    }
  }
  return SumTerms(arrays_[table.value], terms);
}

std::shared_ptr<Program::Placement> Program::PlaceIn(Arena& arena) {
  const NDArray& memory = arena.Reserve(plan_.arena_bytes);
  auto placement = std::static_pointer_cast<Placement>(std::atomic_load(lease_.get()));
  if (placement && placement->memory.var() == memory.var()) return placement;
  std::vector<NDArray> blocks;
  blocks.reserve(plan_.blocks.size());
  for (const auto& block : plan_.blocks) blocks.push_back(memory.Part(block.offset, block.bytes));
  std::vector<NDArray> arrays(graph_.values.size());
  for (const Graph::Step& step : graph_.steps) {
    for (const ValueId id : step.outputs) {
      const auto [kind, index, is_dynamic] = plan_.homes[id];
      const auto& [shape, dtype] = graph_.values[id];
      if (kind == Home::kBlock) arrays[id] = blocks[index].Reused(shape, dtype);
      if (kind == Home::kView)
        arrays[id] = (arrays[index] ? arrays : arrays_)[index].Reshaped(shape);
    }
  }
  placement.reset(new Placement{memory,
                                std::make_shared<const std::vector<NDArray>>(std::move(blocks)),
                                std::move(arrays), GpuSchedule(device_)});
  lease_ = arena.Let(placement);
  return placement;
}

void Program::Forward(Arena& arena, bool is_train) {
  const auto placement = PlaceIn(arena);
  arena.Hand(placement->blocks);
  is_train_ = is_train;
  has_run_backward_ = false;
  next_step_ = 0;
  RunPass(*placement, Pass::kForward);
}

void Program::Infer(Arena& arena) {
  // A trace shows each kernel.
  if (!is_light_ || trace::IsOn()) return Forward(arena, /*is_train=*/false);
  const auto placement = PlaceIn(arena);
  // The task writes every block, so it follows this program's earlier work without a fence.
  if (!arena.IsWith(placement->blocks)) arena.Hand(placement->blocks);
  placed_ = placement.get();
  next_step_ = 0;
  for (int place = 0; place < num_forward_steps_; ++place) {
    if (graph_.steps[place].is_cached) Run(place, Pass::kForward);
  }
  if (!placement->light_pass) placement->light_pass = MakeLightPass();
  placement->light_pass->Push();
}

bool Program::IsLight() const {
  int64_t room = LightPass::kMostBytes;
  const auto fits = [&](ValueId id) {
    const auto& [shape, dtype] = graph_.values[id];
    return !plan_.homes[id].is_dynamic && (room -= CountBytes(shape, dtype)) >= 0;
  };
  const auto is_light = [&](const Graph::Step& step) {
    if (step.is_cached || !HasEffect(step, Pass::kForward)) return true;
    return !step.operation->op().array_kernel && !step.operation->DrawsRandom(/*is_train=*/false) &&
           std::all_of(step.outputs.begin(), step.outputs.end(), fits) &&
           std::all_of(step.inputs.begin(), step.inputs.end(), fits);
  };
  return device_.is_host() && std::all_of(graph_.steps.begin(), graph_.steps.end(), is_light);
}

LightPass Program::MakeLightPass() const {
  std::vector<PlannedKernel> kernels;
  for (int place = 0; place < num_forward_steps_; ++place) {
    const Graph::Step& step = graph_.steps[place];
    if (!step.is_cached && HasEffect(step, Pass::kForward))
      kernels.push_back(KernelOf(place, Pass::kForward));
  }
  return LightPass(std::move(kernels));
}

int Program::InferUpTo(Arena& arena, int last) {
  const int end = std::min(last, num_forward_steps_ - 1) + 1;
  const auto placement = PlaceIn(arena);
  if (last < next_step_ || !arena.IsWith(placement->blocks)) next_step_ = 0;
  if (next_step_ == 0) arena.Hand(placement->blocks);
  placed_ = placement.get();
  is_train_ = false;
  ReserveRandomKeys({next_step_, end});
  for (; next_step_ < end; ++next_step_) Run(next_step_, Pass::kForward);
  if (end == num_forward_steps_) next_step_ = 0;
  return num_forward_steps_ - end;
}

void Program::Backward(Arena& arena, const std::vector<NDArray>& head_gradients) {
  for (size_t i = 0; i < graph_.head_gradients.size(); ++i) {
    SetHeadGradient(i, i < head_gradients.size() ? head_gradients[i] : NDArray());
  }
  const auto placement = PlaceIn(arena);
  const Arena::Blocks& blocks = placement->blocks;
  const bool is_again = std::exchange(has_run_backward_, true);
  if (is_again && plan_.keeps_forward_values) {
    std::vector<Var> vars;
    for (size_t i = 0; i < plan_.blocks.size(); ++i) {
      if (plan_.blocks[i].is_backward) vars.push_back((*blocks)[i].var());
    }
    arena.Fence(vars);
  } else if (is_again || !arena.IsWith(blocks)) {
    arena.Hand(blocks);
    RunPass(*placement, Pass::kForwardAgain);
  }
  RunPass(*placement, Pass::kBackward);
}

// A caller who steps a recurrent cell back through time passes in the gradient of its state.
bool Program::IsWritten(const NDArray& array) const {
  return std::any_of(graph_.variables.begin(), graph_.variables.end(), [&](const auto& variable) {
    return variable.gradient != Graph::kNone && arrays_[variable.gradient].var() == array.var();
  });
}

// Segments keep their arrays, so they get a copy of the caller's.
void Program::SetHeadGradient(size_t output, const NDArray& given) {
  const NDArray& value = arrays_[graph_.outputs[output]];
  NDArray& head = arrays_[graph_.head_gradients[output]];
  if (given && !uses_segments_ && ShareMemory(given.device(), device_) && !IsWritten(given)) {
    head = given;
    return;
  }
  auto& [own, is_ones] = own_heads_[output];
  if (!own || own.shape() != value.shape()) {
    own = NDArray::Empty(value.shape(), value.dtype(), device_);
    is_ones = false;
  }
  // A Python operator, which keeps a pass from being repeated, may also write to its inputs.
  const bool holds_ones = std::exchange(is_ones, false) && !plan_.keeps_forward_values;
  if (given) {
    Copy(given, own);
  } else if (!holds_ones) {
    Fill(own, 1);
  }
  is_ones = !given;
  head = own;
}

void Program::RunPass(Placement& placement, Pass pass) {
  placed_ = &placement;
  const bool backward = pass == Pass::kBackward;
  const std::pair steps(backward ? num_forward_steps_ : 0,
                        backward ? static_cast<int>(graph_.steps.size()) : num_forward_steps_);
  if (pass != Pass::kForwardAgain) ReserveRandomKeys(steps);
  if (uses_segments_ && pass != Pass::kForwardAgain) {
    placement.schedule.Run(
        {is_train_, backward}, [&](GpuSchedule::Builder& b) { Schedule(steps, pass, b); },
        [&](int place) { Run(place, pass); }, keys_);
  } else {
    for (int place = steps.first; place < steps.second; ++place) Run(place, pass);
  }
}

void Program::ReserveRandomKeys(std::pair<int, int> steps) {
  for (int place = steps.first; place < steps.second; ++place) {
    const Graph::Step& step = graph_.steps[place];
    if (!step.operation->DrawsRandom(is_train_)) continue;
    keys_[place] = step.is_repeat() ? keys_[step.repeats] : ReserveRandomKey();
  }
}

void Program::Run(int place, Pass pass) {
  const Graph::Step& step = graph_.steps[place];
  if (!HasEffect(step, pass)) return;
  const uint64_t stamp = step.is_cached ? StampOf(step) : 0;
  if (step.is_cached && stamp == results_[place]->stamp) return;
  const bool is_dynamic = plan_.homes[step.outputs[0]].is_dynamic;
  if (is_dynamic) MakeDynamicOutputs(step);
  KernelOf(place, pass).Push(keys_[place], /*arrays_are_held=*/!is_dynamic);
  if (step.is_cached) results_[place]->stamp = stamp;  // Last, since Ctrl-C may end a push.
}

void Program::MakeDynamicOutputs(const Graph::Step& step) {
  NDArrays inputs;
  NDArrays outputs;
  for (const ValueId id : step.inputs) inputs.push_back(ArrayOf(id));
  for (const ValueId id : step.outputs)
    outputs.push_back(is_gradient_[id] ? ArrayOf(id) : NDArray());
  PrepareOutputs(*step.operation, inputs, outputs, device_);
  for (size_t i = 0; i < outputs.size(); ++i) arrays_[step.outputs[i]] = outputs[i];
}

// It grows whenever an input is written, and also when any kernel fails: one that failed for want
// of memory may succeed on the same inputs.
uint64_t Program::StampOf(const Graph::Step& step) const {
  uint64_t stamp = 1 + KernelFailureCount();
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.Reads(i)) stamp += Engine::Default().Version(ArrayOf(step.inputs[i]).var());
  }
  return stamp;
}

Req Program::RequestOf(ValueId id, Pass pass) const {
  const bool is_intact = pass == Pass::kForwardAgain && plan_.homes[id].kind == Home::kOutside;
  return is_intact ? Req::kNull : requests_[id];
}

bool Program::HasEffect(const Graph::Step& step, Pass pass) const {
  const bool is_repeat = pass == Pass::kForwardAgain || step.is_repeat();
  for (size_t i = 0; i < step.inputs.size() && !is_repeat; ++i) {
    if (step.operation->Mutates(static_cast<int>(i), is_train_)) return true;
  }
  return std::any_of(step.outputs.begin(), step.outputs.end(),
                     [&](ValueId id) { return RequestOf(id, pass) != Req::kNull; });
}

PlannedKernel Program::KernelOf(int place, Pass pass) const {
  const Graph::Step& step = graph_.steps[place];
  NDArrays inputs;
  NDArrays outputs;
  SmallVector<Req, 8> requests;
  for (const ValueId id : step.inputs) inputs.push_back(ArrayOf(id));
  for (const ValueId id : step.outputs) {
    outputs.push_back(ArrayOf(id));
    requests.push_back(RequestOf(id, pass));
  }
  const bool is_repeat = pass == Pass::kForwardAgain || step.is_repeat();
  PlannedKernel kernel{
      {step.operation, inputs, outputs, requests, is_train_, is_repeat}, {}, place};
  for (const int block : plan_.evictions[place])
    kernel.evicted.push_back((*placed_->blocks)[block].var());
  return kernel;
}

// Cached steps mostly do not run, so they go first, where they cut no segment.
void Program::Schedule(std::pair<int, int> steps, Pass pass, GpuSchedule::Builder& builder) const {
  for (int place = steps.first; place < steps.second; ++place) {
    if (graph_.steps[place].is_cached) builder.AddLoneStep(place);
  }
  int64_t gradient_bytes = 0;
  for (int place = steps.first; place < steps.second; ++place) {
    const Graph::Step& step = graph_.steps[place];
    if (step.is_cached || !HasEffect(step, pass)) continue;
    const Op& op = step.operation->op();
    if (op.array_kernel || op.waits_for_gpu() || plan_.homes[step.outputs[0]].is_dynamic) {
      builder.AddLoneStep(place);
      continue;
    }
    builder.AddKernel(KernelOf(place, pass));
    for (const ValueId id : step.outputs)
      gradient_bytes += is_gradient_[id] ? ArrayOf(id).nbytes() : 0;
    if (gradient_bytes >= kGradientBucketBytes) builder.EndSegment(), gradient_bytes = 0;
  }
}

}  // namespace plait
