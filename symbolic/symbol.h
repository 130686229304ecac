#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "operator/operation.h"

namespace plait {

struct Node;

/// One output of a node.
struct Entry {
  std::shared_ptr<const Node> node;
  int index = 0;

  /// `NODE_output`, or a variable's name.
  std::string Name() const;
};

/// A variable, or an operation on the outputs of other nodes. Only its notes ever change.
struct Node {
  Node(std::string name, OperationPtr operation, std::vector<Entry> inputs, Attrs notes);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  bool is_variable() const { return operation == nullptr; }
  /// The operator's attributes and the notes together, as files hold them.
  Attrs AllAttrs() const;

  std::string name;
  OperationPtr operation;
  std::vector<Entry> inputs;
  /// The attributes that are not the operator's: `__shape__`, `__lr_mult__` and the like.
  mutable Attrs notes;
};

/// The outputs of a graph that users build. Passes work on a `Graph`, made from it.
class Symbol {
 public:
  explicit Symbol(std::vector<Entry> outputs) : outputs_(std::move(outputs)) {}

  static Symbol Variable(std::string name, Attrs notes = {});

  /// Applies an operator. Inputs are given in order, then by name; each that is missing becomes a
  /// variable called `NAME_INPUT`.
  static Symbol Apply(const Op& op, const std::string& name, const Attrs& attrs, const Attrs& notes,
                      const std::vector<Symbol>& inputs,
                      const std::map<std::string, Symbol>& named_inputs = {});

  static Symbol Group(const std::vector<Symbol>& symbols);

  const std::vector<Entry>& outputs() const { return outputs_; }

  /// Every node, inputs first, in depth-first order from left to right.
  std::vector<std::shared_ptr<const Node>> Nodes() const;
  /// Every visible output of every node.
  Symbol Internals() const;
  /// A copy in which the named variables are replaced.
  Symbol Substitute(const std::map<std::string, Symbol>& replacements) const;
  /// A copy in which the node of the first output has another name.
  Symbol Renamed(const std::string& name) const;
  /// The inputs of the outputs' nodes, each node counted once.
  Symbol Children() const;
  /// Adds to the notes of the first output's node, for every symbol that has that node.
  void AddNotes(const Attrs& notes) const;

 private:
  const Entry& Single(const std::string& role) const;

  std::vector<Entry> outputs_;
};

/// The variable that stands in for a missing input of `operation`.
Entry ImplicitVariable(const Operation& operation, int input, Attrs notes);

}  // namespace plait
