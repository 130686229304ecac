#pragma once

// The passes that `bind` runs, in this order. None recurses: graphs get 100,000 nodes deep.

#include <algorithm>
#include <optional>
#include <vector>

#include "base/device.h"
#include "symbolic/graph.h"
#include "symbolic/pass/memory_plan.h"

namespace plait::pass {

/// Spreads what is known of shapes, forwards and backwards, until nothing more follows. Fails on a
/// contradiction, naming the node.
void InferShapes(Graph& graph);
/// The same for dtypes.
void InferTypes(Graph& graph);
/// Has each step whose inputs are known check their shapes and dtypes together.
void CheckInputs(const Graph& graph);

/// Drops the steps that change nothing: copies, sums and casts to the same shape and dtype, views
/// and transposes that undo earlier ones, and `Dropout` where it never drops. If the graph
/// `awaits_gradients`, those that change only a gradient stay.
void RemoveIdleSteps(Graph& graph, bool awaits_gradients, bool only_infers);
/// Drops each step that repeats an earlier one on the same inputs.
void MergeRepeatedSteps(Graph& graph, bool awaits_gradients);

/// For a graph that only infers: moves each BatchNorm into the weight and the bias of the
/// Convolution or FullyConnected before it, by cached steps.
void FoldBatchNorm(Graph& graph);

/// Holds values with their channels last from one convolution to the next. Transposes each, once at
/// most, where the graph begins or ends or an operator needs it as the user laid it out.
void ChooseLayouts(Graph& graph);

/// Moves the residual that is added to a BatchNorm, and the relu or clip after that, into its step.
void FuseBatchNorm(Graph& graph, bool awaits_gradients);

/// Moves tanh, and perhaps relu, behind the max pooling that follows it, where there are fewer
/// items.
void PoolBeforeActivations(Graph& graph, bool moves_relu);

/// Appends the backward steps that give `gradient` to each variable that is `wanted`. A gradient
/// is a value of its own, which only one step writes and none reads.
void AddGradients(Graph& graph, const std::vector<bool>& wanted);

/// Replaces the gradient of each variable that goes `by_rows` with its terms. What those read
/// becomes further outputs of the graph, so that they can run after it.
void HoldBackRowGradients(Graph& graph, const std::vector<bool>& by_rows);

/// Removes the steps that neither an output nor a gradient depends on.
void RemoveDeadSteps(Graph& graph);

/// Caches the small values that depend on no variable, so that they are computed once.
void FoldConstants(Graph& graph);

/// Moves the residual that is added to a convolution or its data gradient, and the relu or clip
/// after that, into its step.
void FuseConvolutions(Graph& graph);

/// Has one cached step prepare each convolution's weight, unless that gets a gradient.
void PackConvolutions(Graph& graph, Device device);

/// Joins a packed depthwise convolution and the pointwise ones around it, if its images are large.
void ChainConvolutions(Graph& graph);

/// Lets the gradient of a fused BatchNorm add up the two gradients that come back from a fork after
/// it.
void FuseGradientSums(Graph& graph);

/// Moves the residual, and the relu or clip after that, into the step of a FullyConnected.
void FuseFullyConnected(Graph& graph);

/// Makes connected element-wise steps of one shape into one step, which passes over memory once.
void FuseElementwise(Graph& graph);

/// Has the backward pass repeat normalisations and activations instead of keeping their large
/// results, as far as that takes little time beside the convolutions on the CPU.
void RecomputeCheapValues(Graph& graph);

/// What a graph is compiled for.
struct Target {
  Device device;
  /// For each variable, whether it gets a gradient.
  std::vector<bool> wanted;
  /// No gradient is wanted, and no pass will run in training mode.
  bool only_infers = false;
  bool optimizes = true;
  /// If set, the backward pass recomputes values to bring the arena within this many bytes.
  std::optional<int64_t> memory_budget{};
  /// For each variable, whether its gradient goes by rows. It may be empty.
  std::vector<bool> by_rows{};

  bool wants_any() const { return std::find(wanted.begin(), wanted.end(), true) != wanted.end(); }
};

/// Runs all the passes on a graph whose variables have their shapes and dtypes.
MemoryPlan Compile(Graph& graph, const Target& target);

}  // namespace plait::pass
