#include "operator/elementwise/lowering.h"

#include <unordered_map>
#include <utility>

namespace plait::op {
namespace {

std::unordered_map<std::string, ShapedLowering>& Lowerings() {
  static auto* lowerings = new std::unordered_map<std::string, ShapedLowering>();
  return *lowerings;
}

const Formula& kIdentity = Formula::Named("Identity");
const Formula& kAddition = Formula::Named("Addition");

Program PassOn(const Operation&) { return ProgramOf(kIdentity); }
PLAIT_LOWERING(_copy, PassOn);
PLAIT_LOWERING(broadcast_like, PassOn);
PLAIT_LOWERING(broadcast_to, PassOn);

template <int kDefault>
Program Repeat(const Operation& operation) {
  return {{{&kIdentity, {Operand::Number(NumberAttr(operation, "value", kDefault))}}}};
}
PLAIT_LOWERING(_full, Repeat<0>);
PLAIT_LOWERING(_zeros, Repeat<0>);
PLAIT_LOWERING(zeros_like, Repeat<0>);
PLAIT_LOWERING(_ones, Repeat<1>);
PLAIT_LOWERING(ones_like, Repeat<1>);

Program AddUp(const Operation& operation) {
  if (operation.num_inputs() == 1) return PassOn(operation);
  Program program = ProgramOf(kAddition);
  for (int i = 2; i < operation.num_inputs(); ++i) {
    program.instructions.push_back({&kAddition, {Operand::Result(i - 2), Operand::Input(i)}});
  }
  return program;
}
PLAIT_LOWERING(add_n, AddUp);

// A program would broadcast a vector along the last axis, and not the first.
std::optional<Program> LowerWhere(const Operation&, Span<const Shape> inputs) {
  if (inputs[0] != inputs[1]) return std::nullopt;
  return Program{{{Formula::Find("IfTrue"), {Operand::Input(0), Operand::Input(1)}},
                  {Formula::Find("IfFalse"), {Operand::Input(0), Operand::Input(2)}},
                  {Formula::Find("Addition"), {Operand::Result(0), Operand::Result(1)}}}};
}
PLAIT_LOWERING(where, LowerWhere);

}  // namespace

bool AddLowering(const std::string& op_name, const Lowering& lowering) {
  return AddLowering(op_name, [lowering](const Operation& operation, Span<const Shape>) {
    return lowering(operation);
  });
}

bool AddLowering(const std::string& op_name, ShapedLowering lowering) {
  return Lowerings().emplace(op_name, std::move(lowering)).second;
}

std::optional<Program> Lower(const Operation& operation, Span<const Shape> inputs) {
  const auto found = Lowerings().find(operation.op().name);
  if (found == Lowerings().end() || operation.num_inputs() > int{Program::kMostInputs}) {
    return std::nullopt;
  }
  return found->second(operation, inputs);
}

Program ProgramOf(const Formula& formula, const Bounds& bounds) {
  Instruction instruction{&formula, {}, bounds};
  for (int i = 0; i < formula.num_operands; ++i) instruction.operands.push_back(Operand::Input(i));
  return {{instruction}};
}

Scalar NumberAttr(const Operation& operation, const char* key, Scalar if_absent) {
  const auto given = operation.attrs().find(key);
  if (given != operation.attrs().end()) ParseAttr(given->second, if_absent);
  return if_absent;
}

}  // namespace plait::op
