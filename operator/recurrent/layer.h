#pragma once

// One recurrent layer, in one or both directions, for floats or doubles on either device.
//
// Its rows lie step after step, as `StepSchedule` orders them, and its states have a row for each
// sequence, longest first. A state is updated in place, so a sequence that has ended, or that a
// walk from the last step has yet to reach, just keeps its row.

#include <array>
#include <cstdint>
#include <vector>

#include "operator/recurrent/products.h"

namespace plait::op::rnn {

enum class CellKind { kPlain, kLstm, kGruResetAfter, kGruResetBefore };

/// What the layers of a stack have in common.
struct LayerForm {
  bool is_lstm() const { return cell == CellKind::kLstm; }
  bool is_gru() const { return cell != CellKind::kPlain && !is_lstm(); }
  /// The width of all the gates' blocks together.
  int64_t gates() const { return size * (is_lstm() ? 4 : is_gru() ? 3 : 1); }
  /// The widths of one direction's states.
  int64_t h_width() const { return projection > 0 ? projection : size; }
  int64_t c_width() const { return is_lstm() ? size : 0; }
  /// That of what a step works out on the way: for a GRU's reset gate, or for a projection.
  int64_t inner_width() const { return is_gru() || projection > 0 ? size : 0; }
  int64_t y_width() const { return directions * h_width(); }
  /// The items that the forward pass keeps of each row.
  int64_t kept_width() const {
    return directions * (gates() + h_width() + c_width() + inner_width());
  }

  CellKind cell;
  int64_t size;
  Squashes squashes;
  /// The input is the gates' input terms already, so there is no input weight or bias.
  bool input_projected = false;
  int64_t projection = 0;
  int directions = 1;
  /// The only direction walks from the last step.
  bool reverse = false;
  CellClip clip{};
};

/// The parameters of one direction, or their gradients. Those that are absent or unwanted are null.
template <typename T>
struct LayerWeights {
  Weight<T> input{};
  Weight<T> hidden{};
  Weight<T> projection{};
  T* input_bias = nullptr;
  T* hidden_bias = nullptr;
  T* peepholes = nullptr;
};

template <typename T>
struct Layer {
  int64_t steps() const { return static_cast<int64_t>(starts.size()) - 1; }
  int64_t rows() const { return starts[steps()]; }
  int64_t live(int64_t step) const { return step < steps() ? starts[step + 1] - starts[step] : 0; }
  /// Those of the sequences that are not empty.
  std::vector<int64_t> Lengths() const {
    std::vector<int64_t> lengths;
    for (int64_t t = steps(); t > 0; --t) lengths.resize(live(t - 1), t);
    return lengths;
  }

  const LayerForm& form;
  /// On the host: the row at which each step starts, and then the end.
  Span<const int64_t> starts;
  int64_t sequences;
  std::array<LayerWeights<const T>, 2> weights;
  const T* x;
  /// The forward pass writes these two, and the backward pass reads them.
  T* y;
  T* kept;
};

/// Each has the rows of one direction, and then those of the other. They hold the first states and
/// get the last, or in the backward pass the gradients of the last and then those of the first.
template <typename T>
struct LayerStates {
  T* h;
  T* c;
};

template <typename T>
struct LayerGradients {
  const T* dy;
  LayerStates<T> states;
  /// These are overwritten, unless they are null.
  T* dx;
  std::array<LayerWeights<T>, 2> weights;
};

/// Unless `is_kept`, no backward pass follows.
template <typename T>
void LayerForward(const KernelCall& k, const Layer<T>& layer, LayerStates<T> states, bool is_kept);

template <typename T>
void LayerBackward(const KernelCall& k, const Layer<T>& layer, const LayerGradients<T>& gradients);

/// A GPU library's versions, which the back end sets as it loads. They use `kept` in their own way.
template <typename T>
struct GpuLayerLibrary {
  static GpuLayerLibrary& Get();

  // Both are false, and do nothing, for a layer that the library does not take.
  bool (*forward)(const KernelCall&, const Layer<T>&, LayerStates<T>, bool);
  bool (*backward)(const KernelCall&, const Layer<T>&, const LayerGradients<T>&);
};

}  // namespace plait::op::rnn
