// Operators that move the rows of packed sequences, or regroup them.

#include <algorithm>
#include <limits>
#include <numeric>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"
#include "operator/sequence/row_plan.h"

namespace plait::op {
namespace {

constexpr auto kNewOffsetsDoc = "The int32 offsets of the output.";

/// The outputs are the data, its offsets, and then any plans.
template <typename Params>
void RepackedTypes(const Params&, Types& t) {
  t.Tie(0, 0);
  t.SetOut(1, DType::kInt32);
  for (int i = 2; i < t.num_outputs(); ++i) t.SetOut(i, DType::kInt64);
}

void AppendRun(RowPlan& plan, int64_t first, int64_t count) {
  plan.resize(plan.size() + count);
  std::iota(plan.end() - count, plan.end(), first);
}

// Joining and cutting.

void ConcatShape(const NoParams&, Shapes& s) {
  const int64_t a_count = CountSequences(s.in(1), "a_offsets");
  const int64_t b_count = CountSequences(s.in(3), "b_offsets");
  PLAIT_CHECK(a_count == b_count || std::min(a_count, b_count) == Shape::kUnknown,
              "a and b must have as many sequences, got ", a_count, " and ", b_count);
  s.SetIn(2, WithRows(s.in(0), Shape::kUnknown, "a"));
  s.SetIn(0, WithRows(s.in(2), Shape::kUnknown, "b"));
  const int64_t a_rows = CountRows(s.in(0));
  const int64_t b_rows = CountRows(s.in(2));
  const bool has_rows = std::min(a_rows, b_rows) != Shape::kUnknown;
  s.SetOut(0, WithRows(s.in(0), has_rows ? a_rows + b_rows : Shape::kUnknown));
  s.SetOut(1, OffsetsShape(std::max(a_count, b_count)));
  s.SetOut(2, {a_rows});
  s.SetOut(3, {b_rows});
}

void Concat(const NoParams&, const KernelCall& k) {
  const Offsets a(k, k.in[1], k.in[0].shape[0], "a_offsets");
  const Offsets b(k, k.in[3], k.in[2].shape[0], "b_offsets");
  std::vector<int64_t> joined{0};
  RowPlan a_places;
  RowPlan b_places;
  for (int64_t i = 0; i < a.count(); ++i) {
    AppendRun(a_places, joined.back(), a.length(i));
    AppendRun(b_places, joined.back() + a.length(i), b.length(i));
    joined.push_back(joined.back() + a.length(i) + b.length(i));
  }
  WriteIntegers(k, joined, k.out[1]);
  ScatterByPlan(k, KeepPlan(k, a_places, k.out[2]), a.rows(), k.in[0], k.out[0]);
  ScatterByPlan(k, KeepPlan(k, b_places, k.out[3]), b.rows(), k.in[2], k.out[0]);
}

PLAIT_OP(sequence_concat, NoParams)
    .Doc("Follows each packed sequence of one batch with its counterpart in another.")
    .Input("a", "The rows of the first parts.")
    .Input("a_offsets", "Their offsets.")
    .Input("b", "The rows of the second parts, with the shape and dtype of a's.")
    .Input("b_offsets", "Their offsets, for as many sequences.")
    .Output("output", "The rows of the joined sequences.")
    .Output("out_offsets", kNewOffsetsDoc)
    .Output("a_places", "Where each row of a went. Hidden.")
    .Output("b_places", "Where each row of b went. Hidden.")
    .VisibleOutputs([](const NoParams&) { return 2; })
    .InferShape(ConcatShape)
    .InferType([](const NoParams& p, Types& t) {
      t.Tie(2, 0);
      RepackedTypes(p, t);
      t.Tie(2, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("take", {b.dy(), b.y(2)}), Expr(), Call("take", {b.dy(), b.y(3)})};
    })
    .ReadsOnHost()
    .Dual(Concat, kTakesHalves);

void SliceShape(const NoParams&, Shapes& s) {
  const int64_t count = CountSequences(s.in(1));
  s.SetIn(2, {count});
  s.SetIn(3, {count});
  s.SetOut(0, WithRows(s.in(0), Shape::kUnknown));
  s.SetOut(1, OffsetsShape(count));
  s.SetOut(2, {Shape::kUnknown});
}

void Slice(const NoParams&, const KernelCall& k) {
  const Tensor& x = k.in[0];
  const Offsets offsets(k, k.in[1], x.shape[0]);
  const std::vector<int64_t> begins = ReadIntegers(k, k.in[2], "begin");
  const std::vector<int64_t> lengths = ReadIntegers(k, k.in[3], "length");
  std::vector<int64_t> kept{0};
  RowPlan plan;
  for (int64_t i = 0; i < offsets.count(); ++i) {
    PLAIT_CHECK(begins[i] >= 0 && lengths[i] >= 0 && lengths[i] <= offsets.length(i) - begins[i],
                "sequence ", i, " has ", offsets.length(i), " steps, so a slice of ", lengths[i],
                " from step ", begins[i], " does not lie within it");
    AppendRun(plan, offsets.first(i) + begins[i], lengths[i]);
    kept.push_back(kept.back() + lengths[i]);
  }
  const auto allocate = [&](int index, const Shape& shape) -> Tensor {
    return {k.memory->AllocateOutput(index, shape), shape, k.out[index].dtype};
  };
  const int64_t rows = kept.back();
  const Tensor y = allocate(0, WithRows(x.shape, rows));
  WriteIntegers(k, kept, allocate(1, k.in[1].shape));
  GatherByPlan(k, KeepPlan(k, plan, allocate(2, {rows})), rows, x, y);
}

PLAIT_OP(sequence_slice, NoParams)
    .Doc("Keeps one run of steps of each packed sequence. The output's shape depends on values.")
    .Input("data", kPackedDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Input("begin", "For each sequence, the first step to keep, counted within it.")
    .Input("length", "For each sequence, how many steps to keep.")
    .Output("output", "The rows that are kept.")
    .Output("out_offsets", kNewOffsetsDoc)
    .Output("sources", "Where each row came from. Hidden.")
    .VisibleOutputs([](const NoParams&) { return 2; })
    .InferShape(SliceShape)
    .InferType(RepackedTypes<NoParams>)
    .DynamicShape()
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_sum_rows", {b.dy(), b.y(2), b.x()})};
    })
    .Dual(Slice, kTakesHalves);

// Regrouping.

struct ReshapeParams : dmlc::Parameter<ReshapeParams> {
  int64_t dim;
  PLAIT_PARAMS(ReshapeParams) {
    DMLC_DECLARE_FIELD(dim).set_lower_bound(1).describe("The width of the new rows.");
  }
};

void ReshapeShape(const ReshapeParams& p, Shapes& s) {
  CountRows(s.in(0));
  const int64_t size = CountElements(s.in(0));
  PLAIT_CHECK(size == Shape::kUnknown || size % p.dim == 0, "the data's ", size,
              " values do not fill rows of ", p.dim);
  s.SetOut(0, {size == Shape::kUnknown ? size : size / p.dim, p.dim});
  s.SetOut(1, OffsetsShape(CountSequences(s.in(1))));
}

void Reshape(const ReshapeParams& p, const KernelCall& k) {
  const Shape& shape = k.in[0].shape;
  const Offsets offsets(k, k.in[1], shape[0]);
  std::vector<int64_t> regrouped{0};
  for (int64_t i = 0; i < offsets.count(); ++i) {
    const int64_t size = offsets.length(i) * shape.Product(1, shape.rank());
    PLAIT_CHECK(size % p.dim == 0, "the ", size, " values of sequence ", i, " do not fill rows of ",
                p.dim);
    regrouped.push_back(regrouped.back() + size / p.dim);
  }
  WriteIntegers(k, regrouped, k.out[1]);
  Store(k, k.in[0], k.out[0]);
}

PLAIT_OP(sequence_reshape, ReshapeParams)
    .Doc("Cuts the values of each packed sequence into rows of another width.")
    .Input("data", kPackedDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Output("output", "The same values, in rows of dim.")
    .Output("out_offsets", kNewOffsetsDoc)
    .InferShape(ReshapeShape)
    .InferType(RepackedTypes<ReshapeParams>)
    .InPlace(0)
    .Gradient([](const ReshapeParams&, Backward& b) -> Exprs {
      return {Call("reshape_like", {b.dy(), b.x()})};
    })
    .ReadsOnHost()
    .Dual(Reshape, kTakesHalves);

void FindOuterOffsets(const NoParams&, const KernelCall& k) {
  const std::vector<int64_t> values = ReadIntegers(k, k.in[0], "offsets");
  const Offsets outer(values, *std::max_element(values.begin(), values.end()));
  const Offsets inner(k, k.in[1], outer.rows(), "sub_offsets");
  std::vector<int64_t> places{0};
  int64_t sub = 0;
  for (int64_t i = 0; i < outer.count(); ++i) {
    PLAIT_CHECK(outer.length(i) > 0, "nothing in a nested batch may be empty, but sequence ", i,
                " is");
    const int64_t end = outer.first(i + 1);
    while (inner.first(sub) < end) ++sub;
    PLAIT_CHECK(inner.first(sub) == end, "sequence ", i, " ends at row ", end,
                ", which is inside sub-sequence ", sub - 1);
    places.push_back(sub);
  }
  for (int64_t i = 0; i < inner.count(); ++i) {
    PLAIT_CHECK(inner.length(i) > 0, "nothing in a nested batch may be empty, but sub-sequence ", i,
                " is");
  }
  WriteIntegers(k, places, k.out[0]);
}

PLAIT_OP(sequence_outer_offsets, NoParams)
    .Doc(
        "For a nested batch, the int32 offsets that group its sub-sequences into its sequences. "
        "They are those of any result that has one row for each sub-sequence.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("sub_offsets", "The first row of each sub-sequence, and then T.")
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetOut(0, OffsetsShape(CountSequences(s.in(0))));
      CountSequences(s.in(1), "sub_offsets");
    })
    .InferType([](const NoParams&, Types& t) { t.SetOut(0, DType::kInt32); })
    .ZeroGradient()
    .ReadsOnHost()
    .Dual(FindOuterOffsets, kTakesHalves);

// Context windows.

struct ContextParams : dmlc::Parameter<ContextParams> {
  int64_t length;
  std::optional<int64_t> start;
  bool trainable_padding;
  PLAIT_PARAMS(ContextParams) {
    DMLC_DECLARE_FIELD(length)
        .set_range(1, std::numeric_limits<int32_t>::max())
        .describe("The steps in a window.");
    DMLC_DECLARE_FIELD(start)
        .set_default(std::nullopt)
        .describe("Where a window starts, counted from its own step. None is -(length // 2).");
    DMLC_DECLARE_FIELD(trainable_padding)
        .set_default(false)
        .describe("Whether steps outside the sequence are learned rows, and not zeros.");
  }

