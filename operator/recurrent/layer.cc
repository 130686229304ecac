#include "operator/recurrent/layer.h"

#include <algorithm>
#include <vector>

#include "base/parallel.h"
#include "base/thread_pool.h"
#include "operator/primitives.h"

namespace plait::op::rnn {
namespace {

/// The part of one step that belongs to some neighbouring sequences.
struct Slab {
  int64_t row;
  int64_t sequence;
  int64_t count;

  template <typename T>
  Rows<T> InRows(Rows<T> all) const {
    return all.data == nullptr ? all : all.From(row, 0);
  }
  template <typename T>
  Rows<T> InStates(Rows<T> all) const {
    return all.data == nullptr ? all : all.From(sequence, 0);
  }
};

/// Packing a weight costs as much as taking several rows through it.
template <typename T>
bool PacksInputWeight(const KernelCall& k, const Layer<T>& layer) {
  return k.stream == nullptr && layer.rows() >= 16;
}

/// Steps of one or two rows are faster on the weight as it lies.
template <typename T>
bool PacksWeights(const KernelCall& k, const Layer<T>& layer) {
  return PacksInputWeight(k, layer) && layer.live(0) > 2;
}

/// Cuts sequences of falling lengths into at most `parts` runs that cost about the same, and gives
/// the end of each. Beside its rows, each step of a run costs one reading of the weights.
std::vector<int64_t> CutSequences(const std::vector<int64_t>& lengths, int64_t rows,
                                  int64_t parts) {
  constexpr int64_t kRowsPerReading = 2;
  const auto count = static_cast<int64_t>(lengths.size());
  const auto cut = [&](int64_t most) {
    std::vector<int64_t> ends;
    for (int64_t end = 0; end < count; ends.push_back(end)) {
      int64_t cost = (kRowsPerReading + 1) * lengths[end++];
      while (end < count && (cost += lengths[end]) <= most) ++end;
    }
    return ends;
  };
  int64_t low = 0;
  for (int64_t high = rows + kRowsPerReading * lengths[0]; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (static_cast<int64_t>(cut(middle).size()) <= parts) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return cut(low);
}

/// Calls `step(direction, crew, slab)` for all the rows, in each direction's order or `against` it.
///
/// Sequences do not depend on each other, so each thread walks some from end to end, and none waits
/// for another on the way. Threads that are left over share the work inside each step.
template <typename T>
void Walk(const KernelCall& k, const Layer<T>& layer, bool against,
          FunctionRef<void(int, const Crew&, const Slab&)> step) {
  constexpr int64_t kLeastSequences = 6;
  constexpr int64_t kLeastWork = 1 << 19;
  const LayerForm& form = layer.form;
  const bool shares =
      k.stream == nullptr && layer.rows() >= kLeastWork / layer.weights[0].hidden.size();
  const int64_t threads = shares ? ThreadPool::Shared().size() : 1;
  const int64_t parts = std::min(threads / form.directions, layer.live(0) / kLeastSequences);
  std::vector<int64_t> ends{layer.live(0)};
  if (parts > 1 && PacksWeights(k, layer))
    ends = CutSequences(layer.Lengths(), layer.rows(), parts);

  const int64_t tasks = form.directions * static_cast<int64_t>(ends.size());
  const Crew crew{k, /*is_alone=*/2 * tasks > threads};
  const auto walk = [&](int64_t task) {
    const auto direction = static_cast<int>(task % form.directions);
    const int64_t run = task / form.directions;
    const int64_t first = run > 0 ? ends[run - 1] : 0;
    const bool descends = (form.reverse || direction == 1) != against;
    for (int64_t i = 0; i < layer.steps(); ++i) {
      const int64_t t = descends ? layer.steps() - 1 - i : i;
      const int64_t count = std::min(ends[run], layer.live(t)) - first;
      if (count > 0) step(direction, crew, {layer.starts[t] + first, first, count});
    }
  };
  if (shares) return ParallelFor(tasks, walk);
  for (int64_t task = 0; task < tasks; ++task) walk(task);
}

/// What both passes know of one direction.
template <typename T>
class Direction {
 protected:
  using Product = WeightProduct<T>;

  Direction(const KernelCall& k, const Layer<T>& layer, int index, LayerStates<T> states,
            typename Product::Way way)
      : k_(k),
        layer_(layer),
        form_(layer.form),
        weights_(layer.weights[index]),
        first_column_(index * form_.h_width()),
        unclaimed_(layer.kept + index * layer.rows() * form_.kept_width() / form_.directions),
        h_{states.h + layer.sequences * first_column_, form_.h_width()},
        c_{form_.is_lstm() ? states.c + index * layer.sequences * form_.size : nullptr, form_.size},
        first_product_(k, FirstWeight(weights_), way, PacksWeights(k, layer)),
        second_product_(k, SecondWeight(weights_), way, PacksWeights(k, layer)) {}

  bool resets_before() const { return form_.cell == CellKind::kGruResetBefore; }
  LstmRule<T> rule() const { return {form_.squashes, form_.clip, {weights_.peepholes, 0}}; }

  // A step has a second product where it resets first, or projects.
  template <typename Item>
  Weight<Item> FirstWeight(const LayerWeights<Item>& all) const {
    return resets_before() ? all.hidden.Part(0, 2 * form_.size) : all.hidden;
  }
  template <typename Item>
  Weight<Item> SecondWeight(const LayerWeights<Item>& all) const {
    return resets_before() ? all.hidden.Part(2 * form_.size, form_.size) : all.projection;
  }

  Rows<T> Scratch(int64_t rows, int64_t width) const {
    return {width > 0 ? k_.Scratch<T>(rows * width) : nullptr, width};
  }

  const KernelCall& k_;
  const Layer<T>& layer_;
  const LayerForm& form_;
  const LayerWeights<const T>& weights_;
  /// Its place in a row of the output.
  const int64_t first_column_;

 private:
  Rows<T> ClaimKept(int64_t width) {
    unclaimed_ += layer_.rows() * width;
    return {width > 0 ? unclaimed_ - layer_.rows() * width : nullptr, width};
  }

  T* unclaimed_;

 protected:
  const Rows<T> gates_ = ClaimKept(form_.gates());
  const Rows<T> old_h_ = ClaimKept(form_.h_width());
  const Rows<T> old_c_ = ClaimKept(form_.c_width());
  const Rows<T> inner_ = ClaimKept(form_.inner_width());
  /// The states, or their gradients.
  const Rows<T> h_;
  const Rows<T> c_;
  const Product first_product_;
  const Product second_product_;
};

template <typename T>
class Advance : Direction<T> {
  using Base = Direction<T>;
  using Base::c_, Base::h_, Base::gates_, Base::old_c_, Base::old_h_, Base::inner_;
  using Base::form_, Base::layer_, Base::weights_, Base::first_product_, Base::second_product_;

 public:
  /// Works out the input's terms for all the steps.
  Advance(const KernelCall& k, const Layer<T>& layer, int index, LayerStates<T> states)
      : Base(k, layer, index, states, Base::Product::kToOutputs),
        first_sums_(this->Scratch(layer.live(0), this->FirstWeight(weights_).outputs)),
        second_sums_(this->Scratch(layer.live(0), this->SecondWeight(weights_).outputs)) {
    if (form_.input_projected) return;
    WeightProduct<T>(k, weights_.input, Base::Product::kToOutputs, PacksInputWeight(k, layer))
        .ApplyToAll(k, layer.x, layer.rows(), gates_.data, Req::kWrite);
  }

  void Step(const Crew& crew, const Slab& s) const {
    const auto run = [&](const CellPass<T>& pass) {
      RunPass<T>(crew, {s.count, form_.size}, pass);
    };
    const Squashes& squashes = form_.squashes;
    const Rows<T> gates = s.InRows(gates_);
    const Rows<T> inner = s.InRows(inner_);
    const Rows<T> sums = s.InStates(first_sums_);
    const Rows<T> second_sums = s.InStates(second_sums_);
    const Rows<T> y = s.InRows(Rows<T>{layer_.y + this->first_column_, form_.y_width()});
    const Carried<T> h{s.InStates(h_), s.InStates(h_), s.InRows(old_h_), y};
    const Carried<T> c{s.InStates(c_), s.InStates(c_), s.InRows(old_c_)};
    GateTerms<T> terms{gates, {weights_.input_bias, 0}, sums, {weights_.hidden_bias, 0}};
    if (form_.input_projected) terms.input = s.InRows(Rows<const T>{layer_.x, form_.gates()});

    first_product_.Apply(crew, h.old.data, s.count, sums.data);
    switch (form_.cell) {
      case CellKind::kPlain:
        return run(PlainForward<T>{squashes.act, terms, gates, h});
      case CellKind::kGruResetAfter:
        return run(GruForward<T>{squashes, terms, gates, inner, h});
      case CellKind::kGruResetBefore:
        run(GruGatesForward<T>{squashes.gate_act, terms, h.old, gates, inner});
        second_product_.Apply(crew, inner.data, s.count, second_sums.data);
        terms.hidden = second_sums;
        return run(GruBlendForward<T>{squashes.act, terms, gates, h});
      case CellKind::kLstm:
        if (form_.projection == 0) return run(LstmForward<T>{this->rule(), terms, gates, h, c});
        run(LstmForward<T>{this->rule(), terms, gates, {{}, inner}, c});
        second_product_.Apply(crew, inner.data, s.count, second_sums.data);
        RunPass<T>(crew, {s.count, form_.projection},
                   PlainForward<T>{kLinear, {second_sums}, {}, h});
    }
  }

 private:
  const Rows<T> first_sums_;
  const Rows<T> second_sums_;
};

template <typename T>
class Retreat : Direction<T> {
  using Base = Direction<T>;
  using Base::c_, Base::h_, Base::gates_, Base::old_c_, Base::old_h_, Base::inner_, Base::k_;
  using Base::form_, Base::layer_, Base::weights_, Base::first_product_, Base::second_product_;

 public:
  Retreat(const KernelCall& k, const Layer<T>& layer, int index, const LayerGradients<T>& gradients)
      : Base(k, layer, index, gradients.states, Base::Product::kToInputs),
        wanted_(gradients.weights[index]),
        dy_{gradients.dy + this->first_column_, form_.y_width()},
        d_gates_(form_.input_projected && gradients.dx != nullptr
                     ? Rows<T>{gradients.dx, form_.gates()}
                     : this->Scratch(layer.rows(), form_.gates())),
        d_first_(form_.is_gru() ? this->Scratch(layer.rows(), this->FirstWeight(weights_).outputs)
                                : d_gates_),
        d_second_(this->Scratch(layer.rows(), this->SecondWeight(weights_).outputs)),
        d_inner_(this->Scratch(layer.live(0), this->SecondWeight(weights_).inputs)),
        d_peepholes_(this->Scratch(layer.live(0), wanted_.peepholes ? 3 * form_.size : 0)) {
    Fill(k, Matrix(d_peepholes_.data, layer.live(0), d_peepholes_.stride), 0);
  }

  void Step(const Crew& crew, const Slab& s) const {
    const auto run = [&](const CellPass<T>& pass) {
      RunPass<T>(crew, {s.count, form_.size}, pass);
    };
    const Squashes& squashes = form_.squashes;
    const Rows<T> gates = s.InRows(gates_);
    const Rows<T> old_h = s.InRows(old_h_);
    const Rows<T> d_gates = s.InRows(d_gates_);
    const Rows<T> d_first = s.InRows(d_first_);
    const Rows<T> d_second = s.InRows(d_second_);
    const Rows<T> d_inner = s.InStates(d_inner_);
    const CarriedBack<T> dh{s.InStates(h_), s.InRows(dy_), s.InStates(h_)};
    const CarriedBack<T> dc{s.InStates(c_), {}, s.InStates(c_)};

    switch (form_.cell) {
      case CellKind::kPlain:
        run(PlainBackward<T>{squashes.act, gates, dh, d_gates});
        break;
      case CellKind::kGruResetAfter:
        run(GruBackward<T>{squashes, gates, s.InRows(inner_), old_h, dh, d_gates, d_first});
        break;
      case CellKind::kGruResetBefore:
        run(GruBlendBackward<T>{squashes, gates, old_h, dh, d_gates, d_second});
        second_product_.Apply(crew, d_second.data, s.count, d_inner.data);
        run(GruGatesBackward<T>{squashes.gate_act, gates, old_h, d_inner, dh.earlier, d_gates,
                                d_first});
        break;
      case CellKind::kLstm:
        if (form_.projection > 0) {
          RunPass<T>(crew, {s.count, form_.projection},
                     PlainBackward<T>{kLinear, {}, dh, d_second});
          second_product_.Apply(crew, d_second.data, s.count, d_inner.data);
        }
        run(LstmBackward<T>{this->rule(), gates, s.InRows(old_c_),
                            form_.projection > 0 ? CarriedBack<T>{d_inner} : dh, dc, d_gates,
                            s.InStates(d_peepholes_)});
    }
    first_product_.Apply(crew, d_first.data, s.count, dh.earlier.data,
                         form_.is_gru() ? Req::kAdd : Req::kWrite);
  }

  /// After the last step, writes or adds this direction's share of the input's gradient.
  void PassToInput(T* dx, Req req) const {
    WeightProduct<T>(k_, weights_.input, Base::Product::kToInputs, PacksInputWeight(k_, layer_))
        .ApplyToAll(k_, d_gates_.data, layer_.rows(), dx, req);
  }

  /// After the last step, writes the gradients of the parameters.
  void PassToWeights() const {
    const int64_t rows = layer_.rows();
    const WeightUse<T> input{layer_.x, wanted_.input};
    const WeightUse<T> first{old_h_.data, this->FirstWeight(wanted_)};
    if (form_.is_gru()) {
      WeightGradients<T>(k_, d_gates_.data, rows, {input});
      WeightGradients<T>(k_, d_first_.data, rows, {first});
    } else {
      WeightGradients<T>(k_, d_gates_.data, rows, {input, first});
    }
    WeightGradients<T>(k_, d_second_.data, rows, {{inner_.data, this->SecondWeight(wanted_)}});

    SumRows(k_, d_peepholes_, layer_.live(0), wanted_.peepholes);
    SumRows(k_, d_gates_, rows, wanted_.input_bias);
    if (form_.cell == CellKind::kGruResetAfter)
      return SumRows(k_, d_first_, rows, wanted_.hidden_bias);
    if (wanted_.input_bias == nullptr) return SumRows(k_, d_gates_, rows, wanted_.hidden_bias);
    Store(k_, Matrix(wanted_.input_bias, 1, form_.gates()),
          Matrix(wanted_.hidden_bias, 1, form_.gates()));
  }

 private:
  const LayerWeights<T>& wanted_;
  const Rows<const T> dy_;
  const Rows<T> d_gates_;
  /// The gradients of the two products' results, and of the second one's operand.
  const Rows<T> d_first_;
  const Rows<T> d_second_;
  const Rows<T> d_inner_;
  const Rows<T> d_peepholes_;
};

}  // namespace

template <typename T>
void LayerForward(const KernelCall& k, const Layer<T>& layer, LayerStates<T> states, bool is_kept) {
  if (layer.rows() == 0) return;
  if (k.stream && Loaded(GpuLayerLibrary<T>::Get().forward)(k, layer, states, is_kept)) return;
  std::vector<Advance<T>> directions;
  directions.reserve(layer.form.directions);
  for (int i = 0; i < layer.form.directions; ++i) directions.emplace_back(k, layer, i, states);
  Walk(k, layer, /*against=*/false,
       [&](int i, const Crew& crew, const Slab& slab) { directions[i].Step(crew, slab); });
}

template <typename T>
void LayerBackward(const KernelCall& k, const Layer<T>& layer, const LayerGradients<T>& gradients) {
  if (k.stream && Loaded(GpuLayerLibrary<T>::Get().backward)(k, layer, gradients)) return;
  std::vector<Retreat<T>> directions;
  directions.reserve(layer.form.directions);
  for (int i = 0; i < layer.form.directions; ++i) directions.emplace_back(k, layer, i, gradients);
  Walk(k, layer, /*against=*/true,
       [&](int i, const Crew& crew, const Slab& slab) { directions[i].Step(crew, slab); });
  for (int i = 0; i < layer.form.directions; ++i) {
    if (gradients.dx != nullptr && !layer.form.input_projected) {
      directions[i].PassToInput(gradients.dx, i == 0 ? Req::kWrite : Req::kAdd);
    }
    directions[i].PassToWeights();
  }
}

template <typename T>
GpuLayerLibrary<T>& GpuLayerLibrary<T>::Get() {
  static GpuLayerLibrary library{};
  return library;
}

template struct GpuLayerLibrary<float>;
template struct GpuLayerLibrary<double>;
template void LayerForward(const KernelCall&, const Layer<float>&, LayerStates<float>, bool);
template void LayerForward(const KernelCall&, const Layer<double>&, LayerStates<double>, bool);
template void LayerBackward(const KernelCall&, const Layer<float>&, const LayerGradients<float>&);
template void LayerBackward(const KernelCall&, const Layer<double>&, const LayerGradients<double>&);

}  // namespace plait::op::rnn
