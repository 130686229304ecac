#pragma once

// The element-wise passes of recurrent cells, for floats and doubles. Each struct names the arrays
// of one pass, and `cell_formulas.h` holds its arithmetic for every device.
//
// An array has a row for each sequence, made of one or more blocks of the pass's width. One with a
// stride of 0 is shared by all sequences. A null one reads as zeros, and ignores what is written.

#include <cstdint>
#include <variant>

#include "operator/cpu/rows.h"
#include "operator/kernel.h"

namespace plait::op::rnn {

enum Squash { kSigmoid, kTanh, kRelu, kLinear };

/// Each is a `Squash`.
struct Squashes {
  int act = kTanh;
  int gate_act = kSigmoid;
  int state_act = kTanh;
};

/// The bounds of an LSTM's cell.
struct CellClip {
  bool is_on = false;
  /// NaN becomes `low`.
  bool drops_nan = false;
  double low = 0;
  double high = 0;
};

/// What a step adds up before it squashes, with a block for each gate.
template <typename T>
struct GateTerms {
  Rows<const T> input{};
  Rows<const T> input_bias{};
  Rows<const T> hidden{};
  Rows<const T> hidden_bias{};
};

/// A value that one step hands to the next. `now` may be the same memory as `old`.
template <typename T>
struct Carried {
  Rows<const T> old{};
  Rows<T> now{};
  /// Get copies of the two.
  Rows<T> kept{};
  Rows<T> output{};
};

/// Its gradient, which is the sum of what the later step and the output send.
template <typename T>
struct CarriedBack {
  Rows<const T> later{};
  Rows<const T> output{};
  /// Gets the gradient of the old value, less what flows through a product. It may be `later`.
  Rows<T> earlier{};
};

// In each forward pass, `gates` gets the squashed gates, and may be the memory of `terms.input`. In
// each backward pass, `d_gates` gets their gradient from before the squashing.

template <typename T>
struct PlainForward {
  int act;
  GateTerms<T> terms;
  Rows<T> gates;
  Carried<T> h;
};

template <typename T>
struct PlainBackward {
  int act;
  Rows<const T> gates;
  CarriedBack<T> dh;
  Rows<T> d_gates;
};

template <typename T>
struct LstmRule {
  Squashes squashes;
  CellClip clip;
  Rows<const T> peepholes;
};

/// The blocks are the input gate, the forget gate, the candidate and the output gate.
template <typename T>
struct LstmForward {
  LstmRule<T> rule;
  GateTerms<T> terms;
  Rows<T> gates;
  Carried<T> h;
  Carried<T> c;
};

template <typename T>
struct LstmBackward {
  LstmRule<T> rule;
  Rows<const T> gates;
  Rows<const T> old_c;
  CarriedBack<T> dh;
  CarriedBack<T> dc;
  Rows<T> d_gates;
  /// Each row's share is added to that row.
  Rows<T> d_peepholes;
};

// A GRU's blocks are the reset gate, the update gate and the candidate.

/// A GRU that resets after the recurrent product. `to_reset` keeps what the reset gate multiplied.
template <typename T>
struct GruForward {
  Squashes squashes;
  GateTerms<T> terms;
  Rows<T> gates;
  Rows<T> to_reset;
  Carried<T> h;
};

template <typename T>
struct GruBackward {
  Squashes squashes;
  Rows<const T> gates;
  Rows<const T> to_reset;
  Rows<const T> old_h;
  CarriedBack<T> dh;
  Rows<T> d_gates;
  /// The gradient of the recurrent product.
  Rows<T> d_hidden;
};

/// One that resets before it has two phases. The first gives both gates and the reset state.
template <typename T>
struct GruGatesForward {
  int gate_act;
  GateTerms<T> terms;
  Rows<const T> old_h;
  Rows<T> gates;
  Rows<T> reset_h;
};

/// The second blends in the candidate. Its `terms.hidden` has the candidate's block alone.
template <typename T>
struct GruBlendForward {
  int act;
  GateTerms<T> terms;
  Rows<T> gates;
  Carried<T> h;
};

template <typename T>
struct GruBlendBackward {
  Squashes squashes;
  Rows<const T> gates;
  Rows<const T> old_h;
  CarriedBack<T> dh;
  Rows<T> d_gates;
  /// Gets a copy of the candidate's block.
  Rows<T> d_candidate;
};

template <typename T>
struct GruGatesBackward {
  int gate_act;
  Rows<const T> gates;
  Rows<const T> old_h;
  Rows<const T> d_reset_h;
  /// The path through the reset state is added.
  Rows<T> dh;
  Rows<T> d_gates;
  /// Gets a copy of the two gates' blocks.
  Rows<T> d_both;
};

/// A pass over grids takes cells of one wave: its row i stands for packed row `rows[i]`. Arrays
/// have packed rows, unless they are said to be by slot, and then have those of the pass.
struct GridLinks {
  int axes;
  const int64_t* rows;
  /// For each packed row and axis, its predecessor's row, or -1.
  const int64_t* rows_before;
};

/// Adds up the outputs of each cell's predecessors.
template <typename T>
struct GridSum {
  GridLinks links;
  Rows<const T> h;
  Rows<T> sums_by_slot;
  Rows<T> sums;
};

/// The blocks are the candidate, the input gate, a forget gate for each axis and the output gate.
/// `terms.hidden` is by slot.
template <typename T>
struct GridForward {
  GridLinks links;
  LstmRule<T> rule;
  GateTerms<T> terms;
  Rows<T> gates;
  Rows<T> c;
  Rows<T> h;
};

template <typename T>
struct GridBackward {
  GridLinks links;
  /// For each packed row and axis, its successor's row in `later_dh` and `later_dc`, or -1.
  const int64_t* slots_after;
  LstmRule<T> rule;
  Rows<const T> gates;
  Rows<const T> c;
  Rows<const T> dh;
  Rows<const T> later_dh;
  Rows<const T> later_dc;
  Rows<T> d_gates;
  // The rest are by slot.
  Rows<T> d_gates_by_slot;
  /// A block for each predecessor's cell.
  Rows<T> earlier_dc;
  /// Each row's share is added to that row.
  Rows<T> d_peepholes;
};

/// Row i of the pass is read from `from_rows[i]` and written to `to_rows[i]`. Null stands for i.
template <typename T>
struct MoveRows {
  Rows<const T> from;
  const int64_t* from_rows;
  Rows<T> to;
  const int64_t* to_rows;
};

template <typename T>
using CellPass =
    std::variant<PlainForward<T>, PlainBackward<T>, LstmForward<T>, LstmBackward<T>, GruForward<T>,
                 GruBackward<T>, GruGatesForward<T>, GruBlendForward<T>, GruBlendBackward<T>,
                 GruGatesBackward<T>, GridSum<T>, GridForward<T>, GridBackward<T>, MoveRows<T>>;

/// Who does a piece of a kernel's work: the call's GPU, all free threads, or this thread alone.
struct Crew {
  const KernelCall& k;
  bool is_alone = false;
};

/// Runs a pass over so many rows, whose blocks have so many columns.
template <typename T>
void RunPass(const Crew& crew, LoopBounds bounds, const CellPass<T>& pass);

/// The same on a GPU. The back end sets it as it loads.
template <typename T>
using GpuPassRunner = void (*)(const KernelCall&, LoopBounds, const CellPass<T>&);
template <typename T>
GpuPassRunner<T>& GpuPassRunnerFor();

}  // namespace plait::op::rnn
