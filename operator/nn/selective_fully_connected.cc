// A dense layer of which each sample wants a few columns, and its transpose.

#include <optional>

#include "operator/nn/chosen_rows.h"
#include "operator/nn/table_rules.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

struct SelectiveParams : dmlc::Parameter<SelectiveParams>, SelectiveFields {
  std::optional<int64_t> num_hidden;
  PLAIT_PARAMS(SelectiveParams) {
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Leaves out the bias.");
    DMLC_DECLARE_FIELD(pad_value).set_default(0).describe("The result where a column is -1.");
    DMLC_DECLARE_FIELD(num_hidden)
        .set_default(std::nullopt)
        .describe("The number of classes, from which a symbol infers the weight's shape.");
  }
};

PLAIT_OP(selective_fully_connected, SelectiveParams)
    .Doc(
        "Some columns of a dense layer for each sample, at a cost that does not depend on the "
        "number of classes: with c = columns[i, j], item [i, j] is data[i] . weight[c] + bias[c].")
    .Input("data", "Of shape (batch, features).")
    .Input("columns", "Classes, of shape (batch, K). A -1 is padding, and passes no gradient.")
    .Input("weight", "Of shape (classes, features).")
    .OptionalInput("bias", "Of shape (classes,).", HasBias<SelectiveParams>)
    .Check([](const SelectiveParams& p) {
      PLAIT_CHECK(p.num_hidden.value_or(1) > 0, "num_hidden must be positive, got ", *p.num_hidden);
    })
    .DTypes(kFloats)
    .InferShape([](const SelectiveParams& p, Shapes& s) {
      TableShapes(s, p.no_bias, p.num_hidden.value_or(Shape::kUnknown));
      s.SetIn(1, {s.in(0)[0], Shape::kUnknown});
      s.Tie(1, 0);
    })
    .InferType(TableTypes<SelectiveParams>)
    .Gradient([](const SelectiveParams& p, Backward& b) {
      return ScoresGrad(b, p.no_bias, b.dy(), b.x(0), b.x(1));
    })
    .ReadsOnHost()
    .Cpu(ScoreRowsCpu, kTakesHalves);

PLAIT_OP(_mix_rows, NoParams)
    .Doc("For each sample, a weighted sum of some rows of a table.")
    .Input("shares", "The weights, of shape (batch, K).")
    .Input("ids", "The rows, of the same shape. One that the table lacks is skipped.")
    .Input("table", "A matrix.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(1, MatrixInput(s, 0));
      s.SetOut(0, {s.in(1)[0], MatrixInput(s, 2)[1]});
    })
    .InferType([](const NoParams&, Types& t) {
      t.Tie(0, 0);
      t.Tie(2, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("selective_fully_connected", {b.dy(), b.x(1), b.x(2)}, {{"no_bias", "True"}}),
              Expr(), Call("_sum_rows", {OuterProducts(b.x(0), b.dy()), b.x(1), b.x(2)})};
    })
    .Cpu([](const NoParams&, const KernelCall& k) { MixRowsCpu(k); }, kTakesHalves);

}  // namespace
}  // namespace plait::op
