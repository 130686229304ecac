// Losses for very many classes, of which each sample meets a few.
//
// Both add up the cross-entropies of a few questions for each sample. Their last two outputs serve
// the gradient: the row of the weight that each question scores, and the loss's slope there.

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "operator/delegate.h"
#include "operator/elementwise/formula.h"
#include "operator/nn/table_rules.h"
#include "operator/primitives.h"
#include "operator/random/alias_table.h"
#include "operator/random/draws.h"
#include "operator/reals.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

constexpr int64_t kMostClasses = std::numeric_limits<int32_t>::max();
constexpr int64_t kPadding = -1;

/// Questions whose logits come from the scores of some rows, as many for each sample.
class Questions {
 public:
  /// Until it is set, a question is padding: a logit of -inf for the answer no, at no cost.
  explicit Questions(int64_t count)
      : rows_(count, kPadding),
        shifts_(count, -std::numeric_limits<double>::infinity()),
        signs_(count, 1) {}

  /// `shift` is added to the logit.
  void Set(int64_t index, int64_t row, bool answer, double shift = 0) {
    rows_[index] = row;
    shifts_[index] = shift;
    signs_[index] = answer ? -1 : 1;
  }

  /// Writes the last two outputs, and gives the loss of each row of `data`, in the dtype that is
  /// computed in. With `squashes`, a logit is the logarithm of the score's sigmoid, and else the
  /// score itself.
  Tensor Ask(const KernelCall& k, const Tensor& data, bool no_bias, bool squashes) const {
    static const Formula& addition = Formula::Named("Addition");
    static const Formula& subtraction = Formula::Named("Subtraction");
    static const Formula& multiplication = Formula::Named("Multiplication");
    static const Formula& negative = Formula::Named("Negative");
    static const Formula& sigmoid = Formula::Named("Sigmoid");
    static const Formula& softplus = Formula::Named("Softplus");

    const Tensor& rows = k.out[k.out.size() - 2];
    const DType dtype = WideType(data.dtype);
    const auto sent = [&](const std::vector<double>& values) {
      auto* copy = const_cast<double*>(OnDevice(k, values));
      return Converted(k, {copy, rows.shape, DType::kFloat64}, dtype);
    };
    const Tensor shifts = sent(shifts_), signs = sent(signs_);
    SendBytes(k, rows_.data(), rows.nbytes(), rows.address);

    const Tensor margins = k.Scratch(rows.shape, dtype);
    SmallVector<Tensor, 4> inputs = {data, rows, k.in[2]};
    if (!no_bias) inputs.push_back(k.in[3]);
    Delegate(k, "selective_fully_connected", {{"no_bias", FormatAttr(no_bias)}}, inputs, {margins});

    // A margin is positive on the side of the wrong answer. `gains` is its slope by the score.
    Tensor gains = signs;
    if (squashes) {
      gains = k.Scratch(rows.shape, dtype);
      negative.Map(k, margins, margins);
      sigmoid.Map(k, margins, gains);
      multiplication.Map(k, gains, signs, gains);
      softplus.Map(k, margins, margins);
    }
    (squashes ? subtraction : addition).Map(k, shifts, margins, margins);
    multiplication.Map(k, margins, signs, margins);

    const Tensor slopes = k.Scratch(rows.shape, dtype);
    sigmoid.Map(k, margins, slopes);
    multiplication.Map(k, slopes, gains, slopes);
    Store(k, slopes, k.out[k.out.size() - 1]);

    const Tensor losses = k.Scratch({rows.shape[0], 1}, dtype);
    softplus.Map(k, margins, margins);
    Reduce(k, Reduction::kSum, margins, losses);
    return {losses.address, {rows.shape[0]}, dtype};
  }

 private:
  std::vector<int64_t> rows_;
  std::vector<double> shifts_;
  std::vector<double> signs_;
};

void QuestionShapes(Shapes& s, const Shape& questions) {
  s.SetOut(0, {s.in(0)[0]});
  for (const int back : {1, 2}) s.SetOut(s.num_outputs() - back, questions);
}

template <typename Params>
void QuestionTypes(const Params& p, Types& t) {
  TableTypes(p, t);
  t.SetOut(t.num_outputs() - 2, DType::kInt64);
  t.Tie(0, t.num_outputs() - 1);
}

