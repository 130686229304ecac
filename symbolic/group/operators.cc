// The operators that hold a step. Their attributes decide their inputs and outputs, so each set of
// attributes makes an operator of its own, which keeps what it has worked out about the step.

#include <algorithm>
#include <utility>

#include "operator/registry.h"
#include "operator/sequence/offsets.h"
#include "symbolic/group/generation.h"
#include "symbolic/group/recurrence.h"

namespace plait::group {
namespace {

template <typename Params>
struct ParamsWithStep : dmlc::Parameter<Params>, StepFields {
  static Params From(const Attrs& attrs) {
    Params params;
    try {
      params.Init(attrs, dmlc::parameter::kAllowHidden);
    } catch (const dmlc::Error& error) {
      const std::string_view message = error.what();
      Fail(message.substr(0, std::min(message.find('\n'), message.find(", Possible Arguments"))));
    }
    return params;
  }

  void DeclareStep(dmlc::parameter::ParamManagerSingleton<Params>* manager) {
    this->DECLARE(manager, "step", step).describe("The step's graph, as JSON.");
    this->DECLARE(manager, "inputs", inputs).describe("The kind of each of its inputs.");
    this->DECLARE(manager, "statics", statics).set_default("").describe("Of each static input.");
    this->DECLARE(manager, "memories", memories).set_default("").describe("Of each memory.");
    this->DECLARE(manager, "outputs", outputs).describe("Of each output.");
  }
};

template <bool kIsGradient>
struct GroupParams : ParamsWithStep<GroupParams<kIsGradient>> {
  bool reverse;
  int64_t target_input;
  Ints reached;
  PLAIT_PARAMS(GroupParams) {
    this->DeclareStep(manager);
    this->DECLARE(manager, "reverse", reverse).set_default(false).describe("Starts from the end.");
    this->DECLARE(manager, "target_input", target_input)
        .set_default(0)
        .describe("The input whose rows the outputs follow.");
    if (!kIsGradient) return;
    this->DECLARE(manager, "reached", reached).describe("The step's outputs that have a gradient.");
  }
};

struct GenerateParams : ParamsWithStep<GenerateParams>, SearchSettings {
  int select;
  std::string hooks;
  PLAIT_PARAMS(GenerateParams) {
    DeclareStep(manager);
    DMLC_DECLARE_FIELD(bos_id).set_range(0, INT32_MAX).describe("The token before the first.");
    DMLC_DECLARE_FIELD(eos_id).describe("The token that ends a hypothesis.");
    DMLC_DECLARE_FIELD(beam_size).set_lower_bound(1).describe("The hypotheses of each source.");
    DMLC_DECLARE_FIELD(num_results).set_range(1, INT32_MAX).describe("The results of each.");
    DMLC_DECLARE_FIELD(max_length).set_lower_bound(1).describe("The most tokens in a result.");
    DMLC_DECLARE_FIELD(select).add_enum("max", 0).add_enum("sample", 1).describe("How to choose.");
    DMLC_DECLARE_FIELD(log_prob).describe("Whether a token scores the logarithm of its value.");
    DMLC_DECLARE_FIELD(hooks).set_default("").describe("Names the functions that steer it.");
  }
};

using OpPtr = std::shared_ptr<const Op>;

/// Binding a graph, and each imperative call, ask for the operator again. One that runs Python may
/// have state, and is not shared.
template <OpPtr (*kMake)(const Attrs&)>
OpPtr Shared(const Attrs& attrs) {
  static auto* const made = new Memo<Attrs, Op>();
  if (OpPtr op = made->Find(attrs)) return op;
  OpPtr op = kMake(attrs);
  if (!op->array_kernel) made->Add(attrs, op);
  return op;
}

/// A new operator that passes for the registered one, and takes the step's inputs.
std::shared_ptr<Op> Begin(const char* name, const Step& step) {
  const Op& registered = Op::Get(name);
  auto op = std::make_shared<Op>();
  op->name = registered.name;
  op->fields = registered.fields;
  op->specialize = registered.specialize;
  op->make_params = [] { return std::shared_ptr<void>(); };
  op->inputs = step.ports;
  return op;
}

template <typename Params>
std::shared_ptr<const Group> MakeGroup(const Params& p) {
  const std::shared_ptr<const Group> group(
      new Group{{p, /*is_fed_tokens=*/false}, p.reverse, static_cast<size_t>(p.target_input)});
  PLAIT_CHECK(group->target_input < group->step.inputs.size(), "target_input is ", p.target_input,
              ", but the inputs are numbered 0 to ", group->step.inputs.size() - 1);
  return group;
}

/// Adds what follows for the inputs of a group, and returns what does for all its outputs.
std::vector<Shape> InferGroup(const Group& group, Shapes& s) {
  const Step& step = group.step;
  const bool saw_all = std::all_of(s.inputs().begin(), s.inputs().begin() + step.ports.size(),
                                   [](const Shape& shape) { return shape.known(); });
  const auto outline = step.Infer(s);
  const auto rows_of = [&](size_t input) { return op::CountRows(s.in(step.inputs[input].port)); };
  const int64_t slots = step.is_nested() ? op::CountSequences(s.in(2)) : rows_of(0);
  std::vector<Shape> shapes;
  for (const Link& output : step.outputs) {
    const int64_t rows = output.has_offsets() ? Shape::kUnknown : rows_of(group.target_input);
    shapes.push_back(WithRows(outline->shapes[output.data], rows));
    if (!output.has_offsets()) continue;
    shapes.push_back(op::OffsetsShape(step.CountSequences(s.inputs())));
    shapes.push_back(op::OffsetsShape(slots));
  }
  // Until all inputs are known, a value may turn out to have rows after all.
  const Shape none = saw_all ? Shape{0} : Shape::Unknown();
  for (const ValueId id : step.costly) {
    shapes.push_back(outline->has_rows[id] ? WithRows(outline->shapes[id], slots) : none);
  }
  if (group.saves_key()) shapes.push_back({2});
  return shapes;
}

std::vector<DType> InferGroup(const Group& group, Types& t) {
  const auto found = group.step.Infer(t);
  std::vector<DType> dtypes;
  for (const Link& output : group.step.outputs) {
    dtypes.push_back((*found)[output.data]);
    if (output.has_offsets()) dtypes.insert(dtypes.end(), 2, DType::kInt32);
  }
  for (const ValueId id : group.step.costly) dtypes.push_back((*found)[id]);
  if (group.saves_key()) dtypes.push_back(DType::kInt64);
  return dtypes;
}

void AddHiddenPorts(const Group& group, std::vector<Port>& ports) {
  for (int i = 0; i < group.num_hidden(); ++i) ports.push_back({StrCat("saved", i), ""});
}

Exprs GroupGradient(const Group& group, Backward& b) {
  const Step& step = group.step;
  Exprs inputs(b.num_inputs());
  for (int i = 0; i < b.num_inputs(); ++i) inputs[i] = b.x(i);
  for (int i = 0; i < group.num_hidden(); ++i) inputs.push_back(b.y(group.num_visible() + i));
  Ints reached;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (!b.has_dy(step.outputs[i].port)) continue;
    reached.push_back(static_cast<int64_t>(i));
    inputs.push_back(b.dy(step.outputs[i].port));
  }
  Attrs attrs = b.attrs();
  attrs["reached"] = FormatAttr(reached);
  const Exprs all = b.Apply("_recurrent_group_grad", inputs, attrs);

