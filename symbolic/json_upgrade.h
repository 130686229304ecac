#pragma once

// What older releases of MXNet wrote differently.

#include <string>
#include <vector>

#include "operator/op.h"

namespace plait {

/// MXNet's release as one number: major * 10000 + minor * 100 + patch.
constexpr int kCurrentGraphVersion = 10901;
/// What a file that states no version is taken to be.
constexpr int kUnstatedGraphVersion = 800;

/// A node as a file describes it.
struct NodeRecord {
  struct Input {
    size_t node;
    int index;
  };

  const Op* op = nullptr;
  std::string name;
  Attrs attrs;
  Attrs notes;
  std::vector<Input> inputs;
};

/// Moves to `notes` the attributes that are not the operator's, and restates old ones.
void UpgradeAttrs(std::vector<NodeRecord>& nodes, int64_t version);

/// Whether a node of this version may leave out inputs that its operator's states fill.
constexpr bool MayOmitInputs(int64_t version) { return version < 900; }

}  // namespace plait
