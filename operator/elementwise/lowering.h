#pragma once

// How element-wise operators are written as programs, so that a pass can fuse them.

#include <functional>
#include <optional>
#include <string>

#include "operator/elementwise/program.h"
#include "operator/operation.h"

/// `PLAIT_LOWERING(clip, LowerClip);`
#define PLAIT_LOWERING(name, lowering) \
  [[maybe_unused]] static const bool lowered_##name = ::plait::op::AddLowering(#name, lowering)

namespace plait::op {

/// Gives a program over the operation's inputs whose last result, broadcast, is its sole output.
using Lowering = std::function<Program(const Operation&)>;

/// The same for an operator whose program depends on its inputs' shapes, and may not exist.
using ShapedLowering = std::function<std::optional<Program>(const Operation&, Span<const Shape>)>;

bool AddLowering(const std::string& op_name, const Lowering& lowering);
bool AddLowering(const std::string& op_name, ShapedLowering lowering);

/// The operation's program, if it has one that is within a program's limits.
std::optional<Program> Lower(const Operation& operation, Span<const Shape> inputs);

/// The program that applies a formula to as many inputs as it takes.
Program ProgramOf(const Formula& formula, const Bounds& bounds = {});

/// The number in an attribute, which the operation has checked.
Scalar NumberAttr(const Operation& operation, const char* key, Scalar if_absent = {});

}  // namespace plait::op
