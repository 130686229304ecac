#include <limits>
#include <optional>

#include "operator/for_each.h"

namespace plait::op {
namespace {

void WhereShape(const NoParams&, Shapes& s) {
  s.Tie(1, 0);
  s.Tie(2, 0);
  s.Tie(1, 0);
  const Shape& condition = s.in(0);
  const Shape& x = s.in(1);
  if (!condition.has_rank()) {
    if (x.known()) s.SetIn(0, x);
  } else if (condition.rank() != 1 || (x.has_rank() && x.rank() <= 1)) {
    s.Tie(0, 0);
  } else if (condition.known() && x.known()) {
    PLAIT_CHECK(condition[0] == x[0],
                "a condition of one axis must have an element for each of the ", x[0],
                " rows, got ", condition[0]);
  }
}

void WhereType(const NoParams&, Types& t) {
  t.Tie(1, 0);
  t.Tie(2, 0);
  t.Tie(1, 0);
  if (t.in(0) == DType::kUnknown) t.SetIn(0, t.in(1));
}

Exprs WhereGrad(const NoParams&, Backward& b) {
  const Expr zeros = Call("zeros_like", {b.dy()});
  return {{}, Call("where", {b.x(0), b.dy(), zeros}), Call("where", {b.x(0), zeros, b.dy()})};
}

/// `Bits` and `T` are unsigned integers as wide as the condition's elements and the others.
template <typename Bits, typename T>
void Choose(const KernelCall& k) {
  const Bits* condition = k.in[0].data<Bits>();
  const T* x = k.in[1].data<T>();
  const T* y = k.in[2].data<T>();
  T* chosen = k.out[0].data<T>();
  // A float is 0 if all its bits are, but for the sign.
  const auto counted = static_cast<Bits>(std::numeric_limits<Bits>::max() >>
                                         (Contains(kFloats, k.in[0].dtype) ? 1 : 0));
  const int64_t rows = k.in[0].size();
  const int64_t columns = k.out[0].size() / rows;
  if (columns == 1) {
    ForEach(
        k, rows, PLAIT_BODY(int64_t i) {
          const T yes = x[i];  // Reading both leaves no branch to mispredict.
          const T no = y[i];
          chosen[i] = (condition[i] & counted) != 0 ? yes : no;
        });
  } else {
    ForEach(
        k, {rows, columns}, PLAIT_BODY(int64_t row, int64_t column) {
          chosen[row * columns + column] =
              ((condition[row] & counted) != 0 ? x : y)[row * columns + column];
        });
  }
}

template <typename T>
void Where(const NoParams&, const KernelCall& k) {
  DispatchWidth(SizeOf(k.in[0].dtype), [&](auto tag) { Choose<PLAIT_TYPE(tag), T>(k); });
}

PLAIT_OP(where, NoParams)
    .Doc("Takes x's element where the condition is not 0, and y's elsewhere.")
    .Input("condition", "Has any dtype. It has x's shape, or is a vector that chooses whole rows.")
    .Input("x", "An array of any shape.")
    .Input("y", "An array of the same shape and dtype.")
    .InferShape(WhereShape)
    .InferType(WhereType)
    .ChannelsLast([](const NoParams&, int) { return std::optional(Attrs()); })
    .InPlace(1)
    .InPlace(2)
    .Gradient(WhereGrad)
    .Dual(PLAIT_BY_WIDTH(out[0], Where), kTakesHalves);

}  // namespace
}  // namespace plait::op
