#pragma once

// What older releases of MXNet wrote differently.

#include <vector>

#include "symbolic/symbol.h"

namespace plait {

/// MXNet's release as one number: major * 10000 + minor * 100 + patch.
constexpr int kCurrentGraphVersion = 10901;
/// What a file that states no version is taken to be.
constexpr int kUnstatedGraphVersion = 800;

/// Takes from `attrs` those that are not for the operator, which is null for a variable, and
/// returns them as notes. Restates both as the current version has them.
Attrs UpgradeAttrs(const Op* op, Attrs& attrs, int64_t version);

/// Moves to the inputs the notes that are meant for them, and adds the inputs and the initializers
/// that old versions left out.
void UpgradeInputs(const Operation& operation, std::vector<Entry>& inputs, Attrs& notes,
                   int64_t version);

}  // namespace plait
