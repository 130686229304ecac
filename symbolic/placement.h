#pragma once

// Cuts a graph into stages, each a run of steps on one device.

#include <map>
#include <string>
#include <vector>

#include "symbolic/program.h"

namespace plait {

using DeviceGroups = std::map<std::string, Device>;

struct Stage {
  /// What one of its variables stands for in the whole graph.
  struct Input {
    Graph::ValueId value;
    bool gets_gradient = false;
  };
  /// What one of its outputs stands for in the whole graph.
  struct Output {
    Graph::ValueId value;
    /// Its place among the whole graph's outputs, or -1 if it serves later stages.
    int place = -1;
  };

  Device device;
  Graph graph;
  std::vector<Input> inputs{};
  std::vector<Output> outputs{};
};

/// The stages keep the steps in their order, and number the values as `Graph(symbol)` does.
///
/// A node runs on the device of its `ctx_group`. One that `groups` does not place follows its first
/// input that has a place, or else its first reader, or else runs at `home`. A variable is wherever
/// its array is.
std::vector<Stage> CutIntoStages(const Symbol& symbol, const std::vector<Binding>& bindings,
                                 Device home, const DeviceGroups& groups);

}  // namespace plait
