#include "operator/cpu/pooling.h"

#include "operator/nn/pooling_params.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

bool NeedsValues(const PoolingParams& p) { return !IsLinear(p.pool()); }

PLAIT_OP(Pooling, PoolingParams)
    .Alias("Pooling_v1")
    .Doc(
        "Reduces each window of each channel to one value. Padding never wins a maximum, NaN "
        "always does, and of equal maxima the first takes the gradient.")
    .Input("data", "Of shape (batch, channels, ...), with one more axis for each item of kernel.")
    .Check(CheckPooling)
    .DTypes(kFloats)
    .InferShape([](const PoolingParams& p, Shapes& s) {
      if (s.in(0).has_rank()) s.SetOut(0, p.ResultShape(s.in(0)));
    })
    .Gradient([](const PoolingParams& p, Backward& b) -> Exprs {
      if (!NeedsValues(p)) return {Call("_pooling_grad", {b.dy(), b.x()}, b.attrs())};
      return {Call("_pooling_grad", {b.dy(), b.x(), b.x(), b.y()}, b.attrs())};
    })
    .ChannelsLast(MoveLayoutAttr<PoolingParams>)
    .Cpu([](const PoolingParams& p, const KernelCall& k) {
      PoolImages(p.pool(), p.ShapeOver(k.in[0].shape), k.in[0], k.out[0]);
    });

void InferPoolingGrad(const PoolingParams& p, Shapes& s) {
  s.Tie(1, 0);
  if (s.in(1).has_rank()) s.SetIn(0, p.ResultShape(s.in(1)));
  if (NeedsValues(p)) {
    s.SetIn(2, s.in(1));
    s.SetIn(3, s.in(0));
  }
}

// With S the sum over each window, a norm's gradient is x^(p-1) S'(dy / y^(p-1)), and 0 where y is.
Exprs NormGradGrad(const PoolingParams& p, Backward& b) {
  Attrs summing = b.attrs();
  summing["pool_type"] = "sum";
  const auto below_p = [&](Expr a) { return p.p_value == 2 ? a : a * a; };
  const Expr dy = b.x(0), x = b.x(2), y = b.x(3);
  const Expr is_zero = Call("_equal_scalar", {y}, {{"scalar", "0"}});
  const Expr inverse = (1 - is_zero) / (y + is_zero);
  const Expr passed = Call("Pooling", {b.dy() * below_p(x)}, summing) * below_p(inverse);
  const Expr shares = b.dy() * Call("_pooling_grad", {dy * below_p(inverse), x}, summing);
  return {passed, Expr(), p.p_value == 2 ? shares : shares * x * 2,
          passed * dy * inverse * static_cast<double>(1 - *p.p_value)};
}

Exprs PoolingGradGrad(const PoolingParams& p, Backward& b) {
  if (!NeedsValues(p)) return {Call("Pooling", {b.dy()}, b.attrs())};
  if (p.pool_type == kLp) return NormGradGrad(p, b);
  return {Call("_pick_by_maxima", {b.dy(), b.x(2)}, b.attrs())};
}

PLAIT_OP(_pooling_grad, PoolingParams)
    .Doc("The gradient of Pooling's input.")
    .Input("grad", "The gradient of the output.")
    .Input("like", "Has the input's shape.", Port::kShapeOnly)
    .OptionalInput("data", "The input, unless the pooling is linear.", NeedsValues)
    .OptionalInput("pooled", "The output, unless the pooling is linear.", NeedsValues)
    .Check(CheckPooling)
    .DTypes(kFloats)
    .InferShape(InferPoolingGrad)
    .Gradient(PoolingGradGrad)
    .Cpu([](const PoolingParams& p, const KernelCall& k) {
      PoolImagesGrad(p.pool(), p.ShapeOver(k.in[1].shape), k.in[0],
                     NeedsValues(p) ? k.in[2] : Tensor(), NeedsValues(p) ? k.in[3] : Tensor(),
                     k.out[0]);
    });

}  // namespace
}  // namespace plait::op