template <int kRows, typename Params>
Exprs QuestionsGrad(const Params& p, Backward& b) {
  const Expr grad = Call("_scale_slopes", {b.dy(), b.y(kRows + 1)});
  return ScoresGrad(b, p.no_bias, grad, b.x(0), b.y(kRows));
}

// It has no gradient, so a second derivative is an error, rather than one with constant slopes.
PLAIT_OP(_scale_slopes, NoParams)
    .Doc("The gradient of the scores behind nce_loss or hierarchical_sigmoid_loss.")
    .Input("grad", "The gradient of the loss.")
    .Input("slopes", "Its last output.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(0, {MatrixInput(s, 1)[0]});
      s.Tie(1, 0);
    })
    .Portable(
        [](const NoParams&, const KernelCall& k) {
          const Tensor column{k.in[0].address, {k.in[0].size(), 1}, k.in[0].dtype};
          Formula::Named("Multiplication").Map(k, column, k.in[1], k.out[0]);
        },
        kTakesHalves);

constexpr auto kRowsDoc = "The rows of the weight that each sample meets; -1 is none.";
constexpr auto kSlopesDoc = "The derivative of the loss by the score of each.";

struct TreeParams : dmlc::Parameter<TreeParams> {
  int64_t num_classes;
  bool no_bias;
  PLAIT_PARAMS(TreeParams) {
    DMLC_DECLARE_FIELD(num_classes).set_range(2, kMostClasses).describe("The number of classes.");
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Leaves out the bias.");
  }

  /// The length of the longest path, which is that of the last class.
  int64_t depth() const { return std::ilogb(static_cast<double>(2 * num_classes - 1)); }
};

void HierarchicalSigmoid(const TreeParams& p, const KernelCall& k) {
  const std::vector<int64_t> labels = ReadIds(k, k.in[1], "label", 0, p.num_classes);
  const int64_t depth = p.depth();
  Questions questions(k.out[1].size());
  for (int64_t sample = 0; sample < k.out[0].size(); ++sample) {
    int64_t index = sample * depth;
    for (int64_t node = labels[sample] + p.num_classes; node > 1; node /= 2) {
      questions.Set(index++, node / 2 - 1, node % 2 == 1);
    }
  }
  Store(k, questions.Ask(k, k.in[0], p.no_bias, /*squashes=*/false), k.out[0]);
}

PLAIT_OP(hierarchical_sigmoid_loss, TreeParams)
    .Doc(
        "For each sample, -log of the chance that a walk down a binary tree ends at its label. "
        "Node 1 is the root, and class c is node c + num_classes. From node n, the walk goes to "
        "2 n + 1 with the chance sigmoid(data . weight[n - 1] + bias[n - 1]), and else to 2 n.")
    .Input("data", "Of shape (batch, features).")
    .Input("label", "Classes, of shape (batch,).")
    .Input("weight", "Of shape (num_classes - 1, features).")
    .OptionalInput("bias", "Of shape (num_classes - 1,).", HasBias<TreeParams>)
    .Output("output", "The loss, of shape (batch,).")
    .Output("rows", kRowsDoc)
    .Output("slopes", kSlopesDoc)
    .VisibleOutputs([](const TreeParams&) { return 1; })
    .DTypes(kFloats)
    .InferShape([](const TreeParams& p, Shapes& s) {
      TableShapes(s, p.no_bias, p.num_classes - 1);
      s.SetIn(1, {s.in(0)[0]});
      QuestionShapes(s, {s.in(0)[0], p.depth()});
    })
    .InferType(QuestionTypes<TreeParams>)
    .Gradient(QuestionsGrad<1, TreeParams>)
    .ReadsOnHost()
    .Portable(HierarchicalSigmoid, kTakesHalves);

