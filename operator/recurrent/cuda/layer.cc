// A recurrent layer on cuDNN, whose packed layout is the layer's own order of rows. It gets one
// layer at a time, so the dropout between layers stays Plait's, and follows the seed.

#include "operator/recurrent/layer.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <vector>

#include "operator/host_values.h"
#include "operator/nn/cuda/cudnn_ops.h"
#include "operator/primitives.h"

namespace plait::cuda {
namespace {

namespace rnn = op::rnn;

using DropoutDescriptor = Owned<cudnnDropoutDescriptor_t, cudnnDestroyDropoutDescriptor>;
using RnnDescriptor = Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor>;
using DataDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

template <typename Descriptor, typename Handle>
Descriptor Made(cudnnStatus_t (*create)(Handle*)) {
  Handle created = nullptr;
  Check(create(&created), "make a descriptor");
  return Descriptor(created);
}

/// cuDNN's name for the cell, if it has it.
std::optional<cudnnRNNMode_t> ModeOf(const rnn::LayerForm& form) {
  if (form.input_projected || form.reverse || form.projection > 0 || form.clip.is_on) return {};
  const auto [act, gate_act, state_act] = form.squashes;
  if (form.cell == rnn::CellKind::kPlain) {
    if (act == rnn::kRelu) return CUDNN_RNN_RELU;
    if (act == rnn::kTanh) return CUDNN_RNN_TANH;
  }
  if (act != rnn::kTanh || gate_act != rnn::kSigmoid) return {};
  if (form.cell == rnn::CellKind::kGruResetAfter) return CUDNN_GRU;
  if (form.is_lstm() && state_act == rnn::kTanh) return CUDNN_LSTM;
  return {};
}

/// cuDNN takes no empty sequence, and counts in 32 bits.
template <typename T>
bool SuitsCudnn(const rnn::Layer<T>& layer) {
  const rnn::LayerWeights<const T>& weights = layer.weights[0];
  const int64_t widest = std::max(layer.form.kept_width(), weights.input.inputs);
  return ModeOf(layer.form) && weights.peepholes == nullptr && weights.input.size() > 0 &&
         layer.rows() > 0 && layer.live(0) == layer.sequences &&
         layer.steps() <= kMostPerGridAxis &&
         std::max(layer.rows(), layer.form.gates()) <= std::numeric_limits<int>::max() / widest;
}

/// One pass of cuDNN over a layer. It works on copies in scratch memory, since it needs aligned
/// arrays, lays out the weights in a way of its own, and changes its reserve in the backward pass.
///
/// The layer's `kept` holds the first states and then, if it fits, the reserve. If that does not
/// fit, the backward pass runs the forward one again.
template <typename T>
class CudnnLayer {
 public:
  CudnnLayer(const KernelCall& k, const rnn::Layer<T>& layer) : k_(k), layer_(layer) {
    for (const int64_t length : layer.Lengths()) lengths_.push_back(static_cast<int32_t>(length));
  }

  /// Whether cuDNN takes the layer. It comes before either pass.
  bool Describe() {
    const int size = static_cast<int>(form_.size);
    const bool rounds = AllowsTf32() || !std::is_same_v<T, float>;
    Check(cudnnSetDropoutDescriptor(dropout_.get(), handle_, 0, nullptr, 0, 0), kDoing);
    const auto describe_rows = [&](const DataDescriptor& rows, int64_t width) {
      return cudnnSetRNNDataDescriptor(rows.get(), type_, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                       lengths_[0], static_cast<int>(lengths_.size()),
                                       static_cast<int>(width), lengths_.data(), nullptr);
    };
    const std::vector<int> extents = Narrow({form_.directions, layer_.sequences, form_.size});
    const std::vector<int> strides = Narrow({layer_.sequences * form_.size, form_.size, 1});
    Check(cudnnSetTensorNdDescriptor(states_.get(), type_, 3, extents.data(), strides.data()),
          kDoing);
    return Supported(cudnnSetRNNDescriptor_v8(
                         rnn_.get(), CUDNN_RNN_ALGO_STANDARD, *ModeOf(form_), CUDNN_RNN_DOUBLE_BIAS,
                         form_.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL,
                         CUDNN_LINEAR_INPUT, type_, type_,
                         rounds ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, static_cast<int>(features_),
                         size, size, 1, dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED),
                     kDoing) &&
           Supported(describe_rows(x_, features_), kDoing) &&
           Supported(describe_rows(y_, form_.y_width()), kDoing) &&
           Supported(cudnnGetRNNWeightSpaceSize(handle_, rnn_.get(), &weight_bytes_), kDoing) &&
           Supported(Measure(CUDNN_FWD_MODE_TRAINING), kDoing);
  }