  int64_t first() const { return start.value_or(-(length / 2)); }
  /// How far a window reaches before and after its own step.
  int64_t before() const { return std::max<int64_t>(-first(), 0); }
  int64_t after() const { return std::max<int64_t>(first() + length - 1, 0); }
};

void CheckContext(const ContextParams& p) {
  constexpr int64_t kFarthest = std::numeric_limits<int32_t>::max();
  PLAIT_CHECK(p.first() >= -kFarthest && p.first() <= kFarthest, "start must be from ", -kFarthest,
              " to ", kFarthest, ", got ", p.first());
}

/// Plans runs of steps that may reach outside their sequences, into a margin: rows for the steps
/// before a sequence, then rows for those after it.
class StepRuns {
 public:
  /// The margins of neighbouring sequences lie `margin_stride` rows apart.
  StepRuns(const Offsets& offsets, int64_t before, int64_t margin_stride)
      : offsets_(offsets), before_(before), margin_stride_(margin_stride) {}

  void Add(int64_t sequence, int64_t first_step, int64_t count) {
    const int64_t length = offsets_.length(sequence);
    for (int64_t step = first_step; step < first_step + count; ++step) {
      const bool is_inside = step >= 0 && step < length;
      if (!is_inside) {
        edges_.push_back(static_cast<int64_t>(from_data_.size()));
        edge_rows_.push_back(sequence * margin_stride_ + before_ +
                             (step < 0 ? step : step - length));
      }
      from_data_.push_back(is_inside ? offsets_.first(sequence) + step : kNowhere);
    }
  }

