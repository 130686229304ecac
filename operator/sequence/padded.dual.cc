// MXNet's operators on padded batches, whose first two axes count steps and sequences.

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"
#include "operator/sequence/row_plan.h"

namespace plait::op {
namespace {

constexpr auto kPaddedDoc = "Of shape (steps, sequences, ...), or the reverse with axis=1.";
constexpr auto kLengthsDoc = "With use_sequence_length: the steps in each sequence. Of any dtype.";
constexpr auto kUseLengthsDoc = "Whether lengths are given. If not, no step is padding.";
constexpr auto kAxisDoc = "The axis that counts steps: 0 or 1.";

struct PaddedLayout {
  int64_t steps(const Shape& data) const { return data[axis]; }
  int64_t sequences(const Shape& data) const { return data[1 - axis]; }
  /// The number of a row, with the first two axes taken as one.
  int64_t Row(const Shape& data, int64_t sequence, int64_t step) const {
    return axis == 0 ? step * data[1] + sequence : sequence * data[1] + step;
  }

  bool use_sequence_length;
  int axis;
};

bool TakesLengths(const PaddedLayout& p) { return p.use_sequence_length; }

void InferLengths(const PaddedLayout& p, Shapes& s) {
  const Shape& data = s.in(0);
  PLAIT_CHECK(!data.has_rank() || data.rank() >= 2,
              "the data must have an axis of steps and one of sequences, got shape ", data);
  if (p.use_sequence_length) s.SetIn(1, {data.has_rank() ? p.sequences(data) : Shape::kUnknown});
}

void PaddedShape(const PaddedLayout& p, Shapes& s) {
  s.Tie(0, 0);
  InferLengths(p, s);
}

std::vector<int64_t> ReadLengths(const PaddedLayout& p, const KernelCall& k) {
  const int64_t steps = p.steps(k.in[0].shape);
  if (!p.use_sequence_length) return std::vector<int64_t>(p.sequences(k.in[0].shape), steps);
  std::vector<int64_t> lengths = ReadIntegers(k, k.in[1], "sequence_length");
  for (size_t i = 0; i < lengths.size(); ++i) {
    PLAIT_CHECK(lengths[i] >= 0 && lengths[i] <= steps, "the length of sequence ", i,
                " must be from 0 to ", steps, ", got ", lengths[i]);
  }
  return lengths;
}

/// The gradient of an operator that is its own transpose.
Exprs ApplyToGradient(std::string_view op, Backward& b, const Attrs& attrs) {
  if (b.num_inputs() == 1) return {Call(op, {b.dy()}, attrs)};
  return {Call(op, {b.dy(), b.x(1)}, attrs)};
}

struct LastParams : PaddedLayout, dmlc::Parameter<LastParams> {
  bool packed;
  bool select_first;
  PLAIT_PARAMS(LastParams) {
    DMLC_DECLARE_FIELD(use_sequence_length).set_default(false).describe(kUseLengthsDoc);
    DMLC_DECLARE_FIELD(axis).set_range(0, 1).set_default(0).describe(kAxisDoc);
    DMLC_DECLARE_FIELD(packed).set_default(false).describe("Whether the data is packed rows.");
    DMLC_DECLARE_FIELD(select_first).set_default(false).describe("Takes the first step instead.");
  }
};

void CheckLast(const LastParams& p) {
  PLAIT_CHECK(!p.packed || (!p.use_sequence_length && p.axis == 0),
              "packed data has offsets, so it takes neither use_sequence_length nor axis");
}

void LastShape(const LastParams& p, Shapes& s) {
  if (p.packed) {
    s.SetOut(0, WithRows(s.in(0), CountSequences(s.in(1))));
  } else {
    InferLengths(p, s);
    s.SetOut(0, WithoutAxis(s.in(0), p.axis));
  }
  s.SetOut(1, {CountRows(s.out(0))});
}

RowPlan PlanLast(const LastParams& p, const KernelCall& k) {
  const Shape& data = k.in[0].shape;
  RowPlan plan(k.out[1].size(), kNowhere);
  const auto chosen = [&](int64_t length) { return p.select_first ? 0 : length - 1; };
  if (p.packed) {
    const Offsets offsets(k, k.in[1], data[0]);
    for (int64_t i = 0; i < offsets.count(); ++i) {
      if (offsets.length(i) > 0) plan[i] = offsets.first(i) + chosen(offsets.length(i));
    }
  } else {
    const std::vector<int64_t> lengths = ReadLengths(p, k);
    for (int64_t i = 0; i < p.sequences(data); ++i) {
      if (lengths[i] > 0) plan[i] = p.Row(data, i, chosen(lengths[i]));
    }
  }
  return plan;
}

void TakeLast(const LastParams& p, const KernelCall& k) {
  GatherByPlan(k, KeepPlan(k, PlanLast(p, k), k.out[1]), k.out[1].size(), k.in[0], k.out[0]);
}

Exprs LastGrad(const LastParams& p, Backward& b) {
  if (p.packed) return {Call("_sum_rows", {b.dy(), b.y(1), b.x()})};
  const Expr rows = Call("Reshape", {b.x()}, {{"shape", "(-3, -2)"}});
  return {Call("reshape_like", {Call("_sum_rows", {b.dy(), b.y(1), rows}), b.x()})};
}

PLAIT_OP(SequenceLast, LastParams)
    .Doc("The last step of each sequence, padded or packed. An empty sequence gives zeros.")
    .Input("data", "Of shape (steps, sequences, ...), the reverse with axis=1, or packed rows.")
    .OptionalInput("sequence_length", kLengthsDoc, TakesLengths)
    .OptionalInput("offsets", "With packed: the first row of each sequence, and then the end.",
                   [](const LastParams& p) { return p.packed; })
    .Output("output", "One row for each sequence.")
    .Output("sources", "Where each row came from. Hidden.")
    .VisibleOutputs([](const LastParams&) { return 1; })
    .Check(CheckLast)
    .InferShape(LastShape)
    .InferType([](const LastParams&, Types& t) {
      t.Tie(0, 0);
      t.SetOut(1, DType::kInt64);
    })
    .Gradient(LastGrad)
    .ReadsOnHost()
    .Dual(TakeLast, kTakesHalves);

struct ReverseParams : PaddedLayout, dmlc::Parameter<ReverseParams> {
  PLAIT_PARAMS(ReverseParams) {
    DMLC_DECLARE_FIELD(use_sequence_length).set_default(false).describe(kUseLengthsDoc);
    DMLC_DECLARE_FIELD(axis).set_range(0, 1).set_default(0).describe(kAxisDoc);
  }
};

void ReverseSteps(const PaddedLayout& p, const KernelCall& k) {
  const Shape& data = k.in[0].shape;
  const std::vector<int64_t> lengths = ReadLengths(p, k);
  RowPlan plan(data[0] * data[1]);
  for (int64_t i = 0; i < p.sequences(data); ++i) {
    for (int64_t step = 0; step < p.steps(data); ++step) {
      plan[p.Row(data, i, step)] = p.Row(data, i, step < lengths[i] ? lengths[i] - 1 - step : step);
    }
  }
  GatherByPlan(k, plan, k.in[0], k.out[0]);
}

PLAIT_OP(SequenceReverse, ReverseParams)
    .Doc("Reverses the steps of each sequence in a padded batch. The padding stays where it is.")
    .Input("data", kPaddedDoc)
    .OptionalInput("sequence_length", kLengthsDoc, TakesLengths)
    .InferShape(PaddedShape)
    .InferType(TypeOfData<ReverseParams>)
    .Gradient([](const ReverseParams&, Backward& b) {
      return ApplyToGradient("SequenceReverse", b, b.attrs());
    })
    .ReadsOnHost()
    .Dual(ReverseSteps, kTakesHalves);

struct MaskParams : PaddedLayout, dmlc::Parameter<MaskParams> {
  Scalar value;
  PLAIT_PARAMS(MaskParams) {
    DMLC_DECLARE_FIELD(use_sequence_length).set_default(false).describe(kUseLengthsDoc);
    DMLC_DECLARE_FIELD(value).set_default(0).describe("What the padding becomes.");
    DMLC_DECLARE_FIELD(axis).set_range(0, 1).set_default(0).describe(kAxisDoc);
  }
};

/// Masks an element by its place on the first two axes.
template <typename Bits>
struct PaddingMask {
  // With no branch, so that the loop along a row vectorises.
  PLAIT_HOST_DEVICE Bits operator()(Bits x, int64_t outer, int64_t inner) const {
    const bool is_padding = (axis == 0 ? outer : inner) >= lengths[axis == 0 ? inner : outer];
    return x ^ ((x ^ filler) & (Bits{0} - Bits{is_padding}));
  }

