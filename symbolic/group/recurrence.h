#pragma once

// The kernels of `recurrent_group`.

#include <vector>

#include "symbolic/group/plan.h"
#include "symbolic/group/workspace.h"

namespace plait::group {

struct Group {
  /// The outputs that users see. The step's costly values follow, and then any random key.
  int num_visible() const {
    const Link& last = step.outputs.back();
    return last.port + (last.has_offsets() ? 3 : 1);
  }
  bool saves_key() const { return step.DrawsRandom(true) || step.DrawsRandom(false); }
  int num_hidden() const { return static_cast<int>(step.costly.size()) + (saves_key() ? 1 : 0); }

  const PlannedStep step;
  const bool reverse;
  const size_t target_input;
};

void RunForward(const Group& group, Workspace& workspace);

/// The call's inputs are those of the forward call, then its hidden outputs, and then the gradient
/// of each of the step's outputs that is `reached`.
void RunBackward(const Group& group, const std::vector<bool>& reached, Workspace& workspace);

}  // namespace plait::group
