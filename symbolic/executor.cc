#include "symbolic/executor.h"

#include <algorithm>
#include <utility>

#include "base/env.h"
#include "storage/mapped_memory.h"

namespace plait {
namespace {

void CheckDevice(const NDArray& array, Device device, const std::string& what) {
  PLAIT_CHECK(ShareMemory(array.device(), device), what, " is on ", array.device(),
              ", but the executor is on ", device);
}

void CheckAlike(const NDArray& gradient, const NDArray& value, const std::string& of) {
  PLAIT_CHECK(gradient.shape() == value.shape() && gradient.dtype() == value.dtype(),
              "the gradient of ", of, " must be ", value.shape(), " of ", value.dtype(), ", got ",
              gradient.shape(), " of ", gradient.dtype());
}

pass::Target TargetFromSettings(Device device) {
  RequireAvailable(device);
  pass::Target target{device, {}};
  target.optimizes = GetEnvInt("PLAIT_OPTIMIZE", 0).value_or(1) != 0;
  target.memory_budget = GetEnvInt("PLAIT_MEMORY_BUDGET", 0);
  if (!target.memory_budget && GetEnvInt("MXNET_BACKWARD_DO_MIRROR", 0).value_or(0) != 0)
    target.memory_budget = 0;
  return target;
}

bool MayShareArena(const Program& program) { return !program.plan().keeps_forward_values; }

}  // namespace

void TakeBindings(Graph& graph, const std::vector<Binding>& bindings) {
  PLAIT_CHECK(bindings.size() == graph.variables.size(), "the graph has ", graph.variables.size(),
              " variables, got ", bindings.size(), " bindings");
  for (size_t i = 0; i < bindings.size(); ++i) {
    const auto& [value, gradient, request, by_rows] = bindings[i];
    const std::string name = "'" + graph.variables[i].name + "'";
    PLAIT_CHECK(value, "there is no array for ", name);
    graph.values[graph.variables[i].value] = {value.shape(), value.dtype()};
    if (gradient && request != Req::kNull) CheckAlike(gradient, value, name);
  }
}

void CheckHeadGradients(const std::vector<NDArray>& gradients,
                        const std::vector<NDArray>& outputs) {
  PLAIT_CHECK(gradients.size() <= outputs.size(), "the graph has ", outputs.size(),
              " output(s), got ", gradients.size(), " gradients");
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i]) CheckAlike(gradients[i], outputs[i], StrCat("output ", i));
  }
}

Executor::Executor(Graph graph, Device device, std::vector<Binding> bindings,
                   const Executor* sibling, Turns turns)
    : graph_(std::move(graph)),
      bindings_(std::move(bindings)),
      target_(TargetFromSettings(device)) {
  TakeBindings(graph_, bindings_);
  for (size_t i = 0; i < bindings_.size(); ++i) {
    const auto& [value, gradient, request, by_rows] = bindings_[i];
    const std::string name = "'" + graph_.variables[i].name + "'";
    CheckDevice(value, device, name);
    target_.wanted.push_back(gradient && request != Req::kNull);
    target_.by_rows.push_back(by_rows);
    if (target_.wanted.back()) CheckDevice(gradient, device, "the gradient of " + name);
  }
  // A specialised operator may keep state between its passes, so each executor has its own.
  for (Graph::Step& step : graph_.steps) {
    const Operation& shared = *step.operation;
    if (shared.op().specialize != nullptr)
      step.operation = Operation::Make(shared.op(), shared.attrs(), shared.node());
  }
  const bool is_beside = sibling != nullptr && ShareMemory(sibling->target_.device, device);
  cache_ = is_beside ? sibling->cache_ : std::make_shared<StepCache>();
  current_ = &ProgramFor(/*is_train=*/false, /*is_watched=*/false);

  const bool shares = is_beside && turns == Turns::kAlternating && MayShareArena(*current_) &&
                      MayShareArena(*sibling->current_);
  arena_ = shares ? sibling->arena_ : std::make_shared<Arena>(device);
  current_->MoveInto(Arena::Turn(arena_).arena());
}

Program& Executor::ProgramFor(bool is_train, bool is_watched) {
  const bool only_infers = !is_train && !is_watched && !target_.wants_any();
  std::unique_ptr<Program>& program = is_watched ? watched_ : only_infers ? inference_ : general_;
  if (!program) {
    pass::Target target = target_;
    target.only_infers = only_infers;
    program = std::make_unique<Program>(
        is_watched ? WithEveryStepTapped(graph_) : graph_, target, bindings_,
        current_ != nullptr ? outputs() : std::vector<NDArray>(), *cache_);
  }
  return *program;
}

std::vector<NDArray> Executor::outputs() const {
  std::vector<NDArray> arrays = current_->outputs();
  arrays.resize(graph_.outputs.size());
  return arrays;
}

NamedArrays Executor::Watched(bool with_inputs) const {
  if (current_ != watched_.get()) return {};
  return NameTaps(graph_, bindings_, watched_->outputs(), with_inputs);
}

void Executor::Forward(bool is_train, bool is_watched) {
  RunForward(is_train, is_watched, [&](Arena& arena) { current_->Forward(arena, is_train); });
}

void Executor::Infer(bool is_watched) {
  RunForward(/*is_train=*/false, is_watched, [&](Arena& arena) { current_->Infer(arena); });
}

void Executor::RunForward(bool is_train, bool is_watched, FunctionRef<void(Arena&)> push) {
  has_run_ = false;
  current_ = &ProgramFor(is_train, is_watched);
  if (!is_charged_ && target_.device.is_host()) MakeRoomFor(current_->plan().arena_bytes);
  push(Arena::Turn(arena_).arena());
  has_run_ = true;
  if (!std::exchange(is_charged_, true)) ChargeMemory();
}

int Executor::InferUpTo(int last, bool is_watched) {
  has_run_ = false;
  current_ = &ProgramFor(/*is_train=*/false, is_watched);
  return current_->InferUpTo(Arena::Turn(arena_).arena(), last);
}

// Steps count no bytes as pending, since the executor holds them anyway. But a program may bind
// anew for each batch, so the executor's memory counts once, until its first pass is done.
void Executor::ChargeMemory() const {
  TaskOptions options;
  options.name = "bind";
  options.cheap = true;
  options.bytes = current_->plan().arena_bytes + current_->plan().kept_bytes;
  std::vector<Var> reads;
  for (const NDArray& output : outputs()) reads.push_back(output.var());
  Engine::Default().Push([] {}, reads, {}, options);
}

void Executor::Backward(const std::vector<NDArray>& head_gradients) {
  PLAIT_CHECK(has_run_, "backward needs a forward pass first");
  CheckHeadGradients(head_gradients, outputs());
  if (target_.wants_any()) current_->Backward(Arena::Turn(arena_).arena(), head_gradients);
}

int64_t Executor::UnplannedBytes() const {
  Graph graph = graph_;
  pass::Compile(graph,
                {target_.device, target_.wanted, /*only_infers=*/false, /*optimizes=*/false});
  std::vector<bool> is_callers(graph.values.size());
  for (const Graph::ValueId id : graph.outputs) is_callers[id] = true;
  for (const Graph::Variable& variable : graph.variables) {
    if (variable.gradient != Graph::kNone) is_callers[variable.gradient] = true;
  }
  int64_t bytes = 0;
  for (const Graph::Step& step : graph.steps) {
    for (const Graph::ValueId id : step.outputs) {
      const auto& [shape, dtype] = graph.values[id];
      if (!is_callers[id] && shape.known()) bytes += CountBytes(shape, dtype);
    }
  }
  return bytes;
}

}  // namespace plait
