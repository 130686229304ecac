#pragma once

// Gradient rules build other operators, so a gradient runs on every device and can itself be
// differentiated. A rule never sees a shape: one graph then serves every batch size.

#include <string_view>
#include <vector>

#include "base/span.h"
#include "operator/attr.h"

namespace plait {

class Backward;
struct Op;

/// A value in the graph that a gradient rule is building. An empty one stands for zero.
struct Expr {
  Backward* builder = nullptr;
  int id = 0;

  explicit operator bool() const { return builder != nullptr; }
};

using Exprs = std::vector<Expr>;

/// What a gradient rule sees of the call that it differentiates. A rule returns one `Expr` for
/// each input, leaving off zeros at the end. Values that nobody needs are never computed.
class Backward {
 public:
  /// An input of the forward call.
  virtual Expr x(int index = 0) = 0;
  /// An output of the forward call.
  virtual Expr y(int index = 0) = 0;
  /// The gradient that arrives at an output; zeros if none does.
  virtual Expr dy(int index = 0) = 0;
  virtual bool has_dy(int index) const = 0;
  virtual int num_inputs() const = 0;
  /// The forward call's attributes, to hand on to an operator with the same parameters.
  virtual const Attrs& attrs() const = 0;

  /// Applies an operator and returns all its outputs.
  virtual Exprs Apply(const Op& op, Span<const Expr> inputs, const Attrs& attrs) = 0;
  Exprs Apply(std::string_view op, Span<const Expr> inputs, const Attrs& attrs);

 protected:
  ~Backward() = default;
};

/// Applies an operator to at least one input, and returns its first output.
Expr Call(std::string_view op, Span<const Expr> inputs, const Attrs& attrs = {});

// Arithmetic broadcasts.
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator+(Expr a, double b);
Expr operator*(Expr a, double b);
Expr operator-(double a, Expr b);

}  // namespace plait
