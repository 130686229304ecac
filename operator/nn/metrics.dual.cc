// What the metrics of classifiers add up over a batch. Each operator gives three float64 numbers: a
// sum of scores, how many examples it holds, and how many labels it had to refuse.

#include <cmath>
#include <limits>
#include <optional>

#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sum_each_row.h"

namespace plait::op {
namespace {

enum Total { kSum, kCount, kRefused, kTotals };

struct HitsParams : dmlc::Parameter<HitsParams> {
  int axis;
  int64_t top_k;
  PLAIT_PARAMS(HitsParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis of the classes.");
    DMLC_DECLARE_FIELD(top_k).set_default(1).set_lower_bound(1).describe("How many scores count.");
  }
};

struct LogLossParams : dmlc::Parameter<LogLossParams> {
  int axis;
  Scalar eps;
  Scalar least;
  std::optional<int64_t> ignore_label;
  PLAIT_PARAMS(LogLossParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis of the classes.");
    DMLC_DECLARE_FIELD(eps).set_default(0).describe("Is added to each probability.");
    DMLC_DECLARE_FIELD(least).set_default(0).describe("The least that a probability counts as.");
    DMLC_DECLARE_FIELD(ignore_label)
        .set_default(std::nullopt)
        .describe("The label of examples to skip.");
  }
};

template <typename Params>
Shape TotalsShape(const Params& p, const Shape& pred, const Shape& label) {
  const AxisSplit split = SplitAt(pred, p.axis);
  PLAIT_CHECK(label.size() == split.outer * split.inner, "there must be a label for each of the ",
              split.outer * split.inner, " examples, got ", label.size());
  PLAIT_CHECK(split.length <= std::numeric_limits<int>::max(), "there are too many classes");
  return {kTotals};
}

template <typename Params>
void TotalsType(const Params&, Types& t) {
  if (t.in(1) == DType::kUnknown) t.SetIn(1, t.in(0));
  t.SetOut(0, DType::kFloat64);
}

/// A batch, and room for what each of its examples adds to each total.
template <typename T>
struct Examples {
  Examples(const KernelCall& k, int axis)
      : split(SplitAt(k.in[0].shape, axis)),
        count(k.in[1].size()),
        scores(k.in[0].data<T>()),
        labels(Converted(k, k.in[1], DType::kFloat64).data<double>()),
        terms(k.Scratch<double>(kTotals * count)) {}

  /// The label as a class from `lowest` up. If it is none, the number of classes.
  PLAIT_HOST_DEVICE int64_t ClassOf(int64_t i, int64_t lowest = 0) const {
    const bool is_class = labels[i] > double(lowest - 1) && labels[i] < double(split.length);
    return is_class ? static_cast<int64_t>(labels[i]) : split.length;
  }

  template <bool kClassesAreLast = false>
  PLAIT_HOST_DEVICE T Score(int64_t i, int64_t of_class) const {
    const int64_t inner = kClassesAreLast ? 1 : split.inner;
    return scores[(i / inner * split.length + of_class) * inner + i % inner];
  }

  PLAIT_HOST_DEVICE void Record(int64_t i, double score, bool counts, bool is_refused) const {
    terms[kSum * count + i] = score;
    terms[kCount * count + i] = counts;
    terms[kRefused * count + i] = is_refused;
  }

  void AddUp(const KernelCall& k) const {
    Reduce(k, Reduction::kSum, {terms, {kTotals, count}, DType::kFloat64},
           {k.out[0].address, {kTotals, 1}, DType::kFloat64});
  }

  AxisSplit split;
  int64_t count;
  const T* scores;
  const double* labels;
  double* terms;
};

/// NaN counts as the largest value. There are no branches, so that loops over it vectorise.
template <typename T>
PLAIT_HOST_DEVICE bool IsAbove(T a, T b) {
  return !(a <= b) & (b == b);
}

/// Counts the classes that come before the label's, which takes one pass whatever `top_k` is.
template <bool kClassesAreLast, typename T>
void RankLabels(const KernelCall& k, const Examples<T>& batch, int64_t top_k) {
  const int64_t classes = batch.split.length;
  int* own_classes = k.Scratch<int>(batch.count);
  T* own_scores = k.Scratch<T>(batch.count);
  ForEach(
      k, batch.count, PLAIT_BODY(int64_t i) {
        own_classes[i] = static_cast<int>(batch.ClassOf(i));
        own_scores[i] = own_classes[i] < classes ? batch.Score(i, own_classes[i]) : 0;
      });
  SumEachRow<Sums<int>>(
      k, {batch.count, classes},
      PLAIT_BODY(int64_t i, int64_t rival) {
        const T theirs = batch.template Score<kClassesAreLast>(i, rival);
        const bool wins_ties = static_cast<int>(rival) < own_classes[i];
        return Sums<int>{
            {IsAbove(theirs, own_scores[i]) | (wins_ties & !IsAbove(own_scores[i], theirs))}};
      },
      PLAIT_BODY(int64_t i, Sums<int> ahead) {
        const bool is_hit = own_classes[i] < classes && ahead[0] < top_k;
        batch.Record(i, is_hit, /*counts=*/true, /*is_refused=*/false);
      });
}

template <typename T>
void CountHits(const HitsParams& p, const KernelCall& k) {
  const Examples<T> batch(k, p.axis);
  (batch.split.inner == 1 ? RankLabels<true, T> : RankLabels<false, T>)(k, batch, p.top_k);
  batch.AddUp(k);
}

PLAIT_OP(_count_hits, HitsParams)
    .Doc(
        "The number of labels that are among their example's top_k scores, the number of examples, "
        "and 0. Of equal scores the first wins, and a label that is no class is a miss.")
    .Input("pred", "The scores of the classes.")
    .Input("label", "The class of each example, in any shape and dtype.")
    .DTypes(kFloats)
    .OutputShape(TotalsShape<HitsParams>)
    .InferType(TotalsType<HitsParams>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], CountHits));

template <typename T>
void SumLogLosses(const LogLossParams& p, const KernelCall& k) {
  const Examples<T> batch(k, p.axis);
  const int64_t classes = batch.split.length;
  const double eps = p.eps.As<double>();
  const double least = p.least.As<double>();
  const double ignored = p.ignore_label ? double(*p.ignore_label) : std::nan("");
  ForEach(
      k, batch.count, PLAIT_BODY(int64_t i) {
        const int64_t own = batch.ClassOf(i, -classes);
        const bool is_wanted = batch.labels[i] != ignored;
        const bool counts = is_wanted && own < classes;
        const double chance = counts ? batch.Score(i, own < 0 ? own + classes : own) : 1;
        batch.Record(i, counts ? -std::log(Max(chance + eps, least)) : 0, counts,
                     is_wanted && !counts);
      });
  batch.AddUp(k);
}

PLAIT_OP(_sum_log_losses, LogLossParams)
    .Doc(
        "The sum of -log(max(p + eps, least)), where p is the probability of an example's label; "
        "the number of its terms; and the number of labels that are no class. A negative label "
        "counts from the end.")
    .Input("pred", "The probabilities of the classes.")
    .Input("label", "The class of each example, in any shape and dtype.")
    .DTypes(kFloats)
    .OutputShape(TotalsShape<LogLossParams>)
    .InferType(TotalsType<LogLossParams>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], SumLogLosses));

}  // namespace
}  // namespace plait::op