/// An attribute that lists a weight for each class. Its table is built once, as it is parsed.
struct NoiseDistribution {
  friend bool ParseAttr(std::string_view text, NoiseDistribution& value) {
    Reals weights;
    if (!ParseAttr(text, weights)) return false;
    try {
      std::vector<double> all(weights.begin(), weights.end());
      value.table = std::make_shared<AliasTable>(std::move(all), "noise_dist");
    } catch (const Error& error) {
      value.fault = error.what();
    }
    return true;
  }
  friend std::string FormatAttr(const NoiseDistribution& value) {
    return value.table ? FormatAttr(Reals(value.table->chances.begin(), value.table->chances.end()))
                       : "()";
  }
  friend std::string TypeName(TypeTag<NoiseDistribution>) {
    return "tuple of float or AliasSampler";
  }

  std::shared_ptr<const AliasTable> table;
  /// Why there is no table. A failure to parse would quote every weight instead.
  std::string fault;
};

struct NceParams : dmlc::Parameter<NceParams> {
  enum ScoreFunction { kSigmoid, kExp };

  int64_t num_classes;
  int64_t num_negatives;
  std::optional<NoiseDistribution> noise_dist;
  int score_fn;
  bool no_bias;
  bool use_given_negatives;
  PLAIT_PARAMS(NceParams) {
    DMLC_DECLARE_FIELD(num_classes).set_range(1, kMostClasses).describe("The number of classes.");
    DMLC_DECLARE_FIELD(num_negatives)
        .set_default(10)
        .set_range(1, kMostClasses)
        .describe("The number of classes that each sample draws.");
    DMLC_DECLARE_FIELD(noise_dist)
        .set_default(std::nullopt)
        .describe(
            "A weight for each class, in proportion to which it is drawn; by default, all are "
            "equal. Its table is built once. A call on arrays must still read a list or a NumPy "
            "array to recognise it, so pass a long one as an AliasSampler.");
    DMLC_DECLARE_FIELD(score_fn)
        .add_enum("sigmoid", kSigmoid)
        .add_enum("exp", kExp)
        .set_default(kSigmoid)
        .describe("Makes a score positive.");
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Leaves out the bias.");
    DMLC_DECLARE_FIELD(use_given_negatives)
        .set_default(false)
        .describe("Takes the negatives as an input, and then neither draws nor returns them.");
  }

  /// Minus the logarithm of how many times a sample is expected to draw a class.
  double Rarity(int64_t id) const {
    const double chance =
        noise_dist ? noise_dist->table->chances[id] : 1 / static_cast<double>(num_classes);
    return -std::log(static_cast<double>(num_negatives) * chance);
  }
  int negatives_input() const { return no_bias ? 3 : 4; }
};

void CheckNoise(const NceParams& p) {
  if (!p.noise_dist) return;
  const auto& [table, fault] = *p.noise_dist;
  PLAIT_CHECK(table != nullptr, fault);
  PLAIT_CHECK(table->size() == p.num_classes, "noise_dist must have a weight for each of the ",
              p.num_classes, " classes, got ", table->size());
}

// On the host, whatever the device: the table is there, and is as long as the weight.
std::vector<int64_t> DrawNegatives(const NceParams& p, const KernelCall& k, int64_t count) {
  std::vector<int64_t> ids(count);
  const auto classes = static_cast<double>(p.num_classes);
  DrawUniform<double>(k.random, count, [&](int64_t first, int64_t size, const double* units) {
    if (p.noise_dist) {
      std::transform(units, units + size, &ids[first], p.noise_dist->table->cells());
    } else {
      for (int64_t i = 0; i < size; ++i) ids[first + i] = static_cast<int64_t>(units[i] * classes);
    }
  });
  return ids;
}

/// The call's negatives, drawn or given. They become its second output too.
std::vector<int64_t> TakeNegatives(const NceParams& p, const KernelCall& k) {
  std::vector<int64_t> ids =
      p.use_given_negatives ? ReadIds(k, k.in[p.negatives_input()], "negatives", 0, p.num_classes)
                            : DrawNegatives(p, k, k.out[1].size());
  WriteIntegers(k, ids, k.out[1]);
  return ids;
}

/// All but those of the label and the questions. Gives the number of samples.
int64_t NceShapes(const NceParams& p, Shapes& s) {
  TableShapes(s, p.no_bias, p.num_classes);
  const int64_t samples = s.in(0)[0];
  if (p.use_given_negatives) s.SetIn(p.negatives_input(), {samples, p.num_negatives});
  s.SetOut(1, {samples, p.num_negatives});
  return samples;
}

