// Single steps of an LSTM and of a GRU, for networks that do their own walking.

#include "operator/by_type.h"
#include "operator/primitives.h"
#include "operator/recurrent/layer.h"
#include "operator/recurrent/operands.h"
#include "operator/recurrent/squash_params.h"
#include "operator/registry.h"

namespace plait::op::rnn {
namespace {

constexpr int64_t kUnknown = Shape::kUnknown;

/// The rows and the size of a state, as far as they are known.
struct StateExtents {
  /// Learns from a matrix that has `blocks` times a state's columns.
  void Learn(const Shape& x, int64_t blocks, const char* name) {
    if (!x.has_rank()) return;
    PLAIT_CHECK(x.rank() == 2, name, " must be a matrix, got shape ", x);
    if (rows == kUnknown) rows = x[0];
    if (size != kUnknown || x[1] == kUnknown) return;
    PLAIT_CHECK(x[1] % blocks == 0, name, " must have ", blocks, " equal blocks of columns, got ",
                x[1], " columns");
    size = x[1] / blocks;
    PLAIT_CHECK(size < int64_t{1} << 56, name, " has too many columns");
  }

  int64_t Times(int64_t blocks) const { return size == kUnknown ? size : blocks * size; }
  Shape Blocks(int64_t blocks) const { return {rows, Times(blocks)}; }

  int64_t rows = kUnknown;
  int64_t size = kUnknown;
};

struct LstmStepParams : dmlc::Parameter<LstmStepParams>, Squashes {
  bool peephole;
  PLAIT_PARAMS(LstmStepParams) {
    DMLC_DECLARE_FIELD(peephole).set_default(false).describe("Lets the gates see the cell.");
    DescribeSquash(DMLC_DECLARE_FIELD(act), kTanh, "The function of the candidate.");
    DescribeSquash(DMLC_DECLARE_FIELD(gate_act), kSigmoid, kGateActDoc);
    DescribeSquash(DMLC_DECLARE_FIELD(state_act), kTanh, kStateActDoc);
  }

