// Linear-chain conditional random fields over packed sequences.

#include "operator/host_values.h"
#include "operator/registry.h"
#include "operator/sequence/packed_rules.h"
#include "operator/structured/kernels.h"

namespace plait::op {
namespace {

constexpr auto kDataDoc = "The score of each tag at each step, of shape (rows, tags).";
constexpr auto kLabelDoc = "The right tag of each step, of shape (rows,).";
constexpr auto kWeightDoc =
    "Of shape (tags + 2, tags). Row 0 scores the first tag, row 1 the last, and [2 + i, j] the "
    "move from tag i to tag j.";

/// Relates the inputs with these numbers. Gives the shape of one value for each row.
Shape InferChain(Shapes& s, int data, int weight) {
  constexpr int64_t kAny = Shape::kUnknown;
  s.SetIn(data, {kAny, kAny});
  const int64_t tags = s.in(data)[1];
  PLAIT_CHECK(tags != 0 && tags <= INT32_MAX, "the data must have from 1 to ", INT32_MAX,
              " tags, got ", tags);
  s.SetIn(weight, {tags == kAny ? kAny : kCrfMoves + tags, tags});
  return {s.in(data)[0]};
}

PLAIT_OP(crf_loss, NoParams)
    .Doc(
        "For each sequence, -log of the chance of its labels under a linear-chain conditional "
        "random field. A path's score is the sum of its tags' and its moves', and its chance is in "
        "proportion to exp(score). An empty sequence gives 0.")
    .Input("data", kDataDoc)
    .Input("label", kLabelDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Input("weight", kWeightDoc)
    .Output("output", "The loss, of shape (sequences,).")
    .Output("scores", "How well paths go on from each step and tag.")
    .Output("sums", "What the gradient divides each tag's chance by.")
    .VisibleOutputs([](const NoParams&) { return 1; })
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(1, InferChain(s, 0, 3));
      s.SetOut(0, {CountSequences(s.in(2))});
      s.Tie(0, 1);
      s.Tie(0, 2);
    })
    .InferType([](const NoParams&, Types& t) {
      t.Tie(0, 0);
      t.Tie(3, 0);
      t.SetOut(1, WideType(t.out(0)));
      t.SetOut(2, t.out(1));
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Exprs grads =
          b.Apply("_crf_loss_grad", {b.dy(), b.y(1), b.x(1), b.x(2), b.x(3), b.y(2)}, {});
      return {grads[0], {}, {}, grads[1]};
    })
    .ReadsOnHost()
    .Cpu([](const NoParams&, const KernelCall& k) { CrfLossCpu(k); });

PLAIT_OP(_crf_loss_grad, NoParams)
    .Doc("The gradients of crf_loss.")
    .Input("grad", "The gradient of the loss.")
    .Input("scores", "From the forward call.")
    .Input("label", kLabelDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Input("weight", kWeightDoc)
    .Input("sums", "From the forward call.")
    .Output("data_grad", "The gradient of the data.")
    .Output("weight_grad", "The gradient of the weight.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(2, InferChain(s, 1, 4));
      s.SetIn(0, {CountSequences(s.in(3))});
      s.Tie(1, 0);
      s.Tie(5, 0);
      s.Tie(4, 1);
    })
    .InferType([](const NoParams&, Types& t) {
      t.Tie(0, 0);
      t.Tie(0, 1);
      t.Tie(4, 1);
      t.SetIn(1, WideType(t.in(0)));
      t.SetIn(5, t.in(1));
    })
    .ReadsOnHost()
    .Cpu([](const NoParams&, const KernelCall& k) { CrfLossGradCpu(k); });

struct CrfDecodeParams : dmlc::Parameter<CrfDecodeParams> {
  bool use_label;
  PLAIT_PARAMS(CrfDecodeParams) {
    DMLC_DECLARE_FIELD(use_label).set_default(false).describe(
        "Whether label is an input. A second output, in the data's dtype, is then 1 where the tag "
        "is wrong and 0 where it is right.");
  }
};

PLAIT_OP(crf_decode, CrfDecodeParams)
    .Doc(
        "The tags of each sequence's best path under the weight of crf_loss. Ties go to the lower "
        "tag, from the last step back.")
    .Input("data", kDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Input("weight", kWeightDoc)
    .OptionalInput("label", kLabelDoc, [](auto& p) { return p.use_label; })
    .OutputList("The tags, as int32 of shape (rows,). With use_label, then the mistakes.",
                [](const CrfDecodeParams& p) { return p.use_label ? 2 : 1; })
    .DTypes(kFloats)
    .InferShape([](const CrfDecodeParams& p, Shapes& s) {
      CountSequences(s.in(1));
      s.SetOut(0, InferChain(s, 0, 2));
      if (!p.use_label) return;
      s.Tie(3, 0);
      s.Tie(3, 1);
    })
    .InferType([](const CrfDecodeParams& p, Types& t) {
      t.SetIn(2, t.in(0));
      t.SetOut(0, DType::kInt32);
      if (p.use_label) t.Tie(0, 1);
    })
    .ZeroGradient()
    .ReadsOnHost()
    .Cpu([](const CrfDecodeParams&, const KernelCall& k) { CrfDecodeCpu(k); });

}  // namespace

const int64_t* ReadTags(const KernelCall& k, const Tensor& label, const Offsets& offsets,
                        int64_t tags) {
  const std::vector<int64_t> labels = ReadIntegers(k, label, "label");
  for (int64_t row = 0; row < offsets.rows(); ++row) {
    if (labels[row] >= 0 && labels[row] < tags) continue;
    const int64_t sequence = offsets.OwnerOf(row);
    Fail("label ", row - offsets.first(sequence), " of sequence ", sequence, " is ", labels[row],
         ", but the tags run from 0 to ", tags - 1);
  }
  return OnDevice(k, labels);
}

CrfBatch ReadCrfBatch(const KernelCall& k, const Tensor& label, const Tensor& offsets,
                      const Shape& data) {
  const Offsets checked(k, offsets, data[0]);
  return {OnDevice(k, checked.values()), ReadTags(k, label, checked, data[1])};
}

}  // namespace plait::op
