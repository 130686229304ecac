// The multi-dimensional LSTM: a recurrence over grids, one anti-diagonal of the batch at a time.

#include <utility>

#include "operator/booleans.h"
#include "operator/by_type.h"
#include "operator/host_values.h"
#include "operator/primitives.h"
#include "operator/recurrent/operands.h"
#include "operator/recurrent/products.h"
#include "operator/recurrent/squash_params.h"
#include "operator/recurrent/wavefronts.h"
#include "operator/registry.h"
#include "operator/sequence/packed_rules.h"

namespace plait::op::rnn {
namespace {

// The gradient's inputs are the same, with that of the output in place of the data, and go on with
// what the forward pass kept.
enum Input { kData, kOffsets, kDims, kWeight, kBias, kPeepholes, kKeptInputs };
enum Kept { kGates, kCells, kSums, kNumKept };

struct GridParams : dmlc::Parameter<GridParams>, Squashes {
  Booleans directions;
  PLAIT_PARAMS(GridParams) {
    DMLC_DECLARE_FIELD(directions)
        .describe("For each of the K axes, whether the sweep goes up from 0, and not down to it.");
    DescribeSquash(DMLC_DECLARE_FIELD(act), kTanh, "The function of the candidate.");
    DescribeSquash(DMLC_DECLARE_FIELD(gate_act), kSigmoid, kGateActDoc);
    DescribeSquash(DMLC_DECLARE_FIELD(state_act), kSigmoid, kStateActDoc);
  }

  int axes() const { return static_cast<int>(directions.size()); }
  int64_t gates() const { return 3 + axes(); }
  int64_t peepholes() const { return 2 + axes(); }
};

void CheckDirections(const GridParams& p) {
  PLAIT_CHECK(p.axes() > 0, "directions must have an item for each axis of the grids, got none");
}

/// The shapes of a call, as far as they are known.
struct GridShapes {
  /// The first input has `blocks` times H columns.
  GridShapes(const GridParams& p, Shapes& s, int64_t blocks) {
    constexpr int64_t kUnknown = Shape::kUnknown;
    s.SetIn(kData, {kUnknown, kUnknown});
    s.SetIn(kWeight, {kUnknown, kUnknown});
    const int64_t rows = s.in(kData)[0];
    const int64_t columns = s.in(kData)[1];
    PLAIT_CHECK(columns == kUnknown || columns % blocks == 0, "with ", p.axes(),
                " directions the data must have ", blocks, " equal blocks of columns, got ",
                columns, " columns");
    const int64_t size = columns == kUnknown ? s.in(kWeight)[1] : columns / blocks;
    const int64_t width = CountElements({p.gates(), size});
    states = {rows, size};
    gates = {rows, width};
    s.SetIn(kDims, {CountSequences(s.in(kOffsets)), p.axes()});
    s.SetIn(kWeight, {width, size});
    s.SetIn(kBias, {width});
    s.SetIn(kPeepholes, {p.peepholes(), size});
  }

  const Shape& OfKept(int kept) const { return kept == kGates ? gates : states; }

  Shape states;
  Shape gates;
};

/// Gives the data, the learned inputs and the first `outputs` outputs one dtype. Returns that of
/// what is kept.
DType ShareFloatType(Types& t, int outputs) {
  for (const int i : {kData, kWeight, kBias, kPeepholes, kData}) t.Tie(i, 0);
  for (int i = 1; i < outputs; ++i) t.Tie(kData, i);
  return WideType(t.in(kData));
}

/// What the two passes of a call have in common.
template <typename T>
class Sweep {
 public:
  Sweep(const GridParams& p, const KernelCall& k)
      : rows(k.in[kData].shape[0]),
        size(k.in[kWeight].shape[1]),
        width(p.gates() * size),
        plan(Offsets(k, k.in[kOffsets], rows), ReadIntegers(k, k.in[kDims], "dims"), p.directions),
        weight{k.in[kWeight].data<T>(), width, size},
        rule{p, {}, {k.in[kPeepholes].data<T>(), 0}},
        k_(k),
        links_{p.axes(), OnDevice(k, plan.rows), OnDevice(k, plan.rows_before)} {}

  /// Scratch memory with a row for each slot.
  Rows<T> BySlot(int64_t columns) const { return {k_.Scratch<T>(plan.slots * columns), columns}; }