void NceTypes(const NceParams& p, Types& t) {
  QuestionTypes(p, t);
  for (int i = 1; i < t.num_outputs() - 2; ++i) t.SetOut(i, DType::kInt32);
}

OpBuilder<NceParams> DeclareNce(const char* name, const char* label_doc, Port::Use label_use) {
  return OpBuilder<NceParams>(name)
      .Input("data", "Of shape (batch, features).")
      .Input("label", label_doc, label_use)
      .Input("weight", "Of shape (num_classes, features).")
      .OptionalInput("bias", "Of shape (num_classes,).", HasBias<NceParams>)
      .OptionalInput("negatives", "Classes, of shape (batch, num_negatives).",
                     [](const NceParams& p) { return p.use_given_negatives; })
      .Output("output", "The loss, of shape (batch,).")
      .Output("drawn", "The classes that were drawn: int32, of shape (batch, num_negatives).")
      .VisibleOutputs([](const NceParams& p) { return p.use_given_negatives ? 1 : 2; })
      .Check(CheckNoise)
      .DTypes(kFloats)
      .InferType(NceTypes)
      .Random([](const NceParams& p, bool) { return !p.use_given_negatives; })
      .ReadsOnHost();
}

// Inference knows nothing of storage, so it must pass a matrix. One that is CSR never gets here.
void Nce(const NceParams& p, const KernelCall& k) {
  PLAIT_CHECK(k.in[1].shape.rank() == 1,
              "a label of shape (batch, num_classes) must be a CSR array; convert it with "
              "tostype('csr'), and give a symbol's variable stype='csr'");
  const std::vector<int64_t> labels = ReadIds(k, k.in[1], "label", 0, p.num_classes);
  const std::vector<int64_t> negatives = TakeNegatives(p, k);
  Questions questions(k.out[2].size());
  auto negative = negatives.begin();
  int64_t index = 0;
  for (const int64_t label : labels) {
    questions.Set(index++, label, true, p.Rarity(label));
    for (int64_t i = 0; i < p.num_negatives; ++i, ++negative) {
      questions.Set(index++, *negative, false, p.Rarity(*negative));
    }
  }
  Store(k, questions.Ask(k, k.in[0], p.no_bias, p.score_fn == NceParams::kSigmoid), k.out[0]);
}

[[maybe_unused]] const auto nce_loss =
    DeclareNce("nce_loss",
               "Classes, of shape (batch,); or a CSR array of shape (batch, num_classes), which "
               "stores an entry for each true class.",
               Port::kValue)
        .Doc(
            "Noise-contrastive estimation: the loss of telling each sample's true classes from "
            "classes drawn at random, in inference too. For class c, let o be score_fn(data . "
            "weight[c] + bias[c]), and q be num_negatives times its chance. A true class costs "
            "-log(o / (o + q)), and a drawn one -log(q / (o + q)). Draws may repeat, and may hit a "
            "true class.")
        .Output("rows", kRowsDoc)
        .Output("slopes", kSlopesDoc)
        .InferShape([](const NceParams& p, Shapes& s) {
          const int64_t samples = NceShapes(p, s);
          if (!s.in(1).has_rank() && samples == Shape::kUnknown) return;
          s.SetIn(1, s.in(1).rank() == 2 ? Shape{samples, p.num_classes} : Shape{samples});
          QuestionShapes(s, {samples, 1 + p.num_negatives});
        })
        .Gradient(QuestionsGrad<2, NceParams>)
        .Portable(Nce, kTakesHalves);

// Samples have different numbers of true classes, so each question gets a row of its own, with a
// copy of its sample: first one for each place in `indices`, and then one for each negative.

void CsrNceShape(const NceParams& p, Shapes& s) {
  const int64_t samples = NceShapes(p, s);
  const int indices = s.num_inputs() - 2;
  s.SetIn(1, {samples, p.num_classes});
  s.SetIn(indices, {Shape::kUnknown});
  if (samples == Shape::kUnknown) return;
  s.SetIn(indices + 1, {samples + 1});
  if (!s.in(indices).known()) return;
  const int64_t count = s.in(indices)[0] + CountElements(s.out(1));
  s.SetOut(2, {count});
  QuestionShapes(s, {count, 1});
}

