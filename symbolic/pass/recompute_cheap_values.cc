// A normalisation or an activation whose input is saved anyway need not have its result saved too:
// one pass over memory makes it again. Beside convolutions that is little time, and much memory.

#include <algorithm>

#include "symbolic/pass/passes.h"
#include "symbolic/pass/recomputer.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;

// One item is computed again for this many multiply-adds of a forward pass, at most. On the CPU,
// that adds about a fiftieth to the time of a training step.
constexpr double kProductsPerItem = 1000;
// Less is not worth a step.
constexpr int64_t kLeastBytes = int64_t{1} << 20;

/// The multiply-adds of the convolutions that train.
double CountProducts(const Graph& graph) {
  double products = 0;
  for (const Graph::Step& step : graph.steps) {
    if (step.operation->op().name != "_convolution_weight_grad") continue;
    const Shape& result = graph.values[step.inputs[0]].shape;
    const Shape& weight = graph.values[step.outputs[0]].shape;
    if (!result.known() || !weight.known() || weight.size() == 0) continue;
    const int64_t filter = weight.size() / weight[0];
    products += static_cast<double>(result.size()) * static_cast<double>(filter);
  }
  return products;
}

bool IsCheap(const Op& op) {
  return op.is_elementwise || op.name == "_fused" || op.name == "BatchNorm" ||
         op.name == "_fused_batch_norm";
}

}  // namespace

void RecomputeCheapValues(Graph& graph) {
  double allowance = CountProducts(graph) / kProductsPerItem;
  if (allowance == 0) return;
  const Recomputer recomputer(graph);
  std::vector<bool> drops(graph.values.size());
  const auto stays = [&](ValueId id) {
    const ValueId root = recomputer.life(id).root;
    return !recomputer.IsCandidate(root) || (recomputer.life(root).is_saved && !drops[root]);
  };
  // The earliest values would be held for longest.
  for (int place = 0; place < recomputer.num_forward(); ++place) {
    const Graph::Step& step = graph.steps[place];
    const ValueId id = step.outputs[0];
    if (!IsCheap(step.operation->op()) || !recomputer.IsCandidate(id) ||
        !recomputer.life(id).is_saved)
      continue;
    const auto& [shape, dtype] = graph.values[id];
    const auto is_as_large = [&, &shape = shape](ValueId input) {
      return graph.values[input].shape == shape;
    };
    // The caller may load the next batch before the backward pass.
    const auto is_inner = [&](ValueId input) {
      return is_as_large(input) && recomputer.IsCandidate(recomputer.life(input).root);
    };
    const auto items = static_cast<double>(shape.size());
    drops[id] = CountBytes(shape, dtype) >= kLeastBytes && items <= allowance &&
                std::count_if(step.inputs.begin(), step.inputs.end(), is_as_large) == 1 &&
                std::any_of(step.inputs.begin(), step.inputs.end(), is_inner) &&
                std::all_of(step.inputs.begin(), step.inputs.end(), stays);
    if (drops[id]) allowance -= items;
  }
  graph = recomputer.Rewrite([&](ValueId id) -> bool { return drops[id]; });
}

}  // namespace plait::pass
