// The attributes, shapes and gradient of `RNN`. Its kernels are in `stack.h`.

#include <algorithm>
#include <optional>
#include <string>

#include "operator/by_type.h"
#include "operator/recurrent/operands.h"
#include "operator/recurrent/squash_params.h"
#include "operator/recurrent/stack.h"
#include "operator/registry.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"

namespace plait::op::rnn {
namespace {

constexpr int kAbsent = StackPorts::kAbsent;
constexpr int64_t kUnknown = Shape::kUnknown;

enum Mode { kRnnRelu, kRnnTanh, kLstm, kGru };
enum GruVariant { kResetAfter, kResetBefore };

struct RnnParams : dmlc::Parameter<RnnParams> {
  int state_size;
  int num_layers;
  bool bidirectional;
  int mode;
  Scalar p;
  bool state_outputs;
  std::optional<int64_t> projection_size;
  std::optional<double> lstm_state_clip_min;
  std::optional<double> lstm_state_clip_max;
  bool lstm_state_clip_nan;
  bool use_sequence_length;
  bool packed;
  bool use_state;
  bool input_projected;
  bool reverse;
  std::optional<std::string> act;
  int gate_act;
  int state_act;
  bool peephole;
  int gru_variant;
  PLAIT_PARAMS(RnnParams) {
    const auto off = [](auto& field, const char* doc) { field.set_default(false).describe(doc); };
    const auto none = [](auto& field, const char* doc) { field.set_default({}).describe(doc); };
    DMLC_DECLARE_FIELD(state_size).set_range(1, kMostUnits).describe("The units of a direction.");
    DMLC_DECLARE_FIELD(num_layers).set_range(1, kMostLayers).describe("The number of layers.");
    off(DMLC_DECLARE_FIELD(bidirectional), "Each layer walks both ways, and joins the outputs.");
    DMLC_DECLARE_FIELD(mode)
        .add_enum("rnn_relu", kRnnRelu)
        .add_enum("rnn_tanh", kRnnTanh)
        .add_enum("lstm", kLstm)
        .add_enum("gru", kGru)
        .describe("The kind of cell.");
    DMLC_DECLARE_FIELD(p).set_default(0).describe("The rate of dropout between layers.");
    off(DMLC_DECLARE_FIELD(state_outputs), "Also gives the last states.");
    none(DMLC_DECLARE_FIELD(projection_size), "An LSTM projects its output to this width.");
    none(DMLC_DECLARE_FIELD(lstm_state_clip_min), "The least value of an LSTM's cell.");
    none(DMLC_DECLARE_FIELD(lstm_state_clip_max), "The greatest value of an LSTM's cell.");
    off(DMLC_DECLARE_FIELD(lstm_state_clip_nan), "Clipping turns NaN into the least value.");
    off(DMLC_DECLARE_FIELD(use_sequence_length), "Takes the length of each padded sequence.");
    off(DMLC_DECLARE_FIELD(packed), "Takes rows with no padding, and their offsets.");
    off(DMLC_DECLARE_FIELD(use_state),
        "With packed, takes first states in place of zeros. Passing state sets it.");
    off(DMLC_DECLARE_FIELD(input_projected),
        "The data is the gates' input terms already, so there is no input weight or input bias.");
    off(DMLC_DECLARE_FIELD(reverse), "Walks each sequence from its last step.");
    none(DMLC_DECLARE_FIELD(act),
         "The function of the candidate: sigmoid, tanh, relu or linear. By default it is tanh, or "
         "relu in mode rnn_relu.");
    DescribeSquash(DMLC_DECLARE_FIELD(gate_act), kSigmoid, kGateActDoc);
    DescribeSquash(DMLC_DECLARE_FIELD(state_act), kTanh, kStateActDoc);
    off(DMLC_DECLARE_FIELD(peephole), "Lets an LSTM's gates see its cell.");
    DMLC_DECLARE_FIELD(gru_variant)
        .add_enum("reset_after", kResetAfter)
        .add_enum("reset_before", kResetBefore)
        .set_default(kResetAfter)
        .describe("Whether a GRU's reset gate acts after the recurrent product or before it.");
  }

