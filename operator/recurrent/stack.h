#pragma once

// The kernels of `RNN`: a stack of recurrent layers over padded or packed sequences.

#include <cstdint>

#include "operator/recurrent/layer.h"

namespace plait::op::rnn {

/// The places of the optional inputs of `RNN` or of its gradient, after the data and parameters.
struct StackPorts {
  static constexpr int kAbsent = -1;

  int state;
  int state_cell;
  int sequence_length;
  int offsets;
  int peepholes;
  int end;
};

struct Stack {
  /// The rows of each state array.
  int64_t passes() const { return layers * form.directions; }
  /// The items in the flat vector of parameters, for data of so many features.
  int64_t CountParameters(int64_t features) const;
  /// The items that the forward pass keeps of each row.
  int64_t kept_width() const;

  LayerForm form;
  int64_t layers;
  double dropout;
  StackPorts ports;
};

/// Writes the output, the last h, the last c, and what it keeps.
template <typename T>
void StackForward(const Stack& stack, const KernelCall& k);

/// The inputs from `ports.end` on are the gradients of those three outputs, and what was kept.
/// Writes the gradients of the data, the parameters, the first h, the first c and the peepholes.
template <typename T>
void StackBackward(const Stack& stack, const KernelCall& k);

}  // namespace plait::op::rnn
