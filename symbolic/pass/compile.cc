#include "symbolic/pass/passes.h"

namespace plait::pass {
namespace {

void Infer(Graph& graph) {
  InferShapes(graph);
  InferTypes(graph);
}

void Simplify(Graph& graph, const Target& target, bool awaits_gradients) {
  RemoveIdleSteps(graph, awaits_gradients, target.only_infers);
  MergeRepeatedSteps(graph, awaits_gradients);
}

// What these add may be differentiated.
void OptimizeForward(Graph& graph, const Target& target) {
  Simplify(graph, target, /*awaits_gradients=*/target.wants_any());
  if (target.only_infers) FoldBatchNorm(graph);
  ChooseLayouts(graph);
  FuseBatchNorm(graph, /*awaits_gradients=*/target.wants_any());
  // With no gradient to pass back, relu costs nothing at the end of a convolution.
  PoolBeforeActivations(graph, /*moves_relu=*/!target.only_infers);
}

// These see the backward steps too, and what they add needs no gradient.
void OptimizeAll(Graph& graph, const Target& target) {
  Simplify(graph, target, /*awaits_gradients=*/false);
  FoldConstants(graph);
  FuseConvolutions(graph);
  FuseGradientSums(graph);
  FuseFullyConnected(graph);
  PackConvolutions(graph, target.device);
  ChainConvolutions(graph);
  FuseElementwise(graph);
}

}  // namespace

MemoryPlan Compile(Graph& graph, const Target& target) {
  Infer(graph);
  // Faults are reported while the graph still has the user's shapes.
  CheckInputs(graph);
  if (target.optimizes) OptimizeForward(graph, target);
  AddGradients(graph, target.wanted);
  HoldBackRowGradients(graph, target.by_rows);
  RemoveDeadSteps(graph);
  Infer(graph);
  CheckInputs(graph);
  if (target.optimizes) OptimizeAll(graph, target);
  if (target.memory_budget) return PlanWithinBudget(graph, target.device, *target.memory_budget);
  if (target.optimizes && target.device.is_host()) RecomputeCheapValues(graph);
  return PlanMemory(graph, target.device);
}

}  // namespace plait::pass