  // Far above any real use, and low enough that no product of them overflows.
  static constexpr int kMostUnits = 1 << 28;
  static constexpr int kMostLayers = 1 << 20;

  bool has_state() const { return !packed || use_state; }
  bool has_state_cell() const { return has_state() && mode == kLstm; }
  /// A single layer has no place for it.
  double dropout() const { return num_layers > 1 ? p.As<double>() : 0; }

  int CandidateSquash() const {
    if (!act) return mode == kRnnRelu ? kRelu : kTanh;
    const auto* const found = std::find(kSquashNames.begin(), kSquashNames.end(), *act);
    PLAIT_CHECK(found != kSquashNames.end(), "act must be one of ", StrJoin(kSquashNames), ", got ",
                *act);
    return static_cast<int>(found - kSquashNames.begin());
  }

  /// The gradient takes the same inputs, less the states.
  Stack AsStack(bool is_gradient) const {
    const CellKind gru =
        gru_variant == kResetAfter ? CellKind::kGruResetAfter : CellKind::kGruResetBefore;
    const CellKind other = mode == kLstm ? CellKind::kLstm : CellKind::kPlain;
    const LayerForm form{mode == kGru ? gru : other,
                         state_size,
                         {CandidateSquash(), gate_act, state_act},
                         input_projected,
                         projection_size.value_or(0),
                         bidirectional ? 2 : 1,
                         reverse,
                         {lstm_state_clip_min.has_value(), lstm_state_clip_nan,
                          lstm_state_clip_min.value_or(0), lstm_state_clip_max.value_or(0)}};
    int next = 2;
    const auto port = [&](bool is_present) { return is_present ? next++ : kAbsent; };
    const StackPorts ports{port(has_state() && !is_gradient),
                           port(has_state_cell() && !is_gradient),
                           port(use_sequence_length),
                           port(packed),
                           port(peephole),
                           next};
    return {form, num_layers, dropout(), ports};
  }
};

void CheckAttributes(const RnnParams& p) {
  p.CandidateSquash();
  const auto rate = p.p.As<double>();
  PLAIT_CHECK(rate >= 0 && rate <= 1, "p must be from 0 to 1, got ", rate);
  const auto needs_lstm = [&](bool is_used, const char* name) {
    PLAIT_CHECK(!is_used || p.mode == kLstm, name, " needs mode lstm");
  };
  needs_lstm(p.peephole, "peephole");
  needs_lstm(p.projection_size.has_value(), "projection_size");
  needs_lstm(p.lstm_state_clip_min.has_value(), "lstm_state_clip_min");
  PLAIT_CHECK(p.gru_variant == kResetAfter || p.mode == kGru, "gru_variant needs mode gru");
  const int64_t projection = p.projection_size.value_or(1);
  PLAIT_CHECK(projection >= 1 && projection <= RnnParams::kMostUnits,
              "projection_size must be from 1 to ", RnnParams::kMostUnits, ", got ", projection);
  PLAIT_CHECK(p.lstm_state_clip_min.has_value() == p.lstm_state_clip_max.has_value(),
              "lstm_state_clip_min and lstm_state_clip_max must be given together");
  PLAIT_CHECK(!p.lstm_state_clip_min || *p.lstm_state_clip_min <= *p.lstm_state_clip_max,
              "lstm_state_clip_min must not exceed lstm_state_clip_max, got ",
              *p.lstm_state_clip_min, " and ", *p.lstm_state_clip_max);
  PLAIT_CHECK(!(p.packed && p.use_sequence_length),
              "packed data has its lengths in offsets, so it cannot use_sequence_length");
  PLAIT_CHECK(!(p.reverse && p.bidirectional), "reverse needs one direction, not bidirectional");
  PLAIT_CHECK(!p.input_projected || (p.num_layers == 1 && !p.bidirectional),
              "input_projected needs one layer and one direction");
}

/// The shapes of the four outputs. On the way, it infers those of the inputs in `stack.ports`.
/// `output` is what is known of the first.
std::array<Shape, 4> InferStack(const RnnParams& p, const Stack& stack, Shapes& s,
                                const Shape& output) {
  const LayerForm& form = stack.form;
  const StackPorts& ports = stack.ports;
  const int rank = p.packed ? 2 : 3;
  PLAIT_CHECK(!s.in(0).has_rank() || s.in(0).rank() == rank, "data must be ",
              p.packed ? "(rows, features) when packed" : "(steps, sequences, features)",
              ", got shape ", s.in(0));
  Shape data(Ints(rank, kUnknown));
  if (output.has_rank() && output.rank() == rank) data = output;
  data[rank - 1] = form.input_projected ? form.gates() : kUnknown;
  s.SetIn(0, data);

  int64_t sequences = p.packed ? CountSequences(s.in(ports.offsets)) : s.in(0)[1];
  const auto learn = [&](int port, int port_rank, int axis) {
    if (sequences != kUnknown || port == kAbsent || s.in(port).rank() != port_rank) return;
    sequences = s.in(port)[axis];
  };
  learn(ports.state, 3, 1);
  learn(ports.state_cell, 3, 1);
  learn(ports.sequence_length, 1, 0);
  if (!p.packed) s.SetIn(0, {kUnknown, sequences, kUnknown});

  const auto set = [&](int port, const Shape& shape) {
    if (port != kAbsent) s.SetIn(port, shape);
  };
  const int64_t features = s.in(0)[rank - 1];
  const Shape h{stack.passes(), sequences, form.h_width()};
  const Shape c{stack.passes(), sequences, form.c_width()};
  set(1, {features == kUnknown ? kUnknown : stack.CountParameters(features)});
  set(ports.state, h);
  set(ports.state_cell, c);
  set(ports.sequence_length, {sequences});
  set(ports.offsets, OffsetsShape(sequences));
  set(ports.peepholes, {stack.passes(), 3, form.size});

  const auto rows_of = [&](int64_t width) {
    Shape shape = s.in(0);
    shape[rank - 1] = width;
    return shape;
  };
  return {rows_of(form.y_width()), h, c, rows_of(stack.kept_width())};
}

void RnnShape(const RnnParams& p, Shapes& s) {
  const auto outputs = InferStack(p, p.AsStack(/*is_gradient=*/false), s, s.out(0));
  for (int i = 0; i < 4; ++i) s.SetOut(i, outputs[i]);
}

void RnnGradShape(const RnnParams& p, Shapes& s) {
  const Stack stack = p.AsStack(/*is_gradient=*/true);
  const auto outputs = InferStack(p, stack, s, Shape::Unknown());
  for (int i = 0; i < 4; ++i) s.SetIn(stack.ports.end + i, outputs[i]);
  s.SetOut(0, s.in(0));
  s.SetOut(1, s.in(1));
  s.SetOut(2, outputs[1]);
  s.SetOut(3, outputs[2]);
  s.SetOut(4, {p.peephole ? stack.passes() : 0, 3, p.state_size});
}

/// Lengths and offsets may have any dtype. Lengths take that of the rest if nothing else decides,
/// but offsets do not, since 16-bit floats could not count the rows.
template <bool kIsGradient>
void RnnType(const RnnParams& p, Types& t) {
  const StackPorts ports = p.AsStack(kIsGradient).ports;
  const int whole = std::max(ports.sequence_length, ports.offsets);
  const int inputs = t.num_inputs() - (kIsGradient ? 1 : 0);
  const int outputs = t.num_outputs() - (kIsGradient ? 0 : 1);
  const DType dtype = ShareType(t, inputs, outputs, whole);
  kIsGradient ? t.SetIn(inputs, WideType(dtype)) : t.SetOut(outputs, WideType(dtype));
  if (p.use_sequence_length && t.in(whole) == DType::kUnknown) t.SetIn(whole, dtype);
}

Exprs RnnGrad(const RnnParams& p, Backward& b) {
  const StackPorts ports = p.AsStack(/*is_gradient=*/false).ports;
  Exprs inputs;
  for (int i = 0; i < ports.end; ++i) {
    if (i != ports.state && i != ports.state_cell) inputs.push_back(b.x(i));
  }
  inputs.insert(inputs.end(), {b.dy(0), b.dy(1), b.dy(2), b.y(3)});
  const Exprs all = b.Apply("_rnn_grad", inputs, b.attrs());
  Exprs gradients(ports.end);
  const std::array<int, 5> places{0, 1, ports.state, ports.state_cell, ports.peepholes};
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] != kAbsent) gradients[places[i]] = all[i];
  }
  return gradients;
}

