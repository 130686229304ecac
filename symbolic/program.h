#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ndarray/kernel_task.h"
#include "ndarray/row_gradient.h"
#include "symbolic/arena.h"
#include "symbolic/gpu_schedule.h"
#include "symbolic/light_pass.h"
#include "symbolic/pass/passes.h"
#include "symbolic/step_cache.h"

namespace plait {

/// The arrays that a variable is bound to.
struct Binding {
  NDArray value;
  NDArray gradient;
  Req request = Req::kNull;
  /// The caller asks for the gradient by rows after each pass, and `gradient` needs no elements.
  bool by_rows = false;
};

/// A compiled graph with an array for each value. Each step is one engine task, so branches
/// overlap, and an update can start as soon as its one gradient is done. On a GPU, runs of steps
/// are joined into segments.
class Program {
 public:
  /// It writes to those of `outputs`, if any are given, whose shapes are fixed.
  Program(Graph graph, const pass::Target& target, const std::vector<Binding>& bindings,
          const std::vector<NDArray>& outputs, StepCache& cache);

  const Graph& graph() const { return graph_; }
  const pass::MemoryPlan& plan() const { return plan_; }
  std::vector<NDArray> outputs() const;
  const NDArray& output(size_t index) const { return arrays_[graph_.outputs[index]]; }
  /// Adds up the gradient of a variable that goes by rows. It must follow a backward pass.
  RowGradient GradientByRows(size_t variable) const;

  // Each of these needs a turn on the arena.

  /// Puts the values in the arena, unless they are there.
  void MoveInto(Arena& arena) { PlaceIn(arena); }
  void Forward(Arena& arena, bool is_train);
  /// A pass that infers, for a caller who will wait for it next. A light one is a single task.
  void Infer(Arena& arena);
  /// Takes a pass that infers as far as step number `last`. Returns how many steps are left.
  int InferUpTo(Arena& arena, int last);
  /// Repeats the forward pass first, if its values have been overwritten since.
  void Backward(Arena& arena, const std::vector<NDArray>& head_gradients);

 private:
  using ValueId = Graph::ValueId;
  using Home = pass::MemoryPlan::Home;

  /// The forward pass may be run again for the backward pass's sake. It then draws the same
  /// numbers, and changes nothing that the caller sees.
  enum class Pass { kForward, kForwardAgain, kBackward };

  /// All that refers to the arena's memory.
  struct Placement {
    NDArray memory;
    Arena::Blocks blocks;
    /// For each value that is in a block, or is a view.
    std::vector<NDArray> arrays;
    GpuSchedule schedule;
    std::optional<LightPass> light_pass{};
  };

  std::shared_ptr<Placement> PlaceIn(Arena& arena);
  /// During a pass.
  const NDArray& ArrayOf(ValueId id) const {
    return placed_->arrays[id] ? placed_->arrays[id] : arrays_[id];
  }
  void MakeOwnArrays(const std::vector<NDArray>& outputs, StepCache& cache);
  std::shared_ptr<StepCache::Result> FindResult(const Graph::Step& step, StepCache& cache) const;
  bool IsWritten(const NDArray& array) const;
  void SetHeadGradient(size_t output, const NDArray& given);
  bool IsLight() const;
  LightPass MakeLightPass() const;
  void RunPass(Placement& placement, Pass pass);
  void ReserveRandomKeys(std::pair<int, int> steps);
  void Run(int place, Pass pass);
  void MakeDynamicOutputs(const Graph::Step& step);
  uint64_t StampOf(const Graph::Step& step) const;
  Req RequestOf(ValueId id, Pass pass) const;
  bool HasEffect(const Graph::Step& step, Pass pass) const;
  PlannedKernel KernelOf(int place, Pass pass) const;
  void Schedule(std::pair<int, int> steps, Pass pass, GpuSchedule::Builder& builder) const;

  Graph graph_;
  const Device device_;
  const pass::MemoryPlan plan_;
  const int num_forward_steps_;
  // For each value.
  std::vector<NDArray> arrays_;
  std::vector<Req> requests_;
  std::vector<bool> is_gradient_;
  // For each step.
  std::vector<RandomKey> keys_;
  /// For a cached one.
  std::vector<std::shared_ptr<StepCache::Result>> results_;
  /// For each output: a gradient of the program's own, and whether it is all ones.
  std::vector<std::pair<NDArray, bool>> own_heads_;

  /// It holds a `Placement`, or nothing.
  std::shared_ptr<Arena::Lease> lease_ = std::make_shared<Arena::Lease>();
  /// That of the pass that is being pushed.
  const Placement* placed_ = nullptr;
  const bool uses_segments_;
  bool is_light_ = false;

  bool is_train_ = false;
  bool has_run_backward_ = false;
  /// Where `InferUpTo` goes on.
  int next_step_ = 0;
};

}  // namespace plait
