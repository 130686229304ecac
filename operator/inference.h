#pragma once

#include "base/dtype.h"
#include "base/shape.h"
#include "base/span.h"

namespace plait {

class Operation;

/// What is known so far of one call's shapes, or of its dtypes. A rule adds what follows, in any
/// direction, and is called again when more is known: it must expect anything to be unknown.
template <typename Fact>
class Inference {
 public:
  Inference(const Operation& operation, Span<Fact> in, Span<Fact> out)
      : operation_(operation), in_(in), out_(out) {}

  int num_inputs() const { return static_cast<int>(in_.size()); }
  int num_outputs() const { return static_cast<int>(out_.size()); }
  const Fact& in(int index) const { return in_[index]; }
  const Fact& out(int index) const { return out_[index]; }
  Span<const Fact> inputs() const { return in_; }

  // Each adds to what is known, and fails, naming the input or output, on a contradiction.
  void SetIn(int index, const Fact& fact);
  void SetOut(int index, const Fact& fact);
  /// States that one input and one output agree.
  void Tie(int input, int output) {
    SetOut(output, in(input));
    SetIn(input, out(output));
  }
  /// States that all inputs and outputs agree.
  void TieAll();

 private:
  const Operation& operation_;
  Span<Fact> in_;
  Span<Fact> out_;
};

using Shapes = Inference<Shape>;
using Types = Inference<DType>;

extern template class Inference<Shape>;
extern template class Inference<DType>;

}  // namespace plait
