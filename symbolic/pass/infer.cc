#include "symbolic/old_pooling.h"
#include "symbolic/pass/passes.h"

namespace plait::pass {
namespace {

bool IsKnown(const Shape& shape) { return shape.known(); }
bool IsKnown(DType dtype) { return dtype != DType::kUnknown; }

template <typename Fact>
class Propagation {
 public:
  Propagation(Graph& graph, Fact Graph::Value::*field)
      : graph_(graph), field_(field), settled_(graph.steps.size()) {}

  void Run() {
    const size_t count = graph_.steps.size();
    while (std::exchange(learned_, false)) {
      for (size_t i = 0; i < count; ++i) Visit(i);
      for (size_t i = count; i-- > 0;) Visit(i);
    }
  }

 private:
  using Facts = SmallVector<Fact, 6>;

  void Visit(size_t index) {
    if (settled_[index]) return;
    const Graph::Step& step = graph_.steps[index];
    Facts in = Gather(step.inputs);
    Facts out = Gather(step.outputs);
    // A rule has checked everything only once it has seen all its inputs whole.
    const auto known = [](const Fact& fact) { return IsKnown(fact); };
    const bool saw_all = std::all_of(in.begin(), in.end(), known);
    try {
      step.operation->Infer(in, out);
      Scatter(in, step.inputs);
      Scatter(out, step.outputs);
    } catch (const Error& error) {
      std::vector<Shape> shapes;
      shapes.reserve(step.inputs.size());
      for (const Graph::ValueId input : step.inputs) shapes.push_back(graph_.values[input].shape);
      Fail(step.operation->Blame(shapes), error.what());
    }
    settled_[index] = saw_all && std::all_of(out.begin(), out.end(), known);
  }

  Facts Gather(const std::vector<Graph::ValueId>& ids) const {
    Facts facts;
    for (const Graph::ValueId id : ids) facts.push_back(graph_.values[id].*field_);
    return facts;
  }

  void Scatter(const Facts& facts, const std::vector<Graph::ValueId>& ids) {
    for (size_t i = 0; i < ids.size(); ++i) {
      Fact& known = graph_.values[ids[i]].*field_;
      const Fact before = known;
      PLAIT_CHECK(Merge(known, facts[i]), "one value feeds two inputs, which need ", known, " and ",
                  facts[i]);
      learned_ |= known != before;
    }
  }

  Graph& graph_;
  Fact Graph::Value::*const field_;
  std::vector<bool> settled_;
  bool learned_ = true;
};

void SpreadShapes(Graph& graph) { Propagation(graph, &Graph::Value::shape).Run(); }

bool FitsRoundedUp(Graph& graph) {
  SettleRounding(graph, /*up=*/true);
  try {
    SpreadShapes(graph);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void InferShapes(Graph& graph) {
  if (!HasEitherRounding(graph)) return SpreadShapes(graph);
  std::vector<Graph::Value> given = graph.values;
  try {
    SpreadShapes(graph);
  } catch (const Error&) {
    Graph old = graph;
    old.values = std::move(given);
    if (!FitsRoundedUp(old)) throw;
    WarnOfOldRounding("the graph");
    graph = std::move(old);
  }
}

void InferTypes(Graph& graph) { Propagation(graph, &Graph::Value::dtype).Run(); }

void CheckInputs(const Graph& graph) {
  for (const Graph::Step& step : graph.steps) {
    SmallVector<Shape, 6> shapes;
    SmallVector<DType, 6> dtypes;
    for (const Graph::ValueId input : step.inputs) {
      const auto& [shape, dtype] = graph.values[input];
      if (!IsKnown(shape) || !IsKnown(dtype)) break;
      shapes.push_back(shape);
      dtypes.push_back(dtype);
    }
    try {
      if (shapes.size() == step.inputs.size()) step.operation->CheckInputs(shapes, dtypes);
      for (const Graph::ValueId output : step.outputs) {
        const auto& [shape, dtype] = graph.values[output];
        if (IsKnown(shape) && IsKnown(dtype)) CountBytes(shape, dtype);  // Fails if too large.
      }
    } catch (const Error& error) {
      Fail(step.operation->Blame(shapes), error.what());
    }
  }
}

}  // namespace plait::pass
