#pragma once

// The rules of layers that score each sample against a few rows of a table. Their inputs are data,
// ids of some kind, weight and perhaps bias.

#include "operator/nn/by_row.h"

namespace plait::op {

inline void TableShapes(Shapes& s, bool no_bias, int64_t length) {
  s.SetIn(2, {length, MatrixInput(s, 0)[1]});
  s.SetIn(0, {Shape::kUnknown, s.in(2)[1]});
  if (!no_bias) s.SetIn(3, {s.in(2)[0]});
}

template <typename Params>
void TableTypes(const Params& p, Types& t) {
  t.Tie(0, 0);
  t.Tie(2, 0);
  if (!p.no_bias) t.Tie(3, 0);
  t.Tie(0, 0);
}

template <typename Params>
bool HasBias(const Params& p) {
  return !p.no_bias;
}

/// The inputs' gradients, from that of the scores of `data` against the rows `ids`.
inline Exprs ScoresGrad(Backward& b, bool no_bias, Expr grad, Expr data, Expr ids) {
  return {Call("_mix_rows", {grad, ids, b.x(2)}), Expr(),
          Call("_sum_rows", {OuterProducts(grad, data), ids, b.x(2)}),
          no_bias ? Expr() : Call("_sum_rows", {grad, ids, b.x(3)})};
}

}  // namespace plait::op
