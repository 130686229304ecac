#include "operator/recurrent/stack.h"

#include <algorithm>
#include <vector>

#include "operator/elementwise/formula.h"
#include "operator/primitives.h"
#include "operator/recurrent/operands.h"
#include "operator/recurrent/step_order.h"

namespace plait::op::rnn {
namespace {

constexpr int kAbsent = StackPorts::kAbsent;

const Formula& kMultiplication = Formula::Named("Multiplication");

/// Hands each layer the scratch memory of the one before, which is then still in the cache.
class ReusedScratch final : public KernelMemory {
 public:
  explicit ReusedScratch(const KernelCall& k) : memory_(*k.memory), call_(k) {
    call_.memory = this;
  }

  /// The call for the next layer. What the last one took is free again.
  const KernelCall& Next() {
    for (Block& block : blocks_) block.is_free = true;
    return call_;
  }

  void* Scratch(int64_t bytes) override {
    Block* best = nullptr;
    for (Block& block : blocks_) {
      if (block.is_free && block.bytes >= bytes && (!best || block.bytes < best->bytes)) {
        best = &block;
      }
    }
    if (best == nullptr) best = &blocks_.emplace_back(Block{memory_.Scratch(bytes), bytes, true});
    best->is_free = false;
    return best->address;
  }
  void* AllocateOutput(int index, const Shape& shape) override {
    return memory_.AllocateOutput(index, shape);
  }
  void Fetch(void* to_host, const void* from, int64_t bytes) override {
    memory_.Fetch(to_host, from, bytes);
  }

 private:
  struct Block {
    void* address;
    int64_t bytes;
    bool is_free;
  };

  KernelMemory& memory_;
  KernelCall call_;
  std::vector<Block> blocks_;
};

/// The sizes of a direction's three weights, in their order.
std::array<int64_t, 3> WeightSizes(const LayerForm& form, int64_t features) {
  return {form.input_projected ? 0 : form.gates() * features, form.gates() * form.h_width(),
          form.projection * form.size};
}

/// Where the weights of a layer start, or after the last layer the biases.
int64_t WeightsBefore(const LayerForm& form, int64_t features, int64_t layer) {
  const auto in_layer = [&](int64_t inputs) {
    const auto [input, hidden, projection] = WeightSizes(form, inputs);
    return form.directions * (input + hidden + projection);
  };
  return layer == 0 ? 0 : in_layer(features) + (layer - 1) * in_layer(form.y_width());
}

int64_t BiasesOfPass(const LayerForm& form) {
  return (form.input_projected ? 1 : 2) * form.gates();
}

/// What the two kernels share.
template <typename T>
class StackCall {
 public:
  StackCall(const Stack& stack, const KernelCall& k)
      : stack_(stack), form_(stack.form), k_(k), order_(stack.ports, k), scratch_(k) {}

  void Forward() {
    const bool is_kept = k_.req[3] != Req::kNull;
    T* const h = order_.GatherStates(Input(stack_.ports.state), stack_.passes(), form_.h_width());
    T* const c =
        order_.GatherStates(Input(stack_.ports.state_cell), stack_.passes(), form_.c_width());
    T* const output = Wanted<T>(k_, 0);
    // Without a backward pass, layers take turns in two outputs and keep the rest in one place.
    T* const kept = is_kept ? k_.out[3].data<T>() : k_.Scratch<T>(rows_ * form_.kept_width());
    T* const outputs = is_kept ? Outputs(kept) : Scratch(std::min<int64_t>(stack_.layers, 2));
    const bool drops = stack_.dropout > 0 && k_.is_train;
    const bool has_masks = stack_.dropout > 0 && (is_kept || drops);
    T* const masks = !has_masks ? nullptr : is_kept ? Masks(kept) : Scratch(stack_.layers - 1);
    if (has_masks) SetMasks(Matrix(masks, stack_.layers - 1, y_size_), drops);
    if (is_kept) ClearPadding(kept);

    const T* x = order_.Gathered(Input(0), features_);
    for (int64_t i = 0; i < stack_.layers; ++i) {
      const KernelCall& k = scratch_.Next();
      if (i > 0 && drops) x = Masked(k, x, masks, i - 1);
      const bool is_output = !is_kept && i + 1 == stack_.layers && order_.is_callers() && output;
      T* const y = is_output ? output : outputs + (is_kept ? i : i % 2) * y_size_;
      LayerForward(k, LayerAt(i, x, y, is_kept ? KeptOf(kept, i) : kept), StatesAt(i, h, c),
                   is_kept);
      x = y;
    }
    order_.Scatter(x, form_.y_width(), output);
    order_.ScatterStates(h, stack_.passes(), form_.h_width(), Wanted<T>(k_, 1));
    order_.ScatterStates(c, stack_.passes(), form_.c_width(), Wanted<T>(k_, 2));
  }

