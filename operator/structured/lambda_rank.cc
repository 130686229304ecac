// LambdaRank over packed lists.

#include "operator/registry.h"
#include "operator/sequence/packed_rules.h"
#include "operator/structured/kernels.h"

namespace plait::op {
namespace {

struct LambdaRankParams : LambdaRankFields, dmlc::Parameter<LambdaRankParams> {
  PLAIT_PARAMS(LambdaRankParams) {
    DMLC_DECLARE_FIELD(ndcg_num).set_default(5).set_lower_bound(1).describe(
        "How many of a list's first items NDCG counts.");
    DMLC_DECLARE_FIELD(max_sort_size)
        .set_default(-1)
        .describe(
            "The gradient takes only pairs that have one of so many most relevant items. It is at "
            "least ndcg_num, or -1 for all.");
    DMLC_DECLARE_FIELD(grad_scale).set_default(1).describe("Multiplies the gradient.");
  }
};

void CheckSortSize(const LambdaRankParams& p) {
  PLAIT_CHECK(p.max_sort_size == -1 || p.max_sort_size >= p.ndcg_num,
              "max_sort_size must be -1 or at least ndcg_num, ", p.ndcg_num, ", got ",
              p.max_sort_size);
}

/// Relates the inputs. Gives the shape of one value for each row.
Shape InferLists(Shapes& s) {
  CountSequences(s.in(2));
  const int64_t rows = CountRows(s.in(0), "score");
  if (!s.in(0).has_rank()) return {rows};
  for (const int i : {0, 1}) {
    const bool is_vector = s.in(s.in(i).has_rank() ? i : 0).rank() == 1;
    s.SetIn(i, is_vector ? Shape{rows} : Shape{rows, 1});
  }
  return {rows};
}

OpBuilder<LambdaRankParams> Declare(const char* name) {
  return OpBuilder<LambdaRankParams>(name)
      .Input("score", "What the model gives each item, of shape (rows, 1) or (rows,).")
      .Input("relevance", "The grade of each item, of shape (rows, 1) or (rows,).")
      .Input("offsets", "Where each query's list starts, then the end.")
      .Check(CheckSortSize)
      .DTypes(kFloats)
      .InferType(TypeOfData<LambdaRankParams>)
      .ReadsOnHost();
}

const auto kLambdaRankLoss =
    Declare("lambda_rank_loss")
        .Doc(
            "Gives each row the NDCG of its list, with gains of 2^relevance - 1: a metric, where "
            "more is better. The gradient is not that output's. It ignores the one that arrives, "
            "and pushes each pair of scores towards the order of their relevance, by as much as "
            "swapping the two would cost the ideal order. A list with no gain gives 0.")
        .InferShape([](const LambdaRankParams&, Shapes& s) { s.SetOut(0, InferLists(s)); })
        .Gradient([](const LambdaRankParams&, Backward& b) {
          return b.Apply("_lambda_rank_loss_grad", {b.x(0), b.x(1), b.x(2)}, b.attrs());
        })
        .Cpu(LambdaRankLossCpu);

const auto kLambdaRankLossGrad = Declare("_lambda_rank_loss_grad")
                                     .Doc("The gradient of lambda_rank_loss.")
                                     .InferShape([](const LambdaRankParams&, Shapes& s) {
                                       InferLists(s);
                                       s.Tie(0, 0);
                                     })
                                     .Cpu(LambdaRankLossGradCpu);

}  // namespace
}  // namespace plait::op