  template <typename T>
  LstmRule<T> Rule(const KernelCall& k, int peepholes) const {
    return {*this, {}, {peephole ? k.in[peepholes].data<T>() : nullptr, 0}};
  }
};

bool HasPeepholes(const LstmStepParams& p) { return p.peephole; }

void LstmStepShape(const LstmStepParams& p, Shapes& s) {
  StateExtents state;
  state.Learn(s.in(0), 4, "gates");
  state.Learn(s.in(1), 1, "state_cell");
  state.Learn(s.out(0), 1, "h");
  state.Learn(s.out(1), 1, "c");
  s.SetIn(0, state.Blocks(4));
  s.SetIn(1, state.Blocks(1));
  if (p.peephole) s.SetIn(2, {3, state.size});
  s.SetOut(0, state.Blocks(1));
  s.SetOut(1, state.Blocks(1));
  s.SetOut(2, state.Blocks(4));
}

template <typename T>
void LstmStep(const LstmStepParams& p, const KernelCall& k) {
  const int64_t size = k.in[1].shape[1];
  RunPass<T>({k}, {k.in[1].shape[0], size},
             LstmForward<T>{p.Rule<T>(k, 2),
                            {{k.in[0].data<T>(), 4 * size}},
                            {Wanted<T>(k, 2), 4 * size},
                            {{}, {Wanted<T>(k, 0), size}},
                            {{k.in[1].data<T>(), size}, {Wanted<T>(k, 1), size}}});
}

PLAIT_OP(lstm_step, LstmStepParams)
    .Doc("One step of an LSTM, from gates to which the caller has added all products and biases.")
    .Input("gates", "(rows, 4 size): the input gate, forget gate, candidate and output gate.")
    .Input("state_cell", "(rows, size): the cell of the step before.")
    .OptionalInput("peepholes", "(3, size): for the input, forget and output gates.", HasPeepholes)
    .StartsAs(R"(["zero", {}])")
    .Output("h", "(rows, size): the output.")
    .Output("c", "(rows, size): the new cell.")
    .Output("kept", "What the gradient needs.")
    .VisibleOutputs([](const LstmStepParams&) { return 2; })
    .DTypes(kFloats)
    .InferType(TypesWithKeptOutput<LstmStepParams>)
    .InferShape(LstmStepShape)
    .Gradient([](const LstmStepParams& p, Backward& b) {
      Exprs inputs{b.dy(0), b.dy(1), b.x(1)};
      if (p.peephole) inputs.push_back(b.x(2));
      inputs.push_back(b.y(2));
      return b.Apply("_lstm_step_grad", inputs, b.attrs());
    })
    .Portable(PLAIT_BY_TYPE(kReals, in[0], LstmStep), kSkipsNull);

void LstmStepGradShape(const LstmStepParams& p, Shapes& s) {
  StateExtents state;
  state.Learn(s.in(2), 1, "state_cell");
  for (int i = 0; i < 3; ++i) s.SetIn(i, state.Blocks(1));
  if (p.peephole) s.SetIn(3, {3, state.size});
  s.SetIn(s.num_inputs() - 1, state.Blocks(4));
  s.SetOut(0, state.Blocks(4));
  s.SetOut(1, state.Blocks(1));
  s.SetOut(2, {p.peephole ? 3 : 0, state.size});
}

template <typename T>
void LstmStepGrad(const LstmStepParams& p, const KernelCall& k) {
  const int64_t rows = k.in[2].shape[0];
  const int64_t size = k.in[2].shape[1];
  const bool peeps = p.peephole && k.req[2] != Req::kNull;
  const Rows<T> shares{peeps ? k.Scratch<T>(rows * 3 * size) : nullptr, 3 * size};
  if (peeps) Fill(k, Matrix(shares.data, rows, shares.stride), 0);
  RunPass<T>({k}, {rows, size},
             LstmBackward<T>{p.Rule<T>(k, 3),
                             {k.in[k.in.size() - 1].data<T>(), 4 * size},
                             {k.in[2].data<T>(), size},
                             {{k.in[0].data<T>(), size}},
                             {{k.in[1].data<T>(), size}, {}, {Wanted<T>(k, 1), size}},
                             {Wanted<T>(k, 0), 4 * size},
                             shares});
  if (peeps) SumRows(k, shares, rows, k.out[2].data<T>());
}

PLAIT_OP(_lstm_step_grad, LstmStepParams)
    .Doc("The gradient of lstm_step.")
    .Input("dh", "The gradient of its output.")
    .Input("dc", "The gradient of its new cell.")
    .Input("state_cell", "Its old cell.")
    .OptionalInput("peepholes", "Its peepholes.", HasPeepholes)
    .Input("kept", "What it kept.")
    .Output("d_gates", "The gradient of the gates.")
    .Output("d_state_cell", "That of the old cell.")
    .Output("d_peepholes", "That of the peepholes; empty if there are none.")
    .DTypes(kFloats)
    .InferType(TypesWithKeptInput<LstmStepParams>)
    .InferShape(LstmStepGradShape)
    .Portable(PLAIT_BY_TYPE(kReals, in[0], LstmStepGrad), kSkipsNull);

struct GruStepParams : dmlc::Parameter<GruStepParams>, Squashes {
  PLAIT_PARAMS(GruStepParams) {
    DescribeSquash(DMLC_DECLARE_FIELD(act), kTanh, "The function of the candidate.");
    DescribeSquash(DMLC_DECLARE_FIELD(gate_act), kSigmoid, kGateActDoc);
  }

