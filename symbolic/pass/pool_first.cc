// A function that never falls keeps the largest item the largest, so it may follow a max pooling
// that it came before. Where it makes items equal, its gradient is zero whichever is picked.

#include <algorithm>
#include <functional>
#include <utility>

#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::pass {
namespace {

std::string AttrOr(const Graph::Step& step, const char* key, const char* usual) {
  const auto found = step.operation->attrs().find(key);
  return found != step.operation->attrs().end() ? found->second : usual;
}

bool IsTanh(const Graph::Step& step) {
  const std::string& name = step.operation->op().name;
  return name == "tanh" || (name == "Activation" && AttrOr(step, "act_type", "") == "tanh");
}

bool IsRelu(const Graph::Step& step) {
  const std::optional<Clamp> clamp = AsClamp(step);
  return clamp && clamp->is_relu;
}

/// Whether the step takes maxima of windows that all hold data, if there is any.
bool IsMaxPooling(const Graph::Step& step) {
  Ints kernel, pad;
  const std::string convention = AttrOr(step, "pooling_convention", "valid");
  return step.operation->op().name == "Pooling" && AttrOr(step, "pool_type", "max") == "max" &&
         (convention == "valid" || convention == "same") &&
         ParseAttr(AttrOr(step, "kernel", "()"), kernel) &&
         ParseAttr(AttrOr(step, "pad", "()"), pad) &&
         (pad.empty() ||
          std::equal(pad.begin(), pad.end(), kernel.begin(), kernel.end(), std::less()));
}

}  // namespace

void PoolBeforeActivations(Graph& graph, bool moves_relu) {
  const Usage usage(graph);

  // From last to first, so that a step that has changed places is not met again.
  for (auto first = graph.steps.rbegin(); first != graph.steps.rend(); ++first) {
    if (first->is_cached || !(IsTanh(*first) || (moves_relu && IsRelu(*first)))) continue;
    const Graph::ValueId x = first->inputs[0];
    const Graph::ValueId between = first->outputs[0];
    const int reader = usage.SoleReader(between);
    if (reader == Usage::kNoStep || usage.is_outside(x) || usage.gives_shape(between)) continue;
    Graph::Step& second = graph.steps[reader];
    const Graph::Value pooled = graph.values[second.outputs[0]];
    const Shape& shape = graph.values[x].shape;
    if (!IsMaxPooling(second) || !shape.known() || pooled.shape.size() >= shape.size()) continue;

    first->outputs[0] = second.inputs[0] = graph.AddValue();
    graph.values.back() = pooled;
    std::swap(first->operation, second.operation);
    std::swap(first->absorbed, second.absorbed);
  }
}

}  // namespace plait::pass
