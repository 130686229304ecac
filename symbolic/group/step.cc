#include "symbolic/group/step.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "operator/sequence/offsets.h"
#include "symbolic/json.h"
#include "symbolic/pass/passes.h"

namespace plait::group {
namespace {

// Most shape rules need whole shapes, so a step is tried with these numbers of live sequences, and
// with this many rows in each that is passed whole. What differs depends on the batch.
constexpr int64_t kFewLive = 5;
constexpr int64_t kMoreLive = 7;
constexpr int64_t kRowsEach = 12;

std::vector<Link> ParseLinks(const std::string& text, const std::string& role) {
  std::vector<Link> links;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    Link link{Link::kRows, StrCat(role, links.size())};
    if (word == "sequences") {
      link.kind = Link::kSequences;
    } else if (role == "memory" && word == "vector") {
      link.kind = Link::kVector;
    } else if (role == "memory" && ParseAttr(word, link.constant)) {
      link.kind = Link::kConstant;
    } else {
      PLAIT_CHECK(word == "rows", "'", word, "' is no kind of ", role);
    }
    links.push_back(std::move(link));
  }
  return links;
}

Port::Use UseOf(const Graph& graph, ValueId variable) {
  Port::Use use = Port::kValue;
  for (const Graph::Step& step : graph.steps) {
    for (int i = 0; i < step.operation->num_inputs(); ++i) {
      const Port& port = step.operation->input(i);
      if (step.inputs[i] == variable && port.is_state() && use != Port::kState) use = port.use;
    }
  }
  return use;
}

/// Lets each know what the other does. Returns false if they disagree.
template <typename Fact>
bool Tie(Fact& a, Fact& b, bool& learned) {
  if (a == b) return true;
  if (!Merge(a, b)) return false;
  b = a;
  return learned = true;
}

bool TieRows(Shape& a, Shape& b, bool& learned) {
  Shape row = WithRows(a, Shape::kUnknown);
  Shape other = WithRows(b, Shape::kUnknown);
  return Tie(row, other, learned) && Merge(a, row) && Merge(b, row);
}

Shape Prefixed(const Shape& row) {
  if (!row.has_rank()) return row;
  Shape rows{Shape::kUnknown};
  for (const int64_t extent : row) rows.push_back(extent);
  return rows;
}

Shape Common(Shape a, const Shape& b) {
  if (a.has_rank() != b.has_rank() || a.rank() != b.rank()) return Shape::Unknown();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) a[axis] = Shape::kUnknown;
  }
  return a;
}

}  // namespace

Step::Step(const StepFields& fields, bool is_fed_tokens)
    : graph(FromJson(fields.step, "the step")),
      inputs(ParseLinks(fields.inputs, "input")),
      statics(ParseLinks(fields.statics, "static")),
      memories(ParseLinks(fields.memories, "memory")),
      outputs(ParseLinks(fields.outputs, "output")),
      nexts(memories),
      is_fed_tokens_(is_fed_tokens) {
  PLAIT_CHECK(!inputs.empty(), "there must be at least one sequence input");
  PLAIT_CHECK(!outputs.empty(), "the step must have at least one output");
  for (const Link& input : inputs) {
    PLAIT_CHECK(input.kind == inputs[0].kind, "either all inputs must be nested or none");
  }
  LinkVariables();
  LinkResults();
  Survey();
}