  /// Calls `body(crew, links, first slot, count)` on parts of a wave. A thread takes its part
  /// through the product and the passes around it alone, while the part is in its cache.
  template <typename Body>
  void Share(int64_t wave, Body body) const {
    constexpr int64_t kPart = 24;
    const auto run = [&](bool is_alone, int64_t first, int64_t last) {
      GridLinks links = links_;
      links.rows += plan.starts[wave] + first;
      body(Crew{k_, is_alone}, links, first, last - first);
    };
    const int64_t count = plan.size(wave);
    if (k_.stream != nullptr || count < 2 * kPart) return run(false, 0, count);
    ParallelFor(count, kPart, [&](int64_t first, int64_t last) { run(true, first, last); });
  }

  const int64_t rows;
  const int64_t size;
  const int64_t width;
  const Wavefronts plan;
  const Weight<const T> weight;
  const LstmRule<T> rule;

 private:
  const KernelCall& k_;
  const GridLinks links_;
};

template <typename T>
void Forward(const GridParams& p, const KernelCall& k) {
  const Sweep<T> sweep(p, k);
  const int64_t size = sweep.size;
  const int64_t width = sweep.width;
  const WeightProduct<T> product(k, sweep.weight, WeightProduct<T>::kToOutputs,
                                 /*packs=*/k.stream == nullptr);
  const Rows<T> h{OutputOrScratch<T>(k, 0), size};
  const Rows<T> c{OutputOrScratch<T>(k, 1 + kCells), size};
  const Rows<T> kept_gates{Wanted<T>(k, 1 + kGates), width};
  const Rows<T> kept_sums{Wanted<T>(k, 1 + kSums), size};
  const Rows<T> sums = sweep.BySlot(size);
  const Rows<T> hidden = sweep.BySlot(width);

  const auto compute = [&](const Crew& crew, const GridLinks& links, int64_t slot, int64_t count) {
    const GateTerms<T> terms{
        {k.in[kData].data<T>(), width}, {k.in[kBias].data<T>(), 0}, hidden.From(slot, 0)};
    RunPass<T>(crew, {count, size}, GridSum<T>{links, h, sums.From(slot, 0), kept_sums});
    product.Apply(crew, sums[slot], count, hidden[slot]);
    RunPass<T>(crew, {count, size}, GridForward<T>{links, sweep.rule, terms, kept_gates, c, h});
  };
  for (int64_t wave = 0; wave < sweep.plan.waves(); ++wave) sweep.Share(wave, compute);
}

PLAIT_OP(md_lstm, GridParams)
    .Doc(
        "An LSTM over packed grids of K axes, in which each cell follows one neighbour along each "
        "axis. It sweeps from the corner that the directions choose.")
    .Input("data",
           "(T, (3 + K) H): what the input adds to the candidate, the input gate, the K forget "
           "gates and the output gate. Each sequence is a grid, in row-major order.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("dims", "(B, K): the extents of each grid. Of any dtype.")
    .Input("weight", "((3 + K) H, H): multiplies the sum of the neighbours' outputs.")
    .Input("bias", "((3 + K) H,).")
    .Input("peepholes", "(2 + K, H): for the input gate, the forget gates and the output gate.")
    .StartsAs(R"(["zero", {}])")
    .Output("output", "(T, H): the output of each cell.")
    .Output("gates", "The squashed gates. Hidden.")
    .Output("cells", "The state of each cell. Hidden.")
    .Output("sums", "What the weight multiplied. Hidden.")
    .VisibleOutputs([](const GridParams&) { return 1; })
    .Check(CheckDirections)
    .DTypes(kFloats)
    .InferShape([](const GridParams& p, Shapes& s) {
      const GridShapes shapes(p, s, p.gates());
      s.SetIn(kData, shapes.gates);
      s.SetOut(0, shapes.states);
      for (int i = 0; i < kNumKept; ++i) s.SetOut(1 + i, shapes.OfKept(i));
    })
    .InferType([](const GridParams&, Types& t) {
      const DType kept = ShareFloatType(t, 1);
      for (int i = 0; i < kNumKept; ++i) t.SetOut(1 + i, kept);
    })
    .Gradient([](const GridParams&, Backward& b) -> Exprs {
      Exprs inputs{b.dy()};
      for (int i = kOffsets; i < kKeptInputs; ++i) inputs.push_back(b.x(i));
      for (int i = 0; i < kNumKept; ++i) inputs.push_back(b.y(1 + i));
      const Exprs d = b.Apply("_md_lstm_grad", inputs, b.attrs());
      return {d[0], Expr(), Expr(), d[1], d[2], d[3]};
    })
    .ReadsOnHost()
    .Portable(PLAIT_BY_TYPE(kReals, in[kData], Forward), kSkipsNull);

template <typename T>
void Backpropagate(const GridParams& p, const KernelCall& k) {
  const Sweep<T> sweep(p, k);
  const int64_t size = sweep.size;
  const int64_t width = sweep.width;
  const WeightProduct<T> product(k, sweep.weight, WeightProduct<T>::kToInputs,
                                 /*packs=*/k.stream == nullptr);
  const auto kept = [&](Kept which) { return k.in[kKeptInputs + which].data<T>(); };
  const int64_t* slots_after = OnDevice(k, sweep.plan.slots_after);
  const Rows<T> d_data{OutputOrScratch<T>(k, 0), width};
  const Rows<T> d_gates = sweep.BySlot(width);
  const Rows<T> d_peepholes = sweep.BySlot(p.peepholes() * size);
  Fill(k, Matrix(d_peepholes.data, sweep.plan.slots, d_peepholes.stride), 0);

  // What a wave sends to its predecessors. One is written while the later wave's is read.
  struct Sent {
    Rows<T> dh;
    Rows<T> dc;
  };
  Sent now{sweep.BySlot(size), sweep.BySlot(p.axes() * size)};
  Sent later{sweep.BySlot(size), sweep.BySlot(p.axes() * size)};

  const auto compute = [&](const Crew& crew, const GridLinks& links, int64_t slot, int64_t count) {
    RunPass<T>(crew, {count, size},
               GridBackward<T>{links,
                               slots_after,
                               sweep.rule,
                               {kept(kGates), width},
                               {kept(kCells), size},
                               {k.in[kData].data<T>(), size},
                               later.dh,
                               later.dc,
                               d_data,
                               d_gates.From(slot, 0),
                               now.dc.From(slot, 0),
                               d_peepholes.From(slot, 0)});
    product.Apply(crew, d_gates[slot], count, now.dh[slot]);
  };
  for (int64_t wave = sweep.plan.waves() - 1; wave >= 0; --wave) {
    sweep.Share(wave, compute);
    std::swap(now, later);
  }

  const WeightUse<T> use{kept(kSums), {Wanted<T>(k, 1), width, size}};
  WeightGradients<T>(k, d_data.data, sweep.rows, {use});
  SumRows(k, d_data, sweep.rows, Wanted<T>(k, 2));
  SumRows(k, d_peepholes, sweep.plan.slots, Wanted<T>(k, 3));
}

PLAIT_OP(_md_lstm_grad, GridParams)
    .Doc("The gradient of md_lstm.")
    .Input("grad", "The gradient of its output.")
    .Input("offsets", "Its offsets.")
    .Input("dims", "Its dims.")
    .Input("weight", "Its weight.")
    .Input("bias", "Has the shape of its bias.", Port::kShapeOnly)
    .Input("peepholes", "Its peepholes.")
    .Input("gates", "The gates that it kept.")
    .Input("cells", "The cells that it kept.")
    .Input("sums", "The sums that it kept.")
    .Output("d_data", "The gradient of the data.")
    .Output("d_weight", "That of the weight.")
    .Output("d_bias", "That of the bias.")
    .Output("d_peepholes", "That of the peepholes.")
    .Check(CheckDirections)
    .DTypes(kFloats)
    .InferShape([](const GridParams& p, Shapes& s) {
      const GridShapes shapes(p, s, 1);
      for (int i = 0; i < kNumKept; ++i) s.SetIn(kKeptInputs + i, shapes.OfKept(i));
      s.SetOut(0, shapes.gates);
      for (int i = 0; i < 3; ++i) s.SetOut(1 + i, s.in(kWeight + i));
    })
    .InferType([](const GridParams&, Types& t) {
      const DType kept = ShareFloatType(t, t.num_outputs());
      for (int i = 0; i < kNumKept; ++i) t.SetIn(kKeptInputs + i, kept);
    })
    .ReadsOnHost()
    .Portable(PLAIT_BY_TYPE(kReals, in[kData], Backpropagate), kSkipsNull);

}  // namespace
}  // namespace plait::op::rnn