template <typename T>
void RnnKernel(const RnnParams& p, const KernelCall& k) {
  StackForward<T>(p.AsStack(/*is_gradient=*/false), k);
}

template <typename T>
void RnnGradKernel(const RnnParams& p, const KernelCall& k) {
  StackBackward<T>(p.AsStack(/*is_gradient=*/true), k);
}

template <bool kIsGradient>
OpBuilder<RnnParams> Declare(const char* name) {
  OpBuilder<RnnParams> op(name);
  op.Input("data", "(steps, sequences, features), or (rows, features) when packed.")
      .Input("parameters",
             "A vector: the input, recurrent and projection weights of each layer and direction, "
             "and then their input and recurrent biases.");
  if (!kIsGradient) {
    op.OptionalInput("state", "(layers x directions, sequences, output width): the first h.",
                     [](const RnnParams& p) { return p.has_state(); })
        .OptionalInput("state_cell", "(layers x directions, sequences, state_size): the first c.",
                       [](const RnnParams& p) { return p.has_state_cell(); });
  }
  return op
      .OptionalInput("sequence_length", "(sequences,): the steps of each that are not padding.",
                     [](const RnnParams& p) { return p.use_sequence_length; })
      .OptionalInput("offsets", "(sequences + 1,): the row where each starts, and then the end.",
                     [](const RnnParams& p) { return p.packed; })
      .OptionalInput(
          "peepholes",
          "(layers x directions, 3, state_size): for the input, forget and output gates.",
          [](const RnnParams& p) { return p.peephole; })
      .StartsAs(R"(["zero", {}])")
      .Check(CheckAttributes)
      .DTypes(kFloats)
      .InferType(RnnType<kIsGradient>)
      .ReadsOnHost();
}

