// The operators that formulas turn into.

#include <sstream>

#include "operator/broadcast.h"
#include "operator/elementwise/lowering.h"
#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

Lowering OfInputs(const Formula& formula) {
  return [&formula](const Operation&) { return ProgramOf(formula); };
}

template <typename Params>
OpBuilder<Params> Declare(const Formula& formula, const char* names, const Lowering& lowering,
                          const char* note = "") {
  std::istringstream words(names);
  std::string name;
  words >> name;
  OpBuilder<Params> op(name);
  AddLowering(name, lowering);
  while (words >> name) op.Alias(name.c_str());
  return op.Doc(StrCat(formula.doc, note).c_str()).Elementwise().DTypes(formula.dtypes).InPlace(0);
}

OpBuilder<NoParams> DeclareBinary(const Formula& formula, const char* names, const char* note) {
  const auto kernel = [&](const NoParams&, const KernelCall& k) {
    formula.Map(k, k.in[0], k.in[1], k.out[0]);
  };
  return Declare<NoParams>(formula, names, OfInputs(formula), note)
      .Input("lhs", "The left operand, a.")
      .Input("rhs", "The right operand, b.")
      .InPlace(1)
      .Portable(kernel, kTakesHalves);
}

void RegisterSameShape(const Formula& formula, const char* names) {
  DeclareBinary(formula, names, " The operands have one shape.")
      .Gradient([&](const NoParams&, Backward& b) {
        return formula.binary_gradient(b.x(0), b.x(1), b.y(), b.dy());
      });
}

void RegisterBroadcast(const Formula& formula, const char* names) {
  DeclareBinary(formula, names, " The operands broadcast.")
      .InferShape([](const NoParams&, Shapes& s) {
        if (s.in(0).has_rank() && s.in(1).has_rank()) s.SetOut(0, BroadcastShape(s.in(0), s.in(1)));
      })
      .Gradient([&](const NoParams&, Backward& b) {
        Exprs gradients = formula.binary_gradient(b.x(0), b.x(1), b.y(), b.dy());
        for (int i = 0; i < static_cast<int>(gradients.size()); ++i) {
          if (gradients[i]) gradients[i] = Call("_sum_like", {gradients[i], b.x(i)});
        }
        return gradients;
      });
}

constexpr double kDefaultScalar = 1;

struct ScalarParams : dmlc::Parameter<ScalarParams> {
  Scalar scalar;
  bool is_int;
  PLAIT_PARAMS(ScalarParams) {
    DMLC_DECLARE_FIELD(scalar)
        .set_default(kDefaultScalar)
        .describe("The number, taken in the array's dtype.");
    DMLC_DECLARE_FIELD(is_int).set_default(true).describe(
        "If false, an array of integers is converted to float64 first.");
  }
};

void ScalarType(const ScalarParams& p, Types& t) {
  const bool widens = !p.is_int && t.in(0) != DType::kUnknown && !Contains(kFloats, t.in(0));
  widens ? t.SetOut(0, DType::kFloat64) : t.Tie(0, 0);
}

void RegisterScalar(const Formula& formula, const char* names, bool scalar_first) {
  const char* note = scalar_first ? " The scalar is a." : " The scalar is b.";
  const auto kernel = [&formula, scalar_first](const ScalarParams& p, const KernelCall& k) {
    const Tensor& y = k.out[0];
    const bool widens = k.in[0].dtype != y.dtype;
    if (widens) Store(k, k.in[0], y);
    const Tensor& x = widens ? y : k.in[0];
    scalar_first ? formula.Map(k, p.scalar, x, y) : formula.Map(k, x, p.scalar, y);
  };
  const auto lowering = [&formula, scalar_first](const Operation& operation) -> Program {
    const Operand x = Operand::Input(0);
    const Operand number = Operand::Number(NumberAttr(operation, "scalar", kDefaultScalar));
    return {{{&formula, {scalar_first ? number : x, scalar_first ? x : number}}}};
  };
  Declare<ScalarParams>(formula, names, lowering, note)
      .Input("data", "The other operand.")
      .InferType(ScalarType)
      .Gradient([&formula, scalar_first](const ScalarParams&, Backward& b) -> Exprs {
        const Expr scalar = Call("_scalar_like", {b.x()}, b.attrs());
        Exprs both = scalar_first ? formula.binary_gradient(scalar, b.x(), b.y(), b.dy())
                                  : formula.binary_gradient(b.x(), scalar, b.y(), b.dy());
        both.resize(2);
        return {both[scalar_first ? 1 : 0]};
      })
      .Portable(kernel, kTakesHalves);
}

PLAIT_OP(_scalar_like, ScalarParams)
    .Doc("A number as an array of rank 0.")
    .Input("like", "Gives the dtype.", Port::kShapeOnly)
    .InferShape([](const ScalarParams&, Shapes& s) { s.SetOut(0, {}); })
    .ZeroGradient()
    .Portable([](const ScalarParams& p, const KernelCall& k) { Fill(k, k.out[0], p.scalar); },
              kTakesHalves);

}  // namespace

void RegisterOps(const Formula& formula, const char* unary_names) {
  const auto kernel = [&](const NoParams&, const KernelCall& k) {
    formula.Map(k, k.in[0], k.out[0]);
  };
  auto op = Declare<NoParams>(formula, unary_names, OfInputs(formula));
  op.Input("data", "The operand, x.").Portable(kernel, kTakesHalves);
  if (formula.unary_gradient == nullptr) return;
  op.Gradient([&](const NoParams&, Backward& b) -> Exprs {
    return {formula.unary_gradient(b.x(), b.y(), b.dy())};
  });
}

void RegisterOps(const Formula& formula, const BinaryNames& names) {
  if (names.same_shape != nullptr) RegisterSameShape(formula, names.same_shape);
  if (names.broadcast != nullptr) RegisterBroadcast(formula, names.broadcast);
  if (names.scalar_right != nullptr) RegisterScalar(formula, names.scalar_right, false);
  if (names.scalar_left != nullptr) RegisterScalar(formula, names.scalar_left, true);
}

}  // namespace plait::op
