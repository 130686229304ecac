#pragma once

#include <cstdint>
#include <vector>

#include "ndarray/invoke.h"
#include "symbolic/graph.h"
#include "symbolic/pass/passes.h"

namespace plait {

/// The arrays that a variable is bound to.
struct Binding {
  NDArray value;
  NDArray gradient;
  Req request = Req::kNull;
};

/// A graph bound to arrays, with its memory planned. Each step is one engine task, so branches
/// overlap, and an update can start as soon as its one gradient is done.
///
/// One thread at a time may use an executor. Different executors may share arrays.
class Executor {
 public:
  /// Takes a binding for each of the graph's variables, in their order.
  Executor(Graph graph, Device device, const std::vector<Binding>& bindings);

  void Forward(bool is_train);

  /// Takes a gradient for each output. One that is left off, or is no array, is all ones.
  void Backward(const std::vector<NDArray>& head_gradients);

  /// The same arrays in every run, apart from those whose shapes depend on values.
  std::vector<NDArray> outputs() const;

  /// The memory for values that the caller does not see.
  int64_t planned_bytes() const;

 private:
  using ValueId = Graph::ValueId;
  using Home = pass::MemoryPlan::Home;

  void RunPasses(const std::vector<Binding>& bindings);
  void MakeArrays();
  void Run(const Graph::Step& step);
  void ChargeMemory() const;
  NDArray HeadGradient(size_t output, const NDArray& given);

  Graph graph_;
  const Device device_;
  pass::MemoryPlan plan_;
  // For each value.
  std::vector<NDArray> arrays_;
  std::vector<Req> requests_;
  std::vector<bool> is_gradient_;

  std::vector<NDArray> ones_;
  /// Such a kernel may write to its inputs, the ones among them.
  bool has_array_kernel_ = false;
  bool has_run_ = false;
  bool is_charged_ = false;
  bool is_train_ = false;
};

}  // namespace plait
