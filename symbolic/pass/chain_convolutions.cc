// A depthwise convolution runs in one step with the pointwise ones on either side of it, where the
// images between them would not stay in cache.

#include <algorithm>
#include <utility>

#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;
using Step = Graph::Step;

// A smaller image stays in a second-level cache anyway, and costs little to pass between cores.
constexpr int64_t kLeastBytes = 256 << 10;
// Each band of lines reads the whole weight, so that must stay in the same cache.
constexpr int64_t kMostWeightBytes = 256 << 10;

class Chainer {
 public:
  explicit Chainer(Graph& graph) : graph_(graph), usage_(graph), is_state_(graph.values.size()) {
    for (const Graph::Variable& variable : graph.variables)
      is_state_[variable.value] = variable.is_state;
  }

  void Run() {
    std::vector<Step>& steps = graph_.steps;
    for (int place = 0; place < static_cast<int>(steps.size()); ++place) {
      if (!IsDepthwise(place)) continue;
      std::vector<int> links = {place};
      const int before = usage_.producer(steps[place].inputs[0]);
      if (IsPointwise(before) && MayHandOn(before, place)) links.insert(links.begin(), before);
      const int after = usage_.SoleReader(steps[place].outputs[0]);
      if (IsPointwise(after) && MayHandOn(place, after)) links.push_back(after);
      if (links.size() > 1) Join(links);
    }
    const auto has_moved = [](const Step& step) { return !step.operation; };
    steps.erase(std::remove_if(steps.begin(), steps.end(), has_moved), steps.end());
  }

 private:
  const Shape& shape(ValueId id) const { return graph_.values[id].shape; }
  int64_t Bytes(ValueId id) const { return CountBytes(shape(id), graph_.values[id].dtype); }

  /// The step, if it is a packed convolution of images.
  const Step* Packed(int place) const {
    if (place == Usage::kNoStep) return nullptr;
    const Step& step = graph_.steps[place];
    const bool is_packed = step.operation && step.operation->op().name == "_fused_convolution" &&
                           AttrOf<bool>(step, "is_packed");
    return is_packed && shape(step.inputs[0]).rank() == 4 ? &step : nullptr;
  }

  bool IsDepthwise(int place) const {
    const Step* step = Packed(place);
    if (step == nullptr) return false;
    const auto groups = AttrOf<int64_t>(*step, "num_group");
    return groups > 1 && groups == shape(step->inputs[0])[3] &&
           groups == shape(step->outputs[0])[3];
  }

  bool IsPointwise(int place) const {
    const Step* step = Packed(place);
    const auto all_are = [&](const char* key, int64_t value) {
      const auto items = AttrOf<Ints>(*step, key);
      return std::all_of(items.begin(), items.end(), [&](int64_t item) { return item == value; });
    };
    return step != nullptr && AttrOf<int64_t>(*step, "num_group") == 1 && all_are("kernel", 1) &&
           all_are("stride", 1) && all_are("pad", 0) && Bytes(step->inputs[1]) <= kMostWeightBytes;
  }

  /// Whether step `from` may wait for step `to`, and keep its result to itself and that step.
  bool MayHandOn(int from, int to) const {
    const Step& maker = graph_.steps[from];
    const ValueId image = maker.outputs[0];
    const auto is_state = [&](ValueId id) { return is_state_[id]; };
    return usage_.SoleReader(image) == to && graph_.steps[to].inputs[0] == image &&
           maker.is_backward == graph_.steps[to].is_backward && !usage_.gives_shape(image) &&
           std::none_of(maker.inputs.begin(), maker.inputs.end(), is_state) &&
           Bytes(image) >= kLeastBytes;
  }

  /// The chain takes the place of its last link, where all its inputs exist.
  void Join(const std::vector<int>& links) {
    const Step& first = graph_.steps[links[0]];
    const std::string node = first.operation->node();
    Step chain{nullptr, {first.inputs[0]}, {}, first.is_backward};
    std::string layers;
    for (const int place : links) {
      const Step link = std::exchange(graph_.steps[place], {});
      for (const auto& [key, value] : link.operation->attrs())
        layers += StrCat(key, "=", value, ";");
      layers += "\n";
      chain.inputs.insert(chain.inputs.end(), link.inputs.begin() + 1, link.inputs.end());
      chain.outputs = link.outputs;
      place == links[0] ? void(chain.absorbed = link.absorbed) : chain.Absorb(link);
    }
    chain.operation = Operation::Make(Op::Get("_convolution_chain"), {{"layers", layers}},
                                      chain.inputs.size(), node);
    graph_.steps[links.back()] = std::move(chain);
  }

  Graph& graph_;
  const Usage usage_;
  // For each value. A step between the links may change a state.
  std::vector<bool> is_state_;
};

}  // namespace

void ChainConvolutions(Graph& graph) { Chainer(graph).Run(); }

}  // namespace plait::pass
