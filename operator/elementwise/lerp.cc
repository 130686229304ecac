#include "operator/broadcast.h"
#include "operator/common_rules.h"
#include "operator/delegate.h"
#include "operator/elementwise/lowering.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

// In this form, a weight of 0 gives the start exactly, and one of 1 the end.
constexpr auto kProgram =
    "Subtraction 1 x2; Multiplication t0 x0; Multiplication x2 x1; Addition t1 t2";

PLAIT_OP(lerp, NoParams)
    .Doc("Interpolates linearly: (1 - weight) start + weight end. The inputs broadcast.")
    .Elementwise()
    .Input("start", "The result where the weight is 0.")
    .Input("end", "The result where it is 1.")
    .Input("weight", "Any numbers, such as a column with one for each row.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      if (!AllKnown(s.inputs())) return;
      s.SetOut(0, BroadcastShape(BroadcastShape(s.in(0), s.in(1)), s.in(2)));
    })
    .InPlace(0)
    .InPlace(1)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const auto summed = [&](Expr x, int input) { return Call("_sum_like", {x, b.x(input)}); };
      return {summed(b.dy() * (1 - b.x(2)), 0), summed(b.dy() * b.x(2), 1),
              summed(b.dy() * (b.x(1) - b.x(0)), 2)};
    })
    .Portable(
        [](const NoParams&, const KernelCall& k) {
          const Attrs attrs = {{"program", kProgram},
                               {"outputs", "3"},
                               {"shape", FormatAttr(k.out[0].shape.extents())},
                               {"num_args", "3"}};
          Delegate(k, "_fused", attrs, k.in, k.out);
        },
        kTakesHalves);

Program LowerLerp(const Operation&) {
  Program program;
  ParseAttr(kProgram, program);
  return program;
}
PLAIT_LOWERING(lerp, LowerLerp);

}  // namespace
}  // namespace plait::op
