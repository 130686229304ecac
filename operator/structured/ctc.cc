// CTCLoss, on padded or packed sequences.

#include <algorithm>

#include "operator/delegate.h"
#include "operator/host_values.h"
#include "operator/registry.h"
#include "operator/structured/jobs.h"
#include "operator/structured/kernels.h"

namespace plait::op {
namespace {

struct CtcParams : CtcFields, dmlc::Parameter<CtcParams> {
  PLAIT_PARAMS(CtcParams) {
    DMLC_DECLARE_FIELD(use_data_lengths)
        .set_default(false)
        .describe("Whether data_lengths is an input. Without it, every sequence has every step.");
    DMLC_DECLARE_FIELD(use_label_lengths)
        .set_default(false)
        .describe("Whether label_lengths is an input. Without it, labels end at their padding.");
    DMLC_DECLARE_FIELD(blank_label)
        .add_enum("first", kFirst)
        .add_enum("last", kLast)
        .set_default(kFirst)
        .describe("The class of the blank. Labels are padded with 0 if it is first, else with -1.");
    DMLC_DECLARE_FIELD(packed).set_default(false).describe(
        "Whether data and label hold one sequence after another, with no padding.");
    DMLC_DECLARE_FIELD(norm_by_times)
        .set_default(false)
        .describe("Divides each sequence's gradient, but not its loss, by its number of steps.");
  }
};

void CheckForm(const CtcParams& p) {
  PLAIT_CHECK(!p.packed || !(p.use_data_lengths || p.use_label_lengths),
              "packed sequences get their lengths from offsets and label_offsets, so "
              "use_data_lengths and use_label_lengths must be False");
}

/// Relates the inputs from `data` on, which are those of `CTCLoss`. Gives the shape of the loss.
Shape InferBatch(const CtcParams& p, Shapes& s, int data) {
  constexpr int64_t kAny = Shape::kUnknown;
  const int label = data + 1;
  if (s.in(data).has_rank()) {
    PLAIT_CHECK(s.in(data).rank() == (p.packed ? 2 : 3), "the data must have the shape ",
                p.packed ? "(rows, classes) when packed" : "(steps, batch, classes)", ", got ",
                s.in(data));
    PLAIT_CHECK(s.in(data)[s.in(data).rank() - 1] != 0, "the data needs a class for the blank");
  }
  if (p.packed) {
    s.SetIn(label, {kAny});
    const int64_t count = CountSequences(s.in(label + 1));
    const int64_t labelled = CountSequences(s.in(label + 2), "label_offsets");
    PLAIT_CHECK(count == labelled || count == kAny || labelled == kAny, "offsets has ", count,
                " sequences, but label_offsets has ", labelled);
    s.SetIn(label + 2, s.in(label + 1));
    return {count};
  }
  s.SetIn(data, {kAny, kAny, kAny});
  s.SetIn(label, {s.in(data)[1], kAny});
  const Shape batch = {s.in(label)[0]};
  for (int i = label + 1; i < s.num_inputs(); ++i) s.SetIn(i, batch);
  return batch;
}

/// Where a batch's steps and labels are, before any label has been checked.
std::vector<CtcSequence> LocatePacked(const KernelCall& k, Span<const Tensor> inputs) {
  const Offsets rows(k, inputs[2], inputs[0].shape[0]);
  const Offsets labels(k, inputs[3], inputs[1].size(), "label_offsets");
  std::vector<CtcSequence> sequences(rows.count());
  for (int64_t i = 0; i < rows.count(); ++i) {
    sequences[i] = {rows.first(i), rows.length(i), rows.length(i), labels.length(i),
                    labels.first(i)};
  }
  return sequences;
}

std::vector<int64_t> ReadLengths(const KernelCall& k, const Tensor& input, const char* what,
                                 int64_t most) {
  std::vector<int64_t> lengths = ReadIntegers(k, input, what);
  for (size_t i = 0; i < lengths.size(); ++i) {
    PLAIT_CHECK(lengths[i] >= 0 && lengths[i] <= most, what, " must be from 0 to ", most,
                ", but that of sequence ", i, " is ", lengths[i]);
  }
  return lengths;
}

std::vector<CtcSequence> LocatePadded(const CtcFields& p, const KernelCall& k,
                                      Span<const Tensor> inputs,
                                      const std::vector<int64_t>& labels) {
  const int64_t steps = inputs[0].shape[0], count = inputs[0].shape[1], width = inputs[1].shape[1];
  const int64_t padding = p.blank_label == CtcFields::kFirst ? 0 : -1;
  std::vector<int64_t> lengths, label_lengths;
  if (p.use_data_lengths) lengths = ReadLengths(k, inputs[2], "data_lengths", steps);
  if (p.use_label_lengths) {
    label_lengths = ReadLengths(k, inputs[inputs.size() - 1], "label_lengths", width);
  }
  std::vector<CtcSequence> sequences(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto own = labels.begin() + i * width;
    const int64_t num_labels =
        p.use_label_lengths ? label_lengths[i] : std::find(own, own + width, padding) - own;
    sequences[i] = {i, steps, p.use_data_lengths ? lengths[i] : steps, num_labels, i * width};
  }
  return sequences;
}

OpBuilder<CtcParams> WithLabels(OpBuilder<CtcParams> op) {
  return op.Input("label", "Classes, of shape (batch, most labels), or (labels,) when packed.")
      .OptionalInput("data_lengths", "The steps of each sequence, of shape (batch,).",
                     [](auto& p) { return p.use_data_lengths; })
      .OptionalInput("label_lengths", "The labels of each sequence, of shape (batch,).",
                     [](auto& p) { return p.use_label_lengths; })
      .OptionalInput("offsets", "When packed: where each sequence starts in data, then the end.",
                     [](auto& p) { return p.packed; })
      .OptionalInput("label_offsets", "When packed: the same for label.",
                     [](auto& p) { return p.packed; })
      .Check(CheckForm)
      .DTypes(kFloats)
      .ReadsOnHost();
}

const auto kCtcLoss =
    WithLabels(
        OpBuilder<CtcParams>("CTCLoss").Input(
            "data", "Logits, of shape (steps, batch, classes), or (rows, classes) when packed."))
        .Alias("ctc_loss")
        .Alias("_contrib_CTCLoss")
        .Alias("_contrib_ctc_loss")
        .Doc(
            "Connectionist temporal classification: for each sequence, -log of the chance that "
            "classes drawn from each step's softmax spell its labels, once repeats are merged and "
            "blanks removed. Labels that do not fit in the steps give no loss and no gradient.")
        .Output("output0", "The loss, of shape (batch,).")
        .Output("log_softmax", "The data's log_softmax.")
        .VisibleOutputs([](const CtcParams&) { return 1; })
        .InferShape([](const CtcParams& p, Shapes& s) {
          s.SetOut(0, InferBatch(p, s, 0));
          s.Tie(0, 1);
        })
        .InferType([](const CtcParams&, Types& t) {
          t.Tie(0, 0);
          t.SetOut(1, WideType(t.in(0)));
        })
        .Gradient([](const CtcParams&, Backward& b) {
          Exprs inputs = {b.dy(), b.y(1)};
          for (int i = 1; i < b.num_inputs(); ++i) inputs.push_back(b.x(i));
          return b.Apply("_ctc_loss_grad", inputs, b.attrs());
        })
        .Cpu(CtcLossCpu);

const auto kCtcLossGrad = WithLabels(OpBuilder<CtcParams>("_ctc_loss_grad")
                                         .Input("grad", "The gradient of the loss.")
                                         .Input("log_softmax", "The data's log_softmax."))
                              .Doc("The gradient of CTCLoss.")
                              .InferShape([](const CtcParams& p, Shapes& s) {
                                s.SetIn(0, InferBatch(p, s, 1));
                                s.Tie(1, 0);
                              })
                              .InferType([](const CtcParams&, Types& t) {
                                t.Tie(0, 0);
                                t.SetIn(1, WideType(t.in(0)));
                              })
                              .Cpu(CtcLossGradCpu);

}  // namespace

CtcPlan::CtcPlan(const CtcFields& p, const KernelCall& k, Span<const Tensor> inputs) {
  const Shape& data = inputs[0].shape;
  const int64_t classes = data[data.rank() - 1];
  const int64_t blank = p.blank_label == CtcFields::kFirst ? 0 : classes - 1;
  const std::vector<int64_t> given = ReadIntegers(k, inputs[1], "label");
  sequences = p.packed ? LocatePacked(k, inputs) : LocatePadded(p, k, inputs, given);

  std::vector<int64_t> labels;
  std::vector<double> may_skip;
  for (size_t i = 0; i < sequences.size(); ++i) {
    CtcSequence& sequence = sequences[i];
    const int64_t* own = given.data() + sequence.first_label;
    sequence.first_label = static_cast<int64_t>(labels.size());
    int64_t least_steps = 0;
    for (int64_t j = 0; j < sequence.num_labels; ++j) {
      PLAIT_CHECK(own[j] >= 0 && own[j] < classes && own[j] != blank, "label ", j, " of sequence ",
                  i, " is ", own[j], ", but must be one of the ", classes,
                  " classes other than the blank, which is class ", blank);
      const bool repeats = j > 0 && own[j] == own[j - 1];
      labels.push_back(own[j]);
      may_skip.push_back(repeats ? 0 : 1);
      least_steps += repeats ? 2 : 1;
    }
    if (sequence.length < least_steps) sequence.length = sequence.num_labels = 0;
    most_pairs = std::max(most_pairs, sequence.num_labels + 1);
    work += 8 * sequence.length * (sequence.num_labels + 4);
  }
  labels.resize(labels.size() + kMostLanes, blank);
  may_skip.resize(labels.size());
  batch = {classes,
           blank,
           p.packed ? 1 : data[1],
           OnDevice(k, sequences),
           OnDevice(k, labels),
           OnDevice(k, may_skip)};
}

void WriteLogSoftmax(const KernelCall& k, const Tensor& x, const Tensor& y) {
  Delegate(k, "log_softmax", {}, {x}, {y});
}

}  // namespace plait::op
