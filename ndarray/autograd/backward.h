#pragma once

#include <vector>

#include "ndarray/autograd/tracked.h"

namespace plait::autograd {

/// An array to differentiate, and the gradient that arrives at it; ones if that is no array.
struct Head {
  Tracked value;
  Tracked gradient;
};

struct BackwardOptions {
  /// Leaves the tape as it is, for another pass.
  bool retain_graph = false;
  /// The mode in which a `Function` steps back. Operators use that of their forward pass.
  bool is_train = true;
};

/// Pushes the work that gives each leaf behind the heads its gradient.
///
/// A spent tape, an overwritten array or an operator with no gradient fails here, changing nothing.
void RunBackward(Span<const Head> heads, BackwardOptions options);

/// The same, but it returns the gradients of `variables`, and leaves every leaf's own alone. With
/// `create_graph` their computation is recorded, and the tape is retained.
std::vector<Tracked> Gradients(Span<const Head> heads, Inputs variables, BackwardOptions options,
                               bool create_graph);

}  // namespace plait::autograd