  const int64_t* lengths;
  int axis;
  Bits filler;
};

// Every length has a meaning here, so the host need not see them, and a GPU never waits.
template <typename Bits>
void MaskPadding(const MaskParams& p, const KernelCall& k) {
  if (!p.use_sequence_length) return Store(k, k.in[0], k.out[0]);
  Bits filler{};
  Dispatch<kAllTypes>(k.out[0].dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    if constexpr (sizeof(T) == sizeof(Bits)) filler = BitCast<Bits>(p.value.template As<T>());
  });
  const Tensor lengths = Converted(k, k.in[1], DType::kInt64);
  const PaddingMask<Bits> mask{lengths.data<int64_t>(), p.axis, filler};
  const Shape& data = k.in[0].shape;
  const int64_t middle = data[1];
  const int64_t width = data.Product(2, data.rank());
  const Bits* x = k.in[0].data<Bits>();
  Bits* y = k.out[0].data<Bits>();
  if (width == 1) {
    ForEach(
        k, {data[0], middle}, PLAIT_BODY(int64_t outer, int64_t inner) {
          y[outer * middle + inner] = mask(x[outer * middle + inner], outer, inner);
        });
  } else {
    ForEach(
        k, {data[0] * middle, width}, PLAIT_BODY(int64_t row, int64_t column) {
          y[row * width + column] = mask(x[row * width + column], row / middle, row % middle);
        });
  }
}

PLAIT_OP(SequenceMask, MaskParams)
    .Doc("Sets the steps of a padded batch that lie at or past their sequence's length to a value.")
    .Input("data", kPaddedDoc)
    .OptionalInput("sequence_length", kLengthsDoc, TakesLengths)
    .InferShape(PaddedShape)
    .InferType(TypeOfData<MaskParams>)
    .InPlace(0)
    .Gradient([](const MaskParams&, Backward& b) {
      Attrs attrs = b.attrs();
      attrs.erase("value");
      return ApplyToGradient("SequenceMask", b, attrs);
    })
    .Dual(PLAIT_BY_WIDTH(out[0], MaskPadding), kTakesHalves);

}  // namespace
}  // namespace plait::op
