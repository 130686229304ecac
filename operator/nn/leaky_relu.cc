// LeakyReLU names several activations. Each is a formula, so that executors can fuse it.

#include <algorithm>
#include <cmath>

#include "operator/broadcast.h"
#include "operator/delegate.h"
#include "operator/elementwise/lowering.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

enum ActType { kLeaky, kElu, kSelu, kGelu, kPrelu, kRrelu };

struct Choice {
  const char* act_type;
  const Formula& formula;
};

const Formula& kLeakyRelu = Formula::Named("LeakyRelu");
const Formula& kLeakyReluGrad = Formula::Named("LeakyReluGrad");
const Choice kChoices[] = {
    {"leaky", kLeakyRelu},
    {"elu", Formula::Named("Elu")},
    {"selu", Formula::Named("Selu")},
    {"gelu", Formula::Named("Gelu")},
    {"prelu", kLeakyRelu},
    {"rrelu", kLeakyRelu},
};

constexpr double kUsualSlope = 0.25;

struct LeakyParams : dmlc::Parameter<LeakyParams> {
  int act_type;
  Scalar slope;
  Scalar lower_bound;
  Scalar upper_bound;
  int64_t axis;
  PLAIT_PARAMS(LeakyParams) {
    auto& field = DMLC_DECLARE_FIELD(act_type).describe("The function to apply.");
    int index = 0;
    for (const Choice& choice : kChoices) field.add_enum(choice.act_type, index++);
    field.set_default(kLeaky);
    DMLC_DECLARE_FIELD(slope).set_default(kUsualSlope).describe("For leaky and elu.");
    DMLC_DECLARE_FIELD(lower_bound).set_default(0.125).describe("The least slope of rrelu.");
    DMLC_DECLARE_FIELD(upper_bound).set_default(0.334).describe("The greatest slope of rrelu.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("For prelu, the axis of the channels.");
  }

  const Formula& formula() const { return kChoices[act_type].formula; }
};

bool IsPrelu(const LeakyParams& p) { return p.act_type == kPrelu; }
bool IsRrelu(const LeakyParams& p) { return p.act_type == kRrelu; }

/// The shape in which gamma broadcasts to the data: a vector lies along the channels.
Shape Aligned(const LeakyParams& p, Shape gamma, const Shape& x) {
  if (gamma.rank() == x.rank()) return gamma;
  PLAIT_CHECK(gamma.rank() == 1, "gamma must have one axis, or as many as the data, got ", gamma);
  for (int i = NormalizeAxis(p.axis, x.rank()) + 1; i < x.rank(); ++i) gamma.push_back(1);
  return gamma;
}

void LeakyShape(const LeakyParams& p, Shapes& s) {
  if (!IsPrelu(p)) return s.TieAll();
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  if (!s.in(1).known() && s.in(1).rank() <= 1) s.SetIn(1, {x[NormalizeAxis(p.axis, x.rank())]});
  if (!x.known() || !s.in(1).known()) return;
  PLAIT_CHECK(BroadcastShape(Aligned(p, s.in(1), x), x) == x, "gamma, of shape ", s.in(1),
              ", must broadcast to the data");
}

void DrawSlopes(const LeakyParams& p, const KernelCall& k, const Tensor& slopes) {
  if (!k.is_train) {
    return Fill(k, slopes, (p.lower_bound.As<double>() + p.upper_bound.As<double>()) / 2);
  }
  const Attrs range = {{"low", FormatAttr(p.lower_bound)},
                       {"high", FormatAttr(p.upper_bound)},
                       {"shape", FormatAttr(slopes.shape.extents())},
                       {"dtype", FormatAttr(slopes.dtype)}};
  Delegate(k, "_random_uniform", range, {}, {slopes});
}

void LeakyKernel(const LeakyParams& p, const KernelCall& k) {
  const Tensor &x = k.in[0], &y = k.out[0];
  if (IsPrelu(p)) {
    const Tensor gamma{k.in[1].address, Aligned(p, k.in[1].shape, x.shape), x.dtype};
    return kLeakyRelu.Map(k, x, gamma, y);
  }
  if (IsRrelu(p)) {
    DrawSlopes(p, k, k.out[1]);
    return kLeakyRelu.Map(k, x, k.out[1], y);
  }
  p.formula().num_operands == 1 ? p.formula().Map(k, x, y) : p.formula().Map(k, x, p.slope, y);
}

Exprs LeakyGrad(const LeakyParams& p, Backward& b) {
  if (p.act_type == kLeaky) {
    return {Call("_leaky_relu_grad", {b.dy(), b.x()}, {{"slope", FormatAttr(p.slope)}})};
  }
  const Formula& formula = p.formula();
  if (formula.num_operands == 1) return {formula.unary_gradient(b.x(), b.y(), b.dy())};
  const Expr slope = IsPrelu(p) ? Call("_aligned_slopes", {b.x(1), b.x()}, b.attrs())
                     : IsRrelu(p)
                         ? b.y(1)
                         : Call("_scalar_like", {b.y()}, {{"scalar", FormatAttr(p.slope)}});
  const Exprs gradients = formula.binary_gradient(b.x(), slope, b.y(), b.dy());
  if (!IsPrelu(p)) return {gradients[0]};
  return {gradients[0], Call("reshape_like", {Call("_sum_like", {gradients[1], slope}), b.x(1)})};
}

std::optional<Attrs> MoveChannels(const LeakyParams& p, int rank) {
  if (IsRrelu(p)) return std::nullopt;  // The slopes that it draws would change places.
  return IsPrelu(p) ? MoveAxisAttr("axis", p.axis, rank) : Attrs();
}

std::optional<Program> LowerLeaky(const Operation& operation, Span<const Shape> inputs) {
  const auto given = operation.attrs().find("act_type");
  const std::string act_type = given == operation.attrs().end() ? "leaky" : given->second;
  if (act_type == "rrelu") return std::nullopt;
  const auto is_chosen = [&](const Choice& choice) { return choice.act_type == act_type; };
  Program program = ProgramOf(std::find_if(kChoices, std::end(kChoices), is_chosen)->formula);
  auto& operands = program.instructions[0].operands;
  if (act_type != "prelu") {
    if (operands.size() > 1)
      operands[1] = Operand::Number(NumberAttr(operation, "slope", kUsualSlope));
    return program;
  }
  // A program broadcasts by NumPy's rules, which lay a vector along the last axis.
  const int rank = inputs[0].rank();
  const auto axis = NumberAttr(operation, "axis", 1).As<int64_t>();
  if (inputs[1].rank() != rank && axis != rank - 1 && axis != -1) return std::nullopt;
  return program;
}

PLAIT_OP(LeakyReLU, LeakyParams)
    .Doc(
        "Activations that pass some of what is below 0. There, leaky is slope x, and elu is slope "
        "(exp(x) - 1). prelu learns its slopes. rrelu draws one for each element in training, and "
        "else uses their mean. selu is a scaled elu, and gelu is x times the normal distribution "
        "function of x.")
    .Input("data", "An array of any shape.")
    .OptionalInput("gamma", "For prelu: a slope for each channel, or any that broadcast.", IsPrelu)
    .StartsAs(R"(["Constant", {"value": 0.25}])")
    .Output("output", "The result.")
    .OutputList("The slopes that rrelu used.", IsRrelu)
    .VisibleOutputs([](const LeakyParams&) { return 1; })
    .Check([](const LeakyParams& p) {
      const double width = p.upper_bound.As<double>() - p.lower_bound.As<double>();
      PLAIT_CHECK(!IsRrelu(p) || (width >= 0 && std::isfinite(width)),
                  "the bounds must make a finite range, got ", FormatAttr(p.lower_bound), " and ",
                  FormatAttr(p.upper_bound));
    })
    .DTypes(kFloats)
    .InferShape(LeakyShape)
    .InPlace(0)
    .Random([](const LeakyParams& p, bool is_train) { return is_train && IsRrelu(p); })
    .Gradient(LeakyGrad)
    .ChannelsLast(MoveChannels)
    .Portable(LeakyKernel, kTakesHalves);
PLAIT_LOWERING(LeakyReLU, LowerLeaky);

struct SlopeParams : dmlc::Parameter<SlopeParams> {
  Scalar slope;
  PLAIT_PARAMS(SlopeParams) { DMLC_DECLARE_FIELD(slope).describe("The slope below 0."); }
};

void LeakyGradKernel(const SlopeParams& p, const KernelCall& k) {
  kLeakyReluGrad.Map(k, k.in[0], k.in[1], k.out[0], {p.slope, 1});
}

Program LowerLeakyGrad(const Operation& operation) {
  return ProgramOf(kLeakyReluGrad, {NumberAttr(operation, "slope"), 1});
}

PLAIT_OP(_leaky_relu_grad, SlopeParams)
    .Doc("Passes a gradient back through a leaky rectifier with one slope.")
    .Elementwise()
    .Input("grad", "The gradient of its output.")
    .Input("data", "Its input.")
    .DTypes(kFloats)
    .InPlace(0)
    .InPlace(1)
    .Gradient([](const SlopeParams&, Backward& b) -> Exprs {
      return {Call("_leaky_relu_grad", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Portable(LeakyGradKernel, kTakesHalves);
PLAIT_LOWERING(_leaky_relu_grad, LowerLeakyGrad);

PLAIT_OP(_aligned_slopes, LeakyParams)
    .Doc("prelu's gamma, in the shape in which it broadcasts to the data.")
    .Input("gamma", "The slopes.")
    .Input("like", "Has the data's shape.", Port::kShapeOnly)
    .OutputShape(Aligned)
    .View()
    .Gradient([](const LeakyParams&, Backward& b) -> Exprs {
      return {Call("reshape_like", {b.dy(), b.x()})};
    });

}  // namespace
}  // namespace plait::op