  Exprs gradients(all.size());  // Offsets and states get none.
  for (const auto* links : {&step.inputs, &step.statics, &step.memories, &step.parameters}) {
    for (const Link& link : *links) {
      if (link.port >= 0 && !step.ports[link.port].is_state())
        gradients[link.port] = all[link.port];
    }
  }
  return gradients;
}

OpPtr MakeRecurrentGroup(const Attrs& attrs) {
  const auto group = MakeGroup(GroupParams<false>::From(attrs));
  const Step& step = group->step;
  auto op = Begin("_recurrent_group", step);
  for (const Link& output : step.outputs) {
    const std::string name = step.outputs.size() == 1 ? "output" : output.name;
    op->outputs.push_back({name, ""});
    if (!output.has_offsets()) continue;
    op->outputs.push_back({name + "_offsets", ""});
    op->outputs.push_back({name + "_sub_offsets", ""});
  }
  AddHiddenPorts(*group, op->outputs);
  op->num_visible_outputs = [group](const void*) { return group->num_visible(); };
  const auto infer = [group](const void*, auto& facts) {
    const auto outputs = InferGroup(*group, facts);
    for (int i = 0; i < facts.num_outputs(); ++i) facts.SetOut(i, outputs[i]);
  };
  op->infer_shape = infer;
  op->infer_type = infer;
  op->has_dynamic_shape = step.has_dynamic_outputs;
  op->draws_random = [group](const void*, bool train) { return group->step.DrawsRandom(train); };
  op->gradient = [group](const void*, Backward& b) { return GroupGradient(*group, b); };
  Workspace::Attach(
      *op, [group](Workspace& w) { RunForward(*group, w); }, step.blocks);
  return op;
}

OpPtr MakeRecurrentGroupGrad(const Attrs& attrs) {
  const auto params = GroupParams<true>::From(attrs);
  const auto group = MakeGroup(params);
  const Step& step = group->step;
  auto op = Begin("_recurrent_group_grad", step);
  for (Port& port : op->inputs) {
    port.use = Port::kValue;
    op->outputs.push_back({port.name + "_grad", ""});
  }
  AddHiddenPorts(*group, op->inputs);
  std::vector<bool> reached;
  for (const Link& output : step.outputs) {
    const auto index = static_cast<int64_t>(reached.size());
    reached.push_back(std::count(params.reached.begin(), params.reached.end(), index) > 0);
    if (reached.back()) op->inputs.push_back({output.name + "_grad", ""});
  }
  const auto infer = [group, reached](const void*, auto& facts) {
    const auto outputs = InferGroup(*group, facts);
    int port = 0;
    for (; port < facts.num_outputs(); ++port) facts.Tie(port, port);
    for (int i = 0; i < group->num_hidden(); ++i)
      facts.SetIn(port++, outputs[group->num_visible() + i]);
    for (size_t i = 0; i < reached.size(); ++i) {
      if (reached[i]) facts.SetIn(port++, outputs[group->step.outputs[i].port]);
    }
  };
  op->infer_shape = infer;
  op->infer_type = infer;
  Workspace::Attach(
      *op, [=](Workspace& w) { RunBackward(*group, reached, w); }, step.blocks);
  return op;
}

void CheckGenerator(const Generator& generator) {
  const Step& step = generator.step;
  const SearchSettings& settings = generator.settings;
  PLAIT_CHECK(settings.num_results <= settings.beam_size, "num_results, ", settings.num_results,
              ", must not exceed beam_size, ", settings.beam_size);
  PLAIT_CHECK(!generator.samples || settings.beam_size == 1,
              "select='sample' needs a beam_size of 1, got ", settings.beam_size);
  PLAIT_CHECK(!generator.samples || !generator.hooks->restrict,
              "restrict is for a search, and cannot go with select='sample'");
  PLAIT_CHECK(!generator.is_selective() || generator.hooks->restrict,
              "a selective step needs restrict to give its candidates");
  PLAIT_CHECK(step.inputs.size() <= 2 && !step.is_nested(),
              "the step's inputs must be the tokens, and perhaps the candidates");
  for (const Link& output : step.outputs) {
    PLAIT_CHECK(!output.has_offsets(), "the step's '", output.name,
                "' must have a row for each hypothesis, not a sequence");
  }
  const auto tells_count = [](const Link& link) {
    return link.kind == Link::kRows || link.has_offsets();
  };
  PLAIT_CHECK(
      !step.statics.empty() || std::any_of(step.memories.begin(), step.memories.end(), tells_count),
      "there must be a static input or a boot array, to tell the number of sources");
}

void InferGenerator(const Generator& generator, Shapes& s) {
  const Step& step = generator.step;
  const auto outline = step.Infer(s);
  const Shape& values = outline->shapes[step.outputs[0].data];
  PLAIT_CHECK(!values.has_rank() || values.rank() == 2,
              "the step must give a matrix with a column for each token, got shape ", values);
  const int64_t sources = step.CountSequences(s.inputs());
  const int64_t results = generator.settings.num_results;
  s.SetOut(Generator::kIds, {Shape::kUnknown});
  s.SetOut(
      Generator::kOffsets,
      {sources == Shape::kUnknown ? sources : CountBytes({sources, results}, DType::kUint8) + 1});
  s.SetOut(Generator::kScores, {sources, results});
  if (generator.num_further() == 0) return;
  for (int i = 0; i < generator.num_further(); ++i) {
    s.SetOut(Generator::kFirstFurther + i,
             WithRows(outline->shapes[step.outputs[i + 1].data], Shape::kUnknown));
  }
  s.SetOut(s.num_outputs() - 1, op::OffsetsShape(sources));
}

void InferGenerator(const Generator& generator, Types& t) {
  const Step& step = generator.step;
  const auto dtypes = step.Infer(t);
  const DType values = (*dtypes)[step.outputs[0].data];
  PLAIT_CHECK(values == DType::kUnknown || Contains(kFloats, values),
              "the step must give the tokens' values as floats, got ", values);
  t.SetOut(Generator::kIds, DType::kInt32);
  t.SetOut(Generator::kOffsets, DType::kInt32);
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    t.SetOut(Generator::kScores + static_cast<int>(i), (*dtypes)[step.outputs[i].data]);
  }
  if (generator.num_further() > 0) t.SetOut(t.num_outputs() - 1, DType::kInt32);
}