  LayerForm Form(int64_t size) const {
    return {CellKind::kGruResetBefore, size, *this, /*input_projected=*/true};
  }
  int64_t KeptBlocks() const { return Form(1).kept_width(); }
};

void GruStepShape(const GruStepParams& p, Shapes& s) {
  StateExtents state;
  state.Learn(s.in(0), 3, "data");
  state.Learn(s.in(1), 1, "state");
  state.Learn(s.out(0), 1, "output");
  s.SetIn(0, state.Blocks(3));
  s.SetIn(1, state.Blocks(1));
  s.SetIn(2, {state.Times(3), state.size});
  s.SetIn(3, {state.Times(3)});
  s.SetOut(0, state.Blocks(1));
  s.SetOut(1, state.Blocks(p.KeptBlocks()));
}

template <typename T>
LayerWeights<T> GruWeights(T* weight, T* bias, int64_t size) {
  return {{}, {weight, 3 * size, size}, {}, nullptr, bias};
}

// It is a layer of one step, whose last state is the output.
template <typename T>
void GruStep(const GruStepParams& p, const KernelCall& k) {
  const int64_t rows = k.in[1].shape[0];
  const LayerForm form = p.Form(k.in[1].shape[1]);
  const std::array<int64_t, 2> starts{0, rows};
  const Layer<T> layer{form,
                       starts,
                       rows,
                       {GruWeights<const T>(k.in[2].data<T>(), k.in[3].data<T>(), form.size)},
                       k.in[0].data<T>(),
                       nullptr,
                       OutputOrScratch<T>(k, 1)};
  T* const h = OutputOrScratch<T>(k, 0);
  Store(k, k.in[1], Matrix(h, rows, form.size));
  LayerForward(k, layer, {h, nullptr}, k.req[1] != Req::kNull);
}

PLAIT_OP(gru_step, GruStepParams)
    .Doc("One step of a GRU that resets its state before the recurrent product.")
    .Input("data",
           "(rows, 3 size): the input's terms of the reset gate, update gate and candidate.")
    .Input("state", "(rows, size): the output of the step before.")
    .Input("weight", "(3 size, size): the recurrent weight.")
    .Input("bias", "(3 size,).")
    .Output("output", "(rows, size): the new state.")
    .Output("kept", "What the gradient needs.")
    .VisibleOutputs([](const GruStepParams&) { return 1; })
    .DTypes(kFloats)
    .InferType(TypesWithKeptOutput<GruStepParams>)
    .InferShape(GruStepShape)
    .Gradient([](const GruStepParams&, Backward& b) {
      return b.Apply("_gru_step_grad", {b.dy(), b.x(2), b.y(1)}, b.attrs());
    })
    .Portable(PLAIT_BY_TYPE(kReals, in[0], GruStep), kSkipsNull);

void GruStepGradShape(const GruStepParams& p, Shapes& s) {
  StateExtents state;
  state.Learn(s.in(0), 1, "dy");
  s.SetIn(1, {state.Times(3), state.size});
  s.SetIn(2, state.Blocks(p.KeptBlocks()));
  s.SetOut(0, state.Blocks(3));
  s.SetOut(1, state.Blocks(1));
  s.SetOut(2, {state.Times(3), state.size});
  s.SetOut(3, {state.Times(3)});
}

template <typename T>
void GruStepGrad(const GruStepParams& p, const KernelCall& k) {
  const int64_t rows = k.in[0].shape[0];
  const LayerForm form = p.Form(k.in[0].shape[1]);
  const std::array<int64_t, 2> starts{0, rows};
  const Layer<T> layer{form,
                       starts,
                       rows,
                       {GruWeights<const T>(k.in[1].data<T>(), nullptr, form.size)},
                       nullptr,
                       nullptr,
                       k.in[2].data<T>()};
  T* const dh = OutputOrScratch<T>(k, 1);
  Store(k, k.in[0], Matrix(dh, rows, form.size));
  LayerBackward<T>(k, layer,
                   {nullptr,
                    {dh, nullptr},
                    Wanted<T>(k, 0),
                    {GruWeights(Wanted<T>(k, 2), Wanted<T>(k, 3), form.size)}});
}

PLAIT_OP(_gru_step_grad, GruStepParams)
    .Doc("The gradient of gru_step.")
    .Input("dy", "The gradient of its output.")
    .Input("weight", "Its weight.")
    .Input("kept", "What it kept.")
    .Output("d_data", "The gradient of the data.")
    .Output("d_state", "That of the old state.")
    .Output("d_weight", "That of the weight.")
    .Output("d_bias", "That of the bias.")
    .DTypes(kFloats)
    .InferType(TypesWithKeptInput<GruStepParams>)
    .InferShape(GruStepGradShape)
    .Portable(PLAIT_BY_TYPE(kReals, in[0], GruStepGrad), kSkipsNull);

}  // namespace
}  // namespace plait::op::rnn
