// Windows of the steps around each step of a packed sequence.

#include <algorithm>
#include <limits>
#include <optional>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"
#include "operator/sequence/row_plan.h"

namespace plait::op {
namespace {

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