void CsrNce(const NceParams& p, const KernelCall& k) {
  const std::vector<int64_t> classes = ReadIntegers(k, k.in[k.in.size() - 2], "indices");
  const std::vector<int64_t> starts = ReadIntegers(k, k.in[k.in.size() - 1], "indptr");
  const std::vector<int64_t> negatives = TakeNegatives(p, k);
  const auto entries = static_cast<int64_t>(classes.size());
  const Tensor& owners = k.out[2];
  std::vector<int64_t> samples(owners.size(), kPadding);
  Questions questions(owners.size());
  const auto add = [&](int64_t index, int64_t sample, int64_t id, bool is_true) {
    PLAIT_CHECK(id >= 0 && id < p.num_classes, "label must be from 0 to ", p.num_classes - 1,
                ", but row ", sample, " has ", id);
    samples[index] = sample;
    questions.Set(index, id, is_true, p.Rarity(id));
  };
  for (int64_t row = 0; row < k.out[0].size(); ++row) {
    PLAIT_CHECK(starts[row] >= 0 && starts[row] <= starts[row + 1] && starts[row + 1] <= entries,
                "indptr must never fall or pass the ", entries, " entries, but row ", row,
                " goes from ", starts[row], " to ", starts[row + 1]);
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) add(i, row, classes[i], true);
    for (int64_t i = row * p.num_negatives; i < (row + 1) * p.num_negatives; ++i) {
      add(entries + i, row, negatives[i], false);
    }
  }
  WriteIntegers(k, samples, owners);

  const Tensor copies = k.Scratch({owners.size(), k.in[0].shape[1]}, k.in[0].dtype);
  Delegate(k, "_take_rows", {}, {k.in[0], owners}, {copies});
  const Tensor losses = questions.Ask(k, copies, p.no_bias, p.score_fn == NceParams::kSigmoid);
  Delegate(k, "_sum_rows", {}, {losses, owners, {nullptr, k.out[0].shape, losses.dtype}},
           {k.out[0]});
}

Exprs CsrNceGrad(const NceParams& p, Backward& b) {
  const auto copies = [&](Expr x) { return Call("_take_rows", {x, b.y(2)}); };
  const Expr grad = Call("_scale_slopes", {copies(b.dy()), b.y(4)});
  Exprs gradients = ScoresGrad(b, p.no_bias, grad, copies(b.x(0)), b.y(3));
  gradients[0] = Call("_sum_rows", {gradients[0], b.y(2), b.x(0)});
  return gradients;
}

[[maybe_unused]] const auto csr_nce_loss =
    DeclareNce("_csr_nce_loss", "Gives the shape of the CSR array.", Port::kShapeOnly)
        .Doc("What nce_loss gives for a CSR label.")
        .Input("indices", "The true classes, row after row. It may be longer than indptr says.")
        .Input("indptr", "Where each row's classes start, and then their end.")
        .Output("samples", "The sample of each question; -1 is none.")
        .Output("rows", kRowsDoc)
        .Output("slopes", kSlopesDoc)
        .InferShape(CsrNceShape)
        .Gradient(CsrNceGrad)
        .Portable(CsrNce, kTakesHalves);

PLAIT_OP(_nce_negatives, NceParams)
    .Doc("The classes that nce_loss would draw, as int32. It takes the same attributes.")
    .Input("like", "Has a row for each sample.", Port::kShapeOnly)
    .Check(CheckNoise)
    .OutputShape([](const NceParams& p, const Shape& like) {
      PLAIT_CHECK(like.rank() > 0, "the input must have at least one axis");
      return Shape{like[0], p.num_negatives};
    })
    .InferType([](const NceParams&, Types& t) { t.SetOut(0, DType::kInt32); })
    .ZeroGradient()
    .Random()
    .ReadsOnHost()
    .Portable(
        [](const NceParams& p, const KernelCall& k) {
          WriteIntegers(k, DrawNegatives(p, k, k.out[0].size()), k.out[0]);
        },
        kTakesHalves);

}  // namespace
}  // namespace plait::op