  void Backward() {
    const int first = stack_.ports.end;
    T* const dh = order_.GatherStates(Input(first + 1), stack_.passes(), form_.h_width());
    T* const dc = order_.GatherStates(Input(first + 2), stack_.passes(), form_.c_width());
    T* const kept = k_.in[first + 3].data<T>();
    T* const d_data = Wanted<T>(k_, 0);
    T* const d_parameters = Wanted<T>(k_, 1);
    T* const d_peepholes = stack_.ports.peepholes == kAbsent ? nullptr : Wanted<T>(k_, 4);
    const T* const data = order_.Gathered(Input(0), features_);
    T* const d_ordered = d_data && !order_.is_callers() ? k_.Scratch<T>(rows_ * features_) : d_data;
    T* const d_outputs = Scratch(std::min<int64_t>(stack_.layers - 1, 2));

    const T* dy = order_.Gathered(Input(first), form_.y_width());
    for (int64_t i = stack_.layers - 1; i >= 0; --i) {
      const KernelCall& k = scratch_.Next();
      const bool is_masked = i > 0 && stack_.dropout > 0;
      const T* x = i > 0 ? Outputs(kept) + (i - 1) * y_size_ : data;
      if (is_masked) x = Masked(k, x, Masks(kept), i - 1);
      T* const dx = i > 0 ? d_outputs + (i - 1) % 2 * y_size_ : d_ordered;
      LayerBackward<T>(k, LayerAt(i, x, Outputs(kept) + i * y_size_, KeptOf(kept, i)),
                       {dy, StatesAt(i, dh, dc), dx, WeightsAt(i, d_parameters, d_peepholes)});
      dy = is_masked ? Masked(k, dx, Masks(kept), i - 1, dx) : dx;
    }
    order_.Scatter(d_ordered, features_, d_data);
    order_.ScatterStates(dh, stack_.passes(), form_.h_width(), Wanted<T>(k_, 2));
    order_.ScatterStates(dc, stack_.passes(), form_.c_width(), Wanted<T>(k_, 3));
  }

 private:
  const T* Input(int port) const { return port == kAbsent ? nullptr : k_.in[port].data<T>(); }
  T* Scratch(int64_t outputs) const { return k_.Scratch<T>(outputs * y_size_); }

  // What is kept: each layer's own, then their outputs, and then the masks between them.
  T* KeptOf(T* kept, int64_t layer) const { return kept + layer * rows_ * form_.kept_width(); }
  T* Outputs(T* kept) const { return KeptOf(kept, stack_.layers); }
  T* Masks(T* kept) const { return Outputs(kept) + stack_.layers * y_size_; }
  void ClearPadding(T* kept) const {
    const int64_t used = rows_ * stack_.kept_width();
    Fill(k_, Matrix(kept + used, 1, k_.out[3].size() - used), 0);
  }

