#pragma once

// The graph that `recurrent_group` and `generate` run again and again, and how it is joined to the
// node that holds it.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "operator/sequence/packed_rules.h"
#include "symbolic/graph.h"
#include "symbolic/group/memo.h"

namespace plait::group {

using op::WithRows;
using ValueId = Graph::ValueId;

/// A value that enters or leaves the step.
struct Link {
  enum Kind {
    kRows,       ///< A row for each live sequence.
    kSequences,  ///< A whole sequence for each, with offsets.
    kVector,     ///< Rows, which all boot from one array.
    kConstant,   ///< Rows, which boot from `constant`.
    kParameter,  ///< The same array at every step.
  };

  Kind kind;
  std::string name;
  ValueId data = Graph::kNone;
  ValueId offsets = Graph::kNone;
  /// The node's input, or output, that has the data, if any does. Those with offsets follow it.
  int port = -1;
  int64_t constant = 0;

  bool has_offsets() const { return kind == kSequences; }
};

/// The attributes that describe a step. All but the first list the kinds of some links.
struct StepFields {
  std::string step;
  std::string inputs;
  std::string statics;
  std::string memories;
  std::string outputs;
};

/// What holds of a step's shapes however many sequences are live.
struct Outline {
  /// Unknown where it changes with that number.
  std::vector<Shape> shapes;
  /// Whether a value has one row, of a known and fixed shape, for each live sequence.
  std::vector<bool> has_rows;
};

class Step {
 public:
  /// Pairs of values that have one shape.
  using Ties = std::vector<std::pair<ValueId, ValueId>>;

  /// A step that `is_fed_tokens` gets its inputs from a search, and not from the node's inputs:
  /// the latest tokens, and perhaps a matrix of candidates.
  Step(const StepFields& fields, bool is_fed_tokens);

  bool is_nested() const { return inputs[0].has_offsets(); }

  // Each of these takes what is known of the node's inputs, and of any further arrays.

  /// The number of sequences, which may be unknown.
  int64_t CountSequences(Span<const Shape> in) const;
  /// All that the step sees of the shapes. It does not change with the batch.
  std::vector<Shape> Seeds(Span<const Shape> in) const;
  /// The dtype of each value.
  std::shared_ptr<const std::vector<DType>> FindTypes(Span<const DType> in) const;

  std::shared_ptr<const Outline> FindOutline(const std::vector<Shape>& seeds) const;
  /// The same for the step's graph with more appended.
  Outline DrawOutline(const Graph& grown, const std::vector<Shape>& seeds, const Ties& ties) const;

  // Each adds what follows for the node's inputs.
  std::shared_ptr<const Outline> Infer(Shapes& shapes) const;
  std::shared_ptr<const std::vector<DType>> Infer(Types& types) const;

  Graph graph;
  std::vector<Link> inputs;
  std::vector<Link> statics;
  std::vector<Link> memories;
  std::vector<Link> parameters;
  std::vector<Link> outputs;
  /// The next value of each memory.
  std::vector<Link> nexts;
  /// The node's inputs.
  std::vector<Port> ports;

  /// The results of layers with weights, which are worth keeping for the backward pass.
  std::vector<ValueId> costly;
  /// Whether the shape of some output depends on values.
  bool has_dynamic_outputs = false;
  /// Whether some operator runs Python.
  bool blocks = false;
  bool DrawsRandom(bool is_train) const;

 private:
  void LinkVariables();
  void LinkResults();
  void Survey();
  // Each gives the shape of every value when so many sequences are live.
  std::vector<Shape> Spread(Graph trial, const std::vector<Shape>& seeds, const Ties& ties,
                            int64_t live, int64_t packed_rows) const;
  std::vector<Shape> Try(const Graph& grown, const std::vector<Shape>& seeds, const Ties& ties,
                         int64_t live) const;

  const bool is_fed_tokens_;
  /// The inputs, static inputs, memories and parameters.
  std::vector<Link> arrivals_;
  mutable Memo<std::vector<Shape>, Outline> outlines_;
  mutable Memo<std::vector<DType>, std::vector<DType>> types_;
};

}  // namespace plait::group