void Step::LinkVariables() {
  std::map<std::string, ValueId> unlinked;
  for (const Graph::Variable& variable : graph.variables) {
    PLAIT_CHECK(unlinked.emplace(variable.name, variable.value).second,
                "the step has two variables named '", variable.name, "'");
  }
  for (std::string name; unlinked.count(name = StrCat("parameter", parameters.size())) != 0;) {
    parameters.push_back({Link::kParameter, name});
  }
  // One that the step does not use is not in its graph.
  const auto find = [&](const std::string& name) {
    if (const auto found = unlinked.extract(name)) return found.mapped();
    graph.variables.push_back({name, graph.AddValue()});
    return graph.variables.back().value;
  };

  for (std::vector<Link>* links : {&inputs, &statics, &memories, &parameters}) {
    for (Link& link : *links) {
      link.data = find(link.name);
      if (link.has_offsets()) link.offsets = find(link.name + "_offsets");
      const Port::Use use = UseOf(graph, link.data);
      PLAIT_CHECK(use == Port::kValue || links == &parameters, "the step must not update '",
                  link.name, "' in place");
      const bool is_input = links == &inputs;
      if (link.kind != Link::kConstant && !(is_input && is_fed_tokens_)) {
        link.port = static_cast<int>(ports.size());
        ports.push_back({link.name, "", use});
        if (is_input || link.has_offsets()) ports.push_back({link.name + "_offsets", ""});
        if (is_input && link.has_offsets()) ports.push_back({link.name + "_sub_offsets", ""});
      }
      arrivals_.push_back(link);
    }
  }
  PLAIT_CHECK(unlinked.empty(), "nothing feeds the step's variable '", unlinked.begin()->first,
              "'");
}

void Step::LinkResults() {
  size_t count = 0;
  const auto next = [&] {
    PLAIT_CHECK(count < graph.outputs.size(), "the step has too few results");
    return graph.outputs[count++];
  };
  for (std::vector<Link>* links : {&outputs, &nexts}) {
    for (Link& link : *links) {
      link.data = next();
      if (link.has_offsets()) link.offsets = next();
    }
  }
  PLAIT_CHECK(count == graph.outputs.size(), "the step has too many results");
  int port = 0;
  for (Link& output : outputs)
    output.port = std::exchange(port, port + (output.has_offsets() ? 3 : 1));
}

void Step::Survey() {
  std::vector<bool> is_parameter(graph.values.size());
  std::vector<bool> is_dynamic(graph.values.size());
  for (const Link& parameter : parameters) is_parameter[parameter.data] = true;
  for (const Graph::Step& step : graph.steps) {
    const Op& op = step.operation->op();
    const auto takes = [&](const std::vector<bool>& marked) {
      return std::any_of(step.inputs.begin(), step.inputs.end(),
                         [&](ValueId id) { return marked[id]; });
    };
    const bool is_cheap = op.is_elementwise || op.is_view || !takes(is_parameter);
    if (!is_cheap && !op.has_dynamic_shape && op.specialize == nullptr) {
      costly.insert(costly.end(), step.outputs.begin(), step.outputs.end());
    }
    for (const ValueId id : step.outputs)
      is_dynamic[id] = op.has_dynamic_shape || takes(is_dynamic);
    blocks |= op.array_kernel != nullptr;
  }
  for (const Link& output : outputs) {
    has_dynamic_outputs |= output.has_offsets() || is_dynamic[output.data];
  }
}

bool Step::DrawsRandom(bool is_train) const {
  return std::any_of(graph.steps.begin(), graph.steps.end(), [&](const Graph::Step& step) {
    return step.operation->DrawsRandom(is_train);
  });
}

int64_t Step::CountSequences(Span<const Shape> in) const {
  for (size_t i = 0; i < arrivals_.size(); ++i) {
    const Link& link = arrivals_[i];
    if (link.port < 0) continue;
    int64_t count = Shape::kUnknown;
    if (i < inputs.size() || link.has_offsets()) {
      count = op::CountSequences(in[link.port + 1], ports[link.port + 1].name.c_str());
    } else if (link.kind == Link::kRows) {
      count = op::CountRows(in[link.port], link.name.c_str());
    }
    if (count != Shape::kUnknown) return count;
  }
  return Shape::kUnknown;
}