  void Forward(rnn::LayerStates<T> states, bool is_kept) {
    const bool keeps_reserve = is_kept && ReserveFits();
    if (!keeps_reserve) Check(Measure(CUDNN_FWD_MODE_INFERENCE), kDoing);
    if (is_kept) CopyStates(states, KeptStates());
    Stage(states);
    T* const y = k_.Scratch<T>(y_size_);
    const rnn::LayerStates<T> last = NewStates();
    Run(keeps_reserve ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE, y, last);
    Copy(y, y_size_, layer_.y);
    CopyStates(last, states);
    if (keeps_reserve) k_.stream->Copy(KeptReserve(), reserve_, int64_t(reserve_bytes_));
  }

  void Backward(const rnn::LayerGradients<T>& gradients) {
    Stage(KeptStates());
    T* const y = Staged(layer_.y, y_size_);
    if (ReserveFits()) {
      k_.stream->Copy(reserve_, KeptReserve(), int64_t(reserve_bytes_));
    } else {
      Run(CUDNN_FWD_MODE_TRAINING, y, NewStates());
    }

    const rnn::LayerStates<T> d_last = NewStates();
    const rnn::LayerStates<T> d_first = NewStates();
    CopyStates(gradients.states, d_last);
    T* const dx = k_.Scratch<T>(x_size_);
    Check(cudnnRNNBackwardData_v8(handle_, rnn_.get(), device_lengths_, y_.get(), y,
                                  Staged(gradients.dy, y_size_), x_.get(), dx, states_.get(),
                                  first_.h, d_last.h, d_first.h, states_.get(), first_.c, d_last.c,
                                  d_first.c, weight_bytes_, weights_, work_bytes_, work_,
                                  reserve_bytes_, reserve_),
          "pass a gradient through a recurrent layer");
    CopyStates(d_first, gradients.states);
    if (gradients.dx != nullptr) Copy(dx, x_size_, gradients.dx);
    if (gradients.weights[0].hidden.data == nullptr) return;

    T* const sums = NewWeightSpace();
    Check(cudnnRNNBackwardWeights_v8(handle_, rnn_.get(), CUDNN_WGRAD_MODE_ADD, device_lengths_,
                                     x_.get(), input_, states_.get(), first_.h, y_.get(), y,
                                     weight_bytes_, sums, work_bytes_, work_, reserve_bytes_,
                                     reserve_),
          "find the gradient of a recurrent layer's weights");
    for (const Link<T>& link : Links(gradients.weights, sums)) {
      Copy(link.theirs, link.count, link.ours);
    }
  }

 private:
  static constexpr auto kDoing = "describe a recurrent layer";

  /// Parameters that lie in one piece both in our layout and in cuDNN's.
  template <typename Item>
  struct Link {
    Item* ours;
    T* theirs;
    int64_t count;
  };

  cudnnStatus_t Measure(cudnnForwardMode_t mode) {
    return cudnnGetRNNTempSpaceSizes(handle_, rnn_.get(), mode, x_.get(), &work_bytes_,
                                     &reserve_bytes_);
  }

  rnn::LayerStates<T> KeptStates() const { return {layer_.kept, layer_.kept + h_size_}; }
  T* KeptReserve() const { return layer_.kept + h_size_ + c_size_; }
  bool ReserveFits() const {
    const T* const end = layer_.kept + layer_.rows() * form_.kept_width();
    return reserve_bytes_ <= (end - KeptReserve()) * sizeof(T);
  }

  void Copy(const T* from, int64_t count, T* to) const {
    k_.stream->Copy(to, from, count * int64_t{sizeof(T)});
  }
  T* Staged(const T* from, int64_t count) const {
    T* const copy = k_.Scratch<T>(count);
    Copy(from, count, copy);
    return copy;
  }
  rnn::LayerStates<T> NewStates() const {
    return {k_.Scratch<T>(h_size_), c_size_ > 0 ? k_.Scratch<T>(c_size_) : nullptr};
  }
  void CopyStates(rnn::LayerStates<T> from, rnn::LayerStates<T> to) const {
    Copy(from.h, h_size_, to.h);
    Copy(from.c, c_size_, to.c);
  }
  T* NewWeightSpace() const {
    const int64_t count = CeilDiv(int64_t(weight_bytes_), sizeof(T));
    T* const space = k_.Scratch<T>(count);
    op::Fill(k_, rnn::Matrix(space, 1, count), 0);
    return space;
  }