OpPtr MakeGenerate(const Attrs& attrs) {
  const auto p = GenerateParams::From(attrs);
  const std::shared_ptr<const Generator> generator(
      new Generator{{p, /*is_fed_tokens=*/true},
                    p,
                    p.select == 1,
                    p.hooks.empty() ? std::make_shared<const Hooks>() : FindHooks(p.hooks)});
  CheckGenerator(*generator);
  auto op = Begin("_generate", generator->step);
  op->outputs = {{"ids", ""}, {"offsets", ""}, {"scores", ""}};
  for (int i = 1; i <= generator->num_further(); ++i)
    op->outputs.push_back({StrCat("output", i), ""});
  if (generator->num_further() > 0) op->outputs.push_back({"best_offsets", ""});
  const auto infer = [generator](const void*, auto& facts) { InferGenerator(*generator, facts); };
  op->infer_shape = infer;
  op->infer_type = infer;
  op->has_dynamic_shape = true;
  op->draws_random = [generator](const void*, bool) {
    return generator->samples || generator->step.DrawsRandom(/*is_train=*/false);
  };
  op->gradient = [](const void*, Backward&) { return Exprs{}; };
  Workspace::Attach(
      *op, [generator](Workspace& w) { Generate(*generator, w); },
      generator->step.blocks || !p.hooks.empty());
  return op;
}

PLAIT_OP(_recurrent_group, GroupParams<false>)
    .Doc("Runs a step for each row, or each sub-sequence, of packed sequences.")
    .Specialize(Shared<MakeRecurrentGroup>,
                "The sequence inputs, static inputs and boot values, each followed by any "
                "offsets, and then the step's parameters.");

PLAIT_OP(_recurrent_group_grad, GroupParams<true>)
    .Doc("The gradients of the inputs of `_recurrent_group`.")
    .Specialize(
        Shared<MakeRecurrentGroupGrad>,
        "Its inputs, its hidden outputs, and the gradients of the outputs that are reached.");

PLAIT_OP(_generate, GenerateParams)
    .Doc("Runs a step on the tokens that it has chosen, greedily, at random or by beam search.")
    .Specialize(Shared<MakeGenerate>,
                "The static inputs and boot values, each followed by any offsets, and then the "
                "step's parameters.");

}  // namespace
}  // namespace plait::group