std::vector<Shape> Step::Seeds(Span<const Shape> in) const {
  std::vector<Shape> seeds;
  seeds.reserve(arrivals_.size());
  for (const Link& link : arrivals_) {
    Shape seed = link.port < 0 ? Shape::Unknown() : in[link.port];
    if (link.kind == Link::kVector) seed = Prefixed(seed);
    if (link.kind != Link::kParameter) {
      const Shape stated = WithRows(graph.values[link.data].shape, Shape::kUnknown);
      seed = WithRows(seed, Shape::kUnknown, link.name.c_str());
      PLAIT_CHECK(Merge(seed, stated), "in the step '", link.name, "' has shape ", stated,
                  ", but it would get ", seed);
    }
    seeds.push_back(std::move(seed));
  }
  return seeds;
}

std::vector<Shape> Step::Spread(Graph trial, const std::vector<Shape>& seeds, const Ties& ties,
                                int64_t live, int64_t packed_rows) const {
  const auto shape = [&](ValueId id) -> Shape& { return trial.values[id].shape; };
  for (size_t i = 0; i < arrivals_.size(); ++i) {
    const Link& link = arrivals_[i];
    const int64_t rows = link.has_offsets() ? packed_rows : live;
    shape(link.data) = link.kind == Link::kParameter ? seeds[i] : WithRows(seeds[i], rows);
    if (link.has_offsets()) shape(link.offsets) = {live + 1};
  }
  if (is_fed_tokens_) shape(inputs[0].data) = {live};
  if (is_fed_tokens_ && inputs.size() > 1) shape(inputs[1].data) = {live, live + 1};

  for (bool learned = true; std::exchange(learned, false);) {
    pass::InferShapes(trial);
    for (const auto& [a, b] : ties) {
      PLAIT_CHECK(Tie(shape(a), shape(b), learned), "a gradient of shape ", shape(a),
                  " does not fit its value, ", shape(b));
    }
    for (size_t i = 0; i < memories.size(); ++i) {
      Shape& now = shape(memories[i].data);
      Shape& next = shape(nexts[i].data);
      const bool fits =
          memories[i].has_offsets() ? TieRows(now, next, learned) : Tie(now, next, learned);
      PLAIT_CHECK(fits, "memory ", i, " has shape ", now, ", but its next value has ", next);
      // One whose rank has just come from its next value.
      if (!memories[i].has_offsets() && now.rank() > 0) now[0] = live;
    }
  }

  std::vector<Shape> shapes;
  shapes.reserve(trial.values.size());
  for (const Graph::Value& value : trial.values) shapes.push_back(value.shape);
  return shapes;
}

std::vector<Shape> Step::Try(const Graph& grown, const std::vector<Shape>& seeds, const Ties& ties,
                             int64_t live) const try {
  int64_t packed_rows = live * kRowsEach;
  std::vector<Shape> shapes;
  try {
    shapes = Spread(grown, seeds, ties, live, packed_rows);
  } catch (const Error&) {
    // A step may need sequences of certain lengths, as one that reshapes them does.
    packed_rows = Shape::kUnknown;
    shapes = Spread(grown, seeds, ties, live, packed_rows);
  }
  const int64_t rows = is_nested() ? packed_rows : live;
  for (const Link& output : outputs) {
    const int64_t found = op::CountRows(shapes[output.data], output.name.c_str());
    PLAIT_CHECK(output.has_offsets() || std::min(found, rows) == Shape::kUnknown || found == rows,
                "'", output.name, "' must have a row for each of the ", rows,
                is_nested() ? " rows of the target input" : " sequences", ", got shape ",
                shapes[output.data]);
  }
  return shapes;
} catch (const Error& error) {
  Fail("in the step, tried with ", live, " live sequences: ", error.what());
}