[[maybe_unused]] const auto rnn_op =
    Declare<false>("RNN")
        .Doc("A stack of recurrent layers: plain, LSTM or GRU, over padded or packed sequences.")
        .Output("output", "The last layer's h at each step, with its directions side by side.")
        .Output("state_output", "With state_outputs, the last h of each layer and direction.")
        .Output("statecell_output", "With state_outputs, the last c of each in an LSTM.")
        .Output("kept", "What the gradient needs.")
        .VisibleOutputs([](const RnnParams& p) {
          return 1 + (p.state_outputs ? 1 + (p.mode == kLstm ? 1 : 0) : 0);
        })
        .InferShape(RnnShape)
        .Random([](const RnnParams& p, bool is_train) { return is_train && p.dropout() > 0; })
        .Gradient(RnnGrad)
        .Portable(PLAIT_BY_TYPE(kReals, in[0], RnnKernel), kSkipsNull);

[[maybe_unused]] const auto rnn_grad_op =
    Declare<true>("_rnn_grad")
        .Doc("The gradient of RNN.")
        .Input("dy", "The gradient of its output.")
        .Input("dh", "That of its last h.")
        .Input("dc", "That of its last c.")
        .Input("kept", "What it kept.")
        .Output("d_data", "The gradient of the data.")
        .Output("d_parameters", "That of the parameters.")
        .Output("d_state", "That of the first h.")
        .Output("d_state_cell", "That of the first c; empty if there is none.")
        .Output("d_peepholes", "That of the peepholes; empty if there are none.")
        .InferShape(RnnGradShape)
        .Portable(PLAIT_BY_TYPE(kReals, in[0], RnnGradKernel), kSkipsNull);

}  // namespace
}  // namespace plait::op::rnn
