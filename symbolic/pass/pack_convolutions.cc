// A weight that does not train is put in its kernel's own form once, and not in each run. The step
// that packs it also does what earlier passes do to it, so that only that one copy is kept.

#include <map>
#include <utility>

#include "operator/layout.h"
#include "operator/nn/packing.h"
#include "symbolic/pass/match.h"
#include "symbolic/pass/passes.h"
#include "symbolic/usage.h"

namespace plait::pass {
namespace {

using ValueId = Graph::ValueId;
using Step = Graph::Step;

class Packer {
 public:
  Packer(Graph& graph, Device device)
      : graph_(graph),
        is_on_host_(device.is_host()),
        usage_(graph),
        steps_(std::exchange(graph.steps, {})),
        trains_(graph.values.size()) {
    for (const Graph::Variable& variable : graph.variables) {
      trains_[variable.value] = variable.gradient != Graph::kNone;
    }
  }

  void Run() {
    for (Step step : steps_) {
      for (const ValueId input : step.inputs) {
        for (const ValueId output : step.outputs)
          trains_[output] = trains_[output] || trains_[input];
      }
      if (CanPack(step)) Pack(step);
      graph_.steps.push_back(std::move(step));
    }
    RemoveDeadSteps(graph_);
  }

 private:
  const Shape& shape(ValueId id) const { return graph_.values[id].shape; }

  bool CanPack(const Step& step) const {
    const std::string& name = step.operation->op().name;
    if (name != "Convolution" && name != "_fused_convolution") return false;
    const ValueId weight = step.inputs[1];
    return IsFusibleConvolution(graph_, step) && !step.is_cached && usage_.is_stable(weight) &&
           !trains_[weight] && Contains(kReals, graph_.values[weight].dtype);
  }

  void Pack(Step& step) {
    const std::string node = step.operation->node();
    Attrs attrs = step.operation->attrs();
    attrs["is_packed"] = FormatAttr(is_on_host_);
    Attrs packing = attrs;
    packing["tile_side"] = FormatAttr(int64_t{op::PackedTileSide(attrs, shape(step.inputs[0]))});

    std::vector<ValueId> sources = {step.inputs[1]};

    if (const Step* maker = Maker(sources[0]); maker != nullptr && MovesChannelsLast(*maker)) {
      sources = {maker->inputs[0]};

      packing.erase("layout");
    }
    if (const Step* maker = Maker(sources[0]); maker != nullptr && ScalesFilters(*maker)) {
      sources = {maker->inputs[0], Maker(maker->inputs[1])->inputs[0]};
      packing["is_scaled"] = FormatAttr(true);
    } else if (!is_on_host_) {
      return;  // cuDNN reads the one copy that there is.
    }

    for (const char* key : {"adds_residual", "act_type", "a_min", "a_max", "no_bias"})
      packing.erase(key);

    const auto [entry, is_new] = packed_.try_emplace({sources, packing});
    if (is_new) {
      const OperationPtr pack =
          Operation::Make(Op::Get("_pack_convolution_weight"), std::move(packing), node + "_pack");
      entry->second = graph_.AddStep(pack, std::move(sources), step.is_backward).outputs[0];
      graph_.steps.back().is_cached = true;
    }
    step.inputs[1] = entry->second;
    if (is_on_host_) step.operation = Operation::Make(Op::Get("_fused_convolution"), attrs, node);
  }

  const Step* Maker(ValueId id) const {
    return usage_.producer(id) == Usage::kNoStep ? nullptr : &steps_[usage_.producer(id)];
  }

  bool MovesChannelsLast(const Step& step) const {
    const Op& op = step.operation->op();
    if (!op.is_view && op.name != "transpose") return false;
    const Shape& from = shape(step.inputs[0]);
    const Shape& to = shape(step.outputs[0]);
    if (from.rank() != to.rank() || op::ChannelsLastShape(from) != to) return false;
    return op.is_view ? op::LayoutsCoincide(from)
                      : Shape(AttrOf<Ints>(step, "axes")) ==
                            op::ChannelsLastShape(op::AxisNumbers(from.rank()));
  }

  /// Whether it multiplies a weight by a view of a vector, with an item for each filter.
  bool ScalesFilters(const Step& step) const {
    if (step.operation->op().name != "broadcast_mul") return false;
    const Shape& weight = shape(step.outputs[0]);
    const Shape& scale = shape(step.inputs[1]);
    const Step* view = Maker(step.inputs[1]);
    return shape(step.inputs[0]) == weight && scale.rank() == weight.rank() &&
           scale[0] == weight[0] && view != nullptr && view->operation->op().is_view &&
           shape(view->inputs[0]) == Shape{weight[0]} && usage_.is_stable(view->inputs[0]);
  }

  Graph& graph_;
  const bool is_on_host_;
  const Usage usage_;
  const std::vector<Step> steps_;
  /// For each value that the graph came with, whether it depends on one that gets a gradient.
  std::vector<bool> trains_;
  /// By its sources and settings, so that layers that share a weight share that too.
  std::map<std::pair<std::vector<ValueId>, Attrs>, ValueId> packed_;
};

}  // namespace

void PackConvolutions(Graph& graph, Device device) {
  Packer(graph, device).Run();
  InferShapes(graph);
  InferTypes(graph);
}

}  // namespace plait::pass