  void AddWindows(const ContextParams& p) {
    from_data_.reserve(offsets_.rows() * p.length);
    for (int64_t i = 0; i < offsets_.count(); ++i) {
      for (int64_t step = 0; step < offsets_.length(i); ++step) Add(i, step + p.first(), p.length);
    }
  }

  const RowPlan& from_data() const { return from_data_; }
  RowPlan FromMargin() const {
    RowPlan plan(from_data_.size(), kNowhere);
    for (size_t i = 0; i < edges_.size(); ++i) plan[edges_[i]] = edge_rows_[i];
    return plan;
  }

  /// Writes the margin's rows over the zeros that the data's plan leaves.
  void FillEdges(const KernelCall& k, const Tensor& margin, const Tensor& result) const {
    const auto count = static_cast<int64_t>(edges_.size());
    const Tensor rows = k.Scratch({count, margin.shape[margin.shape.rank() - 1]}, margin.dtype);
    GatherByPlan(k, edge_rows_, margin, rows);
    ScatterByPlan(k, OnDevice(k, edges_), count, rows, result);
  }

 private:
  const Offsets& offsets_;
  int64_t before_;
  int64_t margin_stride_;
  RowPlan from_data_;
  /// The places that lie outside their sequences, and the margin's row for each.
  RowPlan edges_;
  RowPlan edge_rows_;
};

/// Infers the windows, output 0, and their plan. Returns the width of a step.
int64_t InferWindows(const ContextParams& p, Shapes& s, int plan_output) {
  s.SetIn(0, {Shape::kUnknown, Shape::kUnknown});
  const int64_t rows = s.in(0)[0];
  const int64_t width = s.in(0)[1];
  s.SetOut(0, {rows, CountElements({p.length, width})});
  s.SetOut(plan_output, {rows, p.length});
  return width;
}

/// The gradient of `table`, whose rows the windows took by `plan`.
Expr WindowsGrad(const ContextParams& p, Backward& b, Expr plan, Expr table) {
  const Expr steps = Call("Reshape", {b.dy()}, {{"shape", FormatAttr(Ints{0, -4, p.length, -1})}});
  return Call("_sum_rows", {steps, plan, table});
}

void ContextShape(const ContextParams& p, Shapes& s) {
  CountSequences(s.in(1));
  const int64_t width = InferWindows(p, s, 1);
  if (p.trainable_padding) s.SetIn(2, {p.before() + p.after(), width});
  s.SetOut(2, p.trainable_padding ? s.out(1) : Shape{0});
}

template <int kVisible>
void ContextTypes(const ContextParams&, Types& t) {
  for (int output = 0; output < kVisible; ++output) {
    t.Tie(0, output);
    if (t.num_inputs() > 2) t.Tie(2, output);
    t.Tie(0, output);
  }
  for (int i = kVisible; i < t.num_outputs(); ++i) t.SetOut(i, DType::kInt64);
}

void Context(const ContextParams& p, const KernelCall& k) {
  const Offsets offsets(k, k.in[1], k.in[0].shape[0]);
  StepRuns windows(offsets, p.before(), /*margin_stride=*/0);
  windows.AddWindows(p);
  GatherByPlan(k, KeepPlan(k, windows.from_data(), k.out[1]), k.out[1].size(), k.in[0], k.out[0]);
  if (!p.trainable_padding) return;
  windows.FillEdges(k, k.in[2], k.out[0]);
  KeepPlan(k, windows.FromMargin(), k.out[2]);
}

Exprs ContextGrad(const ContextParams& p, Backward& b) {
  const Expr dx = WindowsGrad(p, b, b.y(1), b.x(0));
  if (!p.trainable_padding) return {dx};
  return {dx, Expr(), WindowsGrad(p, b, b.y(2), b.x(2))};
}

PLAIT_OP(sequence_context, ContextParams)
    .Doc(
        "Gives each step of a packed sequence a window of the steps around it, side by side. A "
        "FullyConnected after it makes a convolution over time.")
    .Input("data", "Packed rows, of shape (T, D).")
    .Input("offsets", kPackedOffsetsDoc)
    .OptionalInput("padding",
                   "With trainable_padding: a row for each step that a window can reach before a "
                   "sequence, and then for each after it.",
                   [](const ContextParams& p) { return p.trainable_padding; })
    .StartsAs(R"(["zero", {}])")
    .Output("output", "The windows, of shape (T, length * D).")
    .Output("data_rows", "The row of data in each place of each window. Hidden.")
    .Output("padding_rows", "The same for the padding. Hidden.")
    .VisibleOutputs([](const ContextParams&) { return 1; })
    .Check(CheckContext)
    .InferShape(ContextShape)
    .InferType(ContextTypes<1>)
    .Gradient(ContextGrad)
    .ReadsOnHost()
    .Dual(Context, kTakesHalves);

void CheckStreamedContext(const ContextParams& p) {
  CheckContext(p);
  PLAIT_CHECK(p.after() == 0, "a context that looks ahead cannot stream: start + length must be ",
              "at most 1, got ", p.first() + p.length);
}

void StreamedContextShape(const ContextParams& p, Shapes& s) {
  s.SetIn(2, {CountSequences(s.in(1)), p.before(), InferWindows(p, s, 2)});
  s.Tie(2, 1);
}

void StreamedContext(const ContextParams& p, const KernelCall& k) {
  const Offsets offsets(k, k.in[1], k.in[0].shape[0]);
  StepRuns windows(offsets, p.before(), /*margin_stride=*/p.before());
  StepRuns last_steps = windows;
  windows.AddWindows(p);
  GatherByPlan(k, KeepPlan(k, windows.from_data(), k.out[2]), k.out[2].size(), k.in[0], k.out[0]);
  windows.FillEdges(k, k.in[2], k.out[0]);

  if (k.out[1].size() == 0) return;
  for (int64_t i = 0; i < offsets.count(); ++i) {
    last_steps.Add(i, offsets.length(i) - p.before(), p.before());
  }
  GatherByPlan(k, last_steps.from_data(), k.in[0], k.out[1]);
  last_steps.FillEdges(k, k.in[2], k.out[1]);
}

PLAIT_OP(_sequence_context_streamed, ContextParams)
    .Doc(
        "sequence_context on one chunk of longer sequences, with the same attributes. No gradient "
        "passes through either history.")
    .Input("data", "Packed rows, of shape (T, D).")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("history", "The P = -start rows before each sequence, oldest first: (B, P, D).")
    .Output("output", "The windows, of shape (T, length * D).")
    .Output("new_history", "The history for the next chunk.")
    .Output("data_rows", "The row of data in each place of each window. Hidden.")
    .VisibleOutputs([](const ContextParams&) { return 2; })
    .Check(CheckStreamedContext)
    .InferShape(StreamedContextShape)
    .InferType(ContextTypes<2>)
    .Gradient([](const ContextParams& p, Backward& b) -> Exprs {
      return {WindowsGrad(p, b, b.y(2), b.x(0))};
    })
    .ReadsOnHost()
    .Dual(StreamedContext, kTakesHalves);

}  // namespace
}  // namespace plait::op