Outline Step::DrawOutline(const Graph& grown, const std::vector<Shape>& seeds,
                          const Ties& ties) const {
  const std::vector<Shape> few = Try(grown, seeds, ties, kFewLive);
  const std::vector<Shape> more = Try(grown, seeds, ties, kMoreLive);
  for (const Link& parameter : parameters) {
    PLAIT_CHECK(few[parameter.data] == more[parameter.data], "the step takes '", parameter.name,
                "' from outside, but its shape would follow the number of live sequences; pass it "
                "as a static input");
  }
  Outline outline;
  for (size_t id = 0; id < few.size(); ++id) {
    outline.shapes.push_back(Common(few[id], more[id]));
    outline.has_rows.push_back(few[id].known() && few[id].rank() > 0 && few[id][0] == kFewLive &&
                               more[id] == WithRows(few[id], kMoreLive));
  }
  return outline;
}

std::shared_ptr<const Outline> Step::FindOutline(const std::vector<Shape>& seeds) const {
  return outlines_.FindOrMake(seeds, [&] { return DrawOutline(graph, seeds, {}); });
}

std::shared_ptr<const std::vector<DType>> Step::FindTypes(Span<const DType> in) const {
  const std::vector<DType> given(in.begin(), in.begin() + ports.size());
  return types_.FindOrMake(given, [&] {
    Graph typed = graph;
    const auto dtype = [&](ValueId id) -> DType& { return typed.values[id].dtype; };
    bool has_all = true;
    for (const Link& link : arrivals_) {
      if (link.has_offsets()) dtype(link.offsets) = DType::kInt32;
      if (link.port < 0) continue;
      dtype(link.data) = given[link.port];
      has_all &= given[link.port] != DType::kUnknown;
    }
    for (size_t i = 0; is_fed_tokens_ && i < inputs.size(); ++i)
      dtype(inputs[i].data) = DType::kInt32;

    for (bool learned = true; std::exchange(learned, false);) {
      pass::InferTypes(typed);
      for (size_t i = 0; i < memories.size(); ++i) {
        PLAIT_CHECK(Tie(dtype(memories[i].data), dtype(nexts[i].data), learned), "memory ", i,
                    " has dtype ", dtype(memories[i].data), ", but its next value has ",
                    dtype(nexts[i].data));
      }
      // A memory that follows from nothing but itself, as a counter does, has the default dtype.
      for (const Link& memory : memories) {
        if (learned || !has_all || dtype(memory.data) != DType::kUnknown) continue;
        dtype(memory.data) = DType::kFloat32;
        learned = true;
      }
    }
    std::vector<DType> dtypes;
    dtypes.reserve(typed.values.size());
    for (const Graph::Value& value : typed.values) dtypes.push_back(value.dtype);
    return dtypes;
  });
}

std::shared_ptr<const Outline> Step::Infer(Shapes& shapes) const {
  const int64_t count = CountSequences(shapes.inputs());
  auto outline = FindOutline(Seeds(shapes.inputs()));
  for (size_t i = 0; i < arrivals_.size(); ++i) {
    const Link& link = arrivals_[i];
    if (link.port < 0) continue;
    Shape shape = outline->shapes[link.data];
    if (i < inputs.size() || link.has_offsets()) {
      shapes.SetIn(link.port + 1, {count == Shape::kUnknown ? count : count + 1});
      shape = WithRows(shape, Shape::kUnknown);
    } else if (link.kind == Link::kRows) {
      shape = WithRows(shape, count);
    } else if (link.kind == Link::kVector && shape.rank() > 0) {
      shape = Shape(Ints(shape.begin() + 1, shape.end()));
    }
    if (i < inputs.size() && is_nested()) {
      op::CountSequences(shapes.in(link.port + 2), ports[link.port + 2].name.c_str());
    }
    shapes.SetIn(link.port, shape);
  }
  return outline;
}

std::shared_ptr<const std::vector<DType>> Step::Infer(Types& types) const {
  auto dtypes = FindTypes(types.inputs());
  for (const Link& link : arrivals_) {
    if (link.port >= 0) types.SetIn(link.port, (*dtypes)[link.data]);
  }
  return dtypes;
}

}  // namespace plait::group
