#pragma once

// The kernel of `generate`.

#include <memory>

#include "symbolic/group/beam_search.h"
#include "symbolic/group/plan.h"
#include "symbolic/group/workspace.h"

namespace plait::group {

struct Generator {
  /// The node's outputs. The step's further outputs follow, and then their offsets.
  enum Output { kIds, kOffsets, kScores, kFirstFurther };

  /// Whether the step gets each hypothesis's candidates, and gives values for those alone.
  bool is_selective() const { return step.inputs.size() > 1; }
  int num_further() const { return static_cast<int>(step.outputs.size()) - 1; }

  const PlannedStep step;
  const SearchSettings settings;
  const bool samples;
  const std::shared_ptr<const Hooks> hooks;
};

void Generate(const Generator& generator, Workspace& workspace);

}  // namespace plait::group
