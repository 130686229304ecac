#pragma once

// What is recorded. There is no list of it: each array holds the node that made it, and each node
// those that made its inputs, so whatever can no longer be differentiated is freed.

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "ndarray/autograd/recipe.h"
#include "ndarray/autograd/saved_array.h"

namespace plait::autograd {

class Function;
class RowReceiver;
struct Node;

/// One output of a node. An empty one stands for a constant.
struct Edge {
  std::shared_ptr<Node> node;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
};

/// An input or output of a node.
struct Slot {
  explicit Slot(const NDArray& array, Edge origin = {});

  /// Waits if the shape is deferred.
  const Shape& shape() const { return known_shape.has_rank() ? known_shape : kept.array().shape(); }

  Shape known_shape;
  DType dtype;
  Device device;
  /// The array, if the gradient reads it or its shape is deferred.
  SavedArray kept;

  // For an input.

  Edge origin;
  /// Whether the node can send it a gradient that is of any use.
  bool receives = false;
  /// These two tell which constants are the same array.
  Var var;
  const void* address;
};

/// What a node knows.
struct Record {
  enum Kind : uint8_t {
    kSpent,     ///< Nothing, since a backward pass has taken it.
    kLeaf,      ///< A marked variable.
    kCall,      ///< An operation.
    kWindow,    ///< A view: some of its input's elements, from `offset` on.
    kPatch,     ///< Its first input, with the second written over it from `offset` on.
    kFunction,  ///< Code that brings its own gradient.
  };

  Span<const Slot> inputs() const { return {slots.data(), num_inputs}; }
  const Slot& output(size_t index = 0) const { return slots[num_inputs + index]; }

  Kind kind = kSpent;
  size_t num_inputs = 0;
  size_t num_outputs = 0;
  /// The inputs, the outputs, and any other arrays that a function has saved.
  std::vector<Slot> slots;

  NDArray gradient;
  Req request = Req::kNull;
  /// If set, it gets the gradient, and `gradient` has no elements.
  std::shared_ptr<RowReceiver> receiver;

  OperationPtr operation;
  /// For a gradient at every output. Null if no input receives any.
  std::shared_ptr<const Recipe> recipe;
  bool is_train = false;

  int64_t offset = 0;
  std::shared_ptr<Function> function;
};

struct Node {
  explicit Node(Record::Kind kind);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// Appends an input. They come before all outputs.
  void AddInput(const NDArray& array, Edge origin);
  void AddOutput(const NDArray& array);

  /// Greater than that of the nodes that made its inputs.
  const uint64_t order;
  /// Whether a gradient that arrives here can reach a leaf.
  bool varies = false;
  Record record;
};

/// The nodes that some edges lead to, at any distance.
class Ancestry {
 public:
  explicit Ancestry(Span<const Edge> ends);

  /// In the order in which they were recorded.
  const std::vector<std::shared_ptr<Node>>& nodes() const { return nodes_; }
  bool Has(const Edge& edge) const { return places_.count(edge.node.get()) != 0; }
  size_t PlaceOf(const Edge& edge) const { return places_.at(edge.node.get()); }

 private:
  std::vector<std::shared_ptr<Node>> nodes_;
  std::unordered_map<const Node*, size_t> places_;
};

}  // namespace plait::autograd
