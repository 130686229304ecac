#include <algorithm>

#include "operator/attr_checks.h"
#include "operator/broadcast.h"
#include "operator/elementwise/fused_blocks.h"
#include "operator/registry.h"

template <>
class dmlc::parameter::FieldEntry<plait::op::Program>
    : public plait::AttrField<plait::op::Program> {};

namespace plait::op {
namespace {

struct FusedParams : dmlc::Parameter<FusedParams>, FusedFields {
  Ints shape;
  int num_args;
  PLAIT_PARAMS(FusedParams) {
    DMLC_DECLARE_FIELD(program).describe("Formulas, as in 'Addition x0 x1; Clip t0 0 6'.");
    DMLC_DECLARE_FIELD(outputs).describe(
        "The instruction that gives each output, in rising order.");
    DMLC_DECLARE_FIELD(shape).describe("The shape of the outputs.");
    DMLC_DECLARE_FIELD(num_args)
        .set_range(1, Program::kMostInputs)
        .describe("The number of inputs.");
  }
};

void CheckFused(const FusedParams& p) {
  CheckShapeAttr(p.shape);
  for (const Instruction& instruction : p.program.instructions) {
    for (const Operand& operand : instruction.operands) {
      PLAIT_CHECK(operand.kind != Operand::kInput || operand.index < p.num_args,
                  "the program reads x", operand.index, ", but there are ", p.num_args,
                  " input(s)");
    }
  }
  const auto count = static_cast<int64_t>(p.program.instructions.size());
  const bool rises = std::adjacent_find(p.outputs.begin(), p.outputs.end(), std::greater_equal()) ==
                     p.outputs.end();
  PLAIT_CHECK(!p.outputs.empty() && rises && p.outputs[0] >= 0 && p.outputs.back() < count,
              "outputs must list some of the ", count, " instruction(s) in rising order, got ",
              p.outputs);
}

void FusedShape(const FusedParams& p, Shapes& s) {
  const Shape shape(p.shape);
  for (const Shape& x : s.inputs()) {
    PLAIT_CHECK(!x.known() || BroadcastShape(x, shape) == shape, "the shape ", x,
                " does not broadcast to ", shape);
  }
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOut(i, shape);
}

void CheckDType(const FusedParams& p, Span<const Shape>, Span<const DType> dtypes) {
  for (const Instruction& instruction : p.program.instructions) {
    const Formula& formula = *instruction.formula;
    PLAIT_CHECK(Contains(formula.dtypes, dtypes[0]), "for ", formula.name, " the dtype must be ",
                formula.dtypes, ", got ", dtypes[0]);
  }
}

OpBuilder<FusedParams> AnyInputInPlace(OpBuilder<FusedParams> op) {
  for (int output = 0; output < int{Program::kMostInstructions}; ++output) {
    for (int input = 0; input < int{Program::kMostInputs}; ++input) op.InPlace(input, output);
  }
  return op;
}

[[maybe_unused]] const auto kRegistered =
    AnyInputInPlace(OpBuilder<FusedParams>("_fused"))
        .Doc("Applies several formulas in one pass over memory. 16-bit floats are rounded once.")
        .InputList("args", "Arrays of one dtype that broadcast to the shape.")
        .OutputList("The chosen results.",
                    [](const FusedParams& p) { return static_cast<int>(p.outputs.size()); })
        .Check(CheckFused)
        .InferShape(FusedShape)
        .CheckInputs(CheckDType)
        .Cpu(RunInBlocks, kSkipsNull | kAccumulates | kTakesHalves);

}  // namespace
}  // namespace plait::op
