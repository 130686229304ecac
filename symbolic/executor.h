#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "symbolic/program.h"
#include "symbolic/taps.h"

namespace plait {

/// Gives each variable the shape and dtype of its array. Fails unless a gradient has the same.
void TakeBindings(Graph& graph, const std::vector<Binding>& bindings);
/// Fails unless each gradient that is an array has the shape and dtype of its output.
void CheckHeadGradients(const std::vector<NDArray>& gradients, const std::vector<NDArray>& outputs);

/// A graph bound to arrays.
///
/// One thread at a time may use an executor. Different executors may share arrays, and an arena.
class Executor {
 public:
  /// How an executor is used beside another.
  enum class Turns { kAlternating, kConcurrent };

  /// Takes a binding for each of the graph's variables, in their order.
  ///
  /// It shares with `sibling`, if there is one, what both compute from the same weights alone. If
  /// they alternate, it shares the arena too, unless either has steps that cannot be repeated.
  Executor(Graph graph, Device device, std::vector<Binding> bindings, const Executor* sibling,
           Turns turns = Turns::kAlternating);

  /// A pass that `is_watched` keeps the outputs of all the user's nodes, so less is optimised away.
  void Forward(bool is_train, bool is_watched = false);
  /// A pass that infers, for a caller who will wait for it next, and so may as well run it.
  void Infer(bool is_watched);
  /// Takes a pass that infers as far as step number `last`. Returns how many steps are left.
  int InferUpTo(int last, bool is_watched);

  /// Takes a gradient for each output. One that is left off, or is no array, is all ones.
  void Backward(const std::vector<NDArray>& head_gradients);

  /// The same arrays in every run, apart from those whose shapes depend on values.
  std::vector<NDArray> outputs() const;
  const NDArray& output(size_t index) const { return current_->output(index); }
  /// What the last pass kept, as `NameTaps` lists it. Nothing, unless it was watched.
  NamedArrays Watched(bool with_inputs) const;

  /// As the user wrote it.
  const Graph& graph() const { return graph_; }
  /// What the last pass ran, or the first will.
  const Program& program() const { return *current_; }
  /// The memory that the graph would take with no optimisation, and an array for each value.
  int64_t UnplannedBytes() const;

 private:
  Program& ProgramFor(bool is_train, bool is_watched);
  void RunForward(bool is_train, bool is_watched, FunctionRef<void(Arena&)> push);
  void ChargeMemory() const;

  /// As the user wrote it, with the shapes and dtypes of the bindings.
  Graph graph_;
  const std::vector<Binding> bindings_;
  pass::Target target_;
  /// With no gradients to give, inference gets a program of its own, in which more can be folded.
  std::unique_ptr<Program> inference_;
  std::unique_ptr<Program> general_;
  std::unique_ptr<Program> watched_;
  Program* current_ = nullptr;
  std::shared_ptr<Arena> arena_;
  std::shared_ptr<StepCache> cache_;

  bool has_run_ = false;
  bool is_charged_ = false;
};

}  // namespace plait