  void SetMasks(const Tensor& masks, bool drops) const {
    if (drops && stack_.dropout < 1) return DrawMask(k_, masks, stack_.dropout);
    Fill(k_, masks, drops ? 0 : 1);
  }
  /// `y` times the mask that follows a layer, in `to` or else in scratch memory.
  T* Masked(const KernelCall& k, const T* y, const T* masks, int64_t layer, T* to = nullptr) const {
    if (to == nullptr) to = k.Scratch<T>(y_size_);
    if (y_size_ == 0) return to;
    kMultiplication.Map(k, Matrix(y, 1, y_size_), Matrix(masks + layer * y_size_, 1, y_size_),
                        Matrix(to, 1, y_size_));
    return to;
  }

  LayerStates<T> StatesAt(int64_t layer, T* h, T* c) const {
    const int64_t before = layer * form_.directions * order_.sequences();
    return {h + before * form_.h_width(), c + before * form_.c_width()};
  }

  /// Finds a layer's parts in the flat parameters and in the peepholes. Either may be null.
  template <typename Item>
  std::array<LayerWeights<Item>, 2> WeightsAt(int64_t layer, Item* flat, Item* peepholes) const {
    const auto take = [&](int64_t& at, int64_t count) {
      at += count;
      return flat == nullptr || count == 0 ? nullptr : flat + at - count;
    };
    const int64_t inputs = layer == 0 ? features_ : form_.y_width();
    const auto [input, hidden, projection] = WeightSizes(form_, inputs);
    int64_t weight = WeightsBefore(form_, features_, layer);
    int64_t pass = layer * form_.directions;
    int64_t bias = WeightsBefore(form_, features_, stack_.layers) + pass * BiasesOfPass(form_);
    std::array<LayerWeights<Item>, 2> all{};
    for (int i = 0; i < form_.directions; ++i, ++pass) {
      LayerWeights<Item>& own = all[i];
      own.input = {take(weight, input), form_.gates(), inputs};
      own.hidden = {take(weight, hidden), form_.gates(), form_.h_width()};
      if (projection > 0) own.projection = {take(weight, projection), form_.projection, form_.size};
      own.input_bias = take(bias, BiasesOfPass(form_) - form_.gates());
      own.hidden_bias = take(bias, form_.gates());
      if (peepholes != nullptr) own.peepholes = peepholes + pass * 3 * form_.size;
    }
    return all;
  }

  Layer<T> LayerAt(int64_t layer, const T* x, T* y, T* kept) const {
    return {form_,
            order_.starts(),
            order_.sequences(),
            WeightsAt(layer, Input(1), Input(stack_.ports.peepholes)),
            x,
            y,
            kept};
  }

  const Stack& stack_;
  const LayerForm& form_;
  const KernelCall& k_;
  const StepOrder<T> order_;
  ReusedScratch scratch_;
  const int64_t features_ = k_.in[0].shape[k_.in[0].shape.rank() - 1];
  const int64_t rows_ = order_.rows();
  /// The items in a layer's output.
  const int64_t y_size_ = rows_ * form_.y_width();
};

}  // namespace

int64_t Stack::CountParameters(int64_t features) const {
  const double most =
      static_cast<double>(passes() * 4) * static_cast<double>(form.size) *
      (static_cast<double>(features) + 4.0 * static_cast<double>(form.size + form.projection));
  PLAIT_CHECK(most < 0x1p60, "there would be more parameters than an array can hold");
  return WeightsBefore(form, features, layers) + passes() * BiasesOfPass(form);
}

int64_t Stack::kept_width() const {
  const int64_t masks = dropout > 0 ? layers - 1 : 0;
  return layers * form.kept_width() + (layers + masks) * form.y_width();
}

template <typename T>
void StackForward(const Stack& stack, const KernelCall& k) {
  StackCall<T>(stack, k).Forward();
}

template <typename T>
void StackBackward(const Stack& stack, const KernelCall& k) {
  StackCall<T>(stack, k).Backward();
}

template void StackForward<float>(const Stack&, const KernelCall&);
template void StackForward<double>(const Stack&, const KernelCall&);
template void StackBackward<float>(const Stack&, const KernelCall&);
template void StackBackward<double>(const Stack&, const KernelCall&);

}  // namespace plait::op::rnn