  /// cuDNN numbers a direction's gates as we do, first on the input and then on the state.
  template <typename Item>
  std::vector<Link<Item>> Links(const std::array<rnn::LayerWeights<Item>, 2>& ours,
                                T* space) const {
    const auto matrix_shape = Made<TensorDescriptor>(cudnnCreateTensorDescriptor);
    const auto bias_shape = Made<TensorDescriptor>(cudnnCreateTensorDescriptor);
    const int gates = static_cast<int>(form_.gates() / form_.size);
    std::vector<Link<Item>> matrices;
    std::vector<Link<Item>> biases;
    const auto add = [](std::vector<Link<Item>>& links, Item* own, void* address, int64_t count) {
      T* const theirs = static_cast<T*>(address);
      Link<Item>* const last = links.empty() ? nullptr : &links.back();
      if (last && last->ours + last->count == own && last->theirs + last->count == theirs) {
        last->count += count;
      } else {
        links.push_back({own, theirs, count});
      }
    };
    for (int direction = 0; direction < form_.directions; ++direction) {
      const rnn::LayerWeights<Item>& own = ours[direction];
      for (int id = 0; id < 2 * gates; ++id) {
        void* matrix = nullptr;
        void* bias = nullptr;
        Check(cudnnGetRNNWeightParams(handle_, rnn_.get(), direction, weight_bytes_, space, id,
                                      matrix_shape.get(), &matrix, bias_shape.get(), &bias),
              "find a recurrent layer's weights");
        const int64_t first = id % gates * form_.size;
        const auto part = (id < gates ? own.input : own.hidden).Part(first, form_.size);
        add(matrices, part.data, matrix, part.size());
        add(biases, (id < gates ? own.input_bias : own.hidden_bias) + first, bias, form_.size);
      }
    }
    matrices.insert(matrices.end(), biases.begin(), biases.end());
    return matrices;
  }

  /// Sets up all that both passes hand to cuDNN.
  void Stage(rnn::LayerStates<T> first) {
    device_lengths_ = op::OnDevice(k_, lengths_);
    input_ = Staged(layer_.x, x_size_);
    first_ = NewStates();
    CopyStates(first, first_);
    weights_ = NewWeightSpace();
    for (const Link<const T>& link : Links(layer_.weights, weights_)) {
      Copy(link.ours, link.count, link.theirs);
    }
    work_ = k_.memory->Scratch(int64_t(work_bytes_));
    reserve_ = reserve_bytes_ > 0 ? k_.memory->Scratch(int64_t(reserve_bytes_)) : nullptr;
  }

  void Run(cudnnForwardMode_t mode, T* y, rnn::LayerStates<T> last) const {
    Check(cudnnRNNForward(handle_, rnn_.get(), mode, device_lengths_, x_.get(), input_, y_.get(), y,
                          states_.get(), first_.h, last.h, states_.get(), first_.c, last.c,
                          weight_bytes_, weights_, work_bytes_, work_, reserve_bytes_, reserve_),
          "run a recurrent layer");
  }

  const KernelCall& k_;
  const rnn::Layer<T>& layer_;
  const rnn::LayerForm& form_ = layer_.form;
  const int64_t features_ = layer_.weights[0].input.inputs;
  const int64_t x_size_ = layer_.rows() * features_;
  const int64_t y_size_ = layer_.rows() * form_.y_width();
  const int64_t h_size_ = form_.directions * layer_.sequences * form_.size;
  const int64_t c_size_ = form_.is_lstm() ? h_size_ : 0;
  std::vector<int32_t> lengths_;

  const cudnnHandle_t handle_ = CudnnOf(k_).get();
  const cudnnDataType_t type_ = std::is_same_v<T, float> ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
  const DropoutDescriptor dropout_ = Made<DropoutDescriptor>(cudnnCreateDropoutDescriptor);
  const RnnDescriptor rnn_ = Made<RnnDescriptor>(cudnnCreateRNNDescriptor);
  const DataDescriptor x_ = Made<DataDescriptor>(cudnnCreateRNNDataDescriptor);
  const DataDescriptor y_ = Made<DataDescriptor>(cudnnCreateRNNDataDescriptor);
  const TensorDescriptor states_ = Made<TensorDescriptor>(cudnnCreateTensorDescriptor);
  size_t weight_bytes_ = 0;
  size_t work_bytes_ = 0;
  size_t reserve_bytes_ = 0;

  const int32_t* device_lengths_ = nullptr;
  const T* input_ = nullptr;
  rnn::LayerStates<T> first_{};
  T* weights_ = nullptr;
  void* work_ = nullptr;
  void* reserve_ = nullptr;
};

template <typename T>
bool Forward(const KernelCall& k, const rnn::Layer<T>& layer, rnn::LayerStates<T> states,
             bool is_kept) {
  if (!SuitsCudnn(layer)) return false;
  CudnnLayer<T> cudnn(k, layer);
  if (!cudnn.Describe()) return false;
  cudnn.Forward(states, is_kept);
  return true;
}

template <typename T>
bool Backward(const KernelCall& k, const rnn::Layer<T>& layer,
              const rnn::LayerGradients<T>& gradients) {
  if (!SuitsCudnn(layer)) return false;
  CudnnLayer<T> cudnn(k, layer);
  if (!cudnn.Describe()) return false;
  cudnn.Backward(gradients);
  return true;
}

template <typename T>
bool Install() {
  rnn::GpuLayerLibrary<T>::Get() = {Forward<T>, Backward<T>};
  return true;
}

[[maybe_unused]] const bool installed = Install<float>() && Install<double>();

}  // namespace
}  // namespace plait::cuda
