#pragma once

#include <map>
#include <string>
#include <vector>

#include "ndarray/array_file.h"
#include "symbolic/graph.h"

namespace plait::predict {

using NamedShapes = std::map<std::string, Shape>;
using NamedDTypes = std::map<std::string, DType>;

/// A trained network on a device: all that its predictors have in common.
class Model {
 public:
  /// What a variable is for, as far as the graph shows.
  enum class Role { kInput, kLabel, kWeight };

  /// Takes from `stored` the arrays that the graph names. Other inputs have `dtypes`, or float32.
  Model(const Symbol& symbol, const ArrayList& stored, Device device, NamedDTypes dtypes);

  Device device() const { return device_; }

  // These take a variable's place in the graph.
  Role role(size_t variable) const { return roles_[variable]; }
  /// The array that the file held for it, if any.
  const NDArray& stored(size_t variable) const { return stored_[variable]; }

  /// The graph with the shape and dtype of every variable. `usual` gives the shapes that do not
  /// follow from `inputs`. Fails, by name, if a weight is in neither these nor the file.
  Graph For(const NamedShapes& inputs, const NamedShapes& usual) const;

 private:
  void RequireWeights(const NamedShapes& inputs, const NamedShapes& usual) const;
  void InferShapes(Graph& graph, const NamedShapes& inputs, const NamedShapes& usual) const;
  void InferTypes(Graph& graph) const;

  const Graph graph_;
  const Device device_;
  const NamedDTypes dtypes_;
  const std::vector<Role> roles_;
  std::vector<NDArray> stored_;
};

/// The symbol whose outputs are those of the named nodes. With no names, the symbol itself.
Symbol WithOutputsOf(const Symbol& symbol, const std::vector<std::string>& nodes);

}  // namespace plait::predict
