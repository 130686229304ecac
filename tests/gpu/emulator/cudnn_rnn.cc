// cuDNN's recurrent layers, by the formulas in its documentation, for one layer of packed
// sequences. Gradients come from a tape of the forward pass.
//
// The weights lie in an order that no caller would guess. The reserve holds the stage that the
// calls have reached, and x, which the first backward call is not given. That call also finds the
// weights' gradient, and leaves it in the emulator's own memory for the second.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/gpu/emulator/cudnn_context.h"

namespace plait::emulator {
namespace {

constexpr int64_t kAlignment = 16;
constexpr int kMostSequences = 4096;
constexpr size_t kWorkspaceBytes = 512;

struct Reserve {
  enum Stage { kAfterForward = 41, kAfterData };

  void Write(Numbers x, Stage stage) const {
    x.push_back(stage);
    array.Write(x);
  }
  Numbers Read(Stage expected) const {
    Numbers x = array.Read();
    PLAIT_CHECK(x.back() == expected, "the reserve is not as the call before must leave it");
    x.pop_back();
    return x;
  }

  Array array;
};

/// A stream's work runs on one thread.
thread_local Numbers weight_gradients;

/// Numbers that remember how they were made. Each is named by its place, and 0 is zero.
class Tape {
 public:
  using Names = std::vector<int>;

  Names Leaves(const Numbers& values) {
    Names names;
    for (const double value : values) names.push_back(Push(value, 0, 0, 0, 0));
    return names;
  }
  int Add(int a, int b) { return Push(at(a) + at(b), a, 1, b, 1); }
  int Subtract(int a, int b) { return Push(at(a) - at(b), a, 1, b, -1); }
  int Multiply(int a, int b) { return Push(at(a) * at(b), a, at(b), b, at(a)); }
  int Relu(int a) { return Push(std::max(at(a), 0.0), a, at(a) > 0 ? 1 : 0, 0, 0); }
  int Tanh(int a) { return Push(std::tanh(at(a)), a, std::pow(std::cosh(at(a)), -2), 0, 0); }
  int Sigmoid(int a) {
    const double y = 1 / (1 + std::exp(-at(a)));
    return Push(y, a, y * (1 - y), 0, 0);
  }

  void Seed(const Names& names, const Numbers& gradients) {
    for (size_t i = 0; i < gradients.size(); ++i) nodes_[names[i]].gradient += gradients[i];
  }
  void RunBackward() {
    for (size_t i = nodes_.size() - 1; i > 0; --i) {
      for (const auto& [from, slope] : nodes_[i].causes) {
        nodes_[from].gradient += slope * nodes_[i].gradient;
      }
    }
  }

  Numbers Values(const Names& names) const { return Pick(names, &Node::value); }
  Numbers Gradients(const Names& names) const { return Pick(names, &Node::gradient); }

 private:
  struct Node {
    double value;
    double gradient;
    std::array<std::pair<int, double>, 2> causes;
  };

  double at(int name) const { return nodes_[name].value; }
  int Push(double value, int a, double by_a, int b, double by_b) {
    nodes_.push_back({value, 0, {{{a, by_a}, {b, by_b}}}});
    return static_cast<int>(nodes_.size()) - 1;
  }
  Numbers Pick(const Names& names, double Node::*field) const {
    Numbers numbers;
    for (const int name : names) numbers.push_back(nodes_[name].*field);
    return numbers;
  }

  std::vector<Node> nodes_{Node{}};
};

/// What a layer's descriptor says.
struct Cell {
  explicit Cell(cudnnRNNDescriptor_t descriptor) {
    cudnnRNNAlgo_t algorithm{};
    cudnnRNNBiasMode_t biases{};
    cudnnDirectionMode_t ways{};
    cudnnRNNInputMode_t input{};
    cudnnDataType_t precision{};
    cudnnMathType_t math{};
    cudnnDropoutDescriptor_t dropout{};
    int projection = 0, layers = 0;
    uint32_t flags = 0;
    PLAIT_CHECK(cudnnGetRNNDescriptor_v8(descriptor, &algorithm, &mode, &biases, &ways, &input,
                                         &type, &precision, &math, &features, &size, &projection,
                                         &layers, &dropout, &flags) == CUDNN_STATUS_SUCCESS,
                "the layer has no descriptor");
    PLAIT_CHECK(algorithm == CUDNN_RNN_ALGO_STANDARD && biases == CUDNN_RNN_DOUBLE_BIAS &&
                    input == CUDNN_LINEAR_INPUT && projection == size && layers == 1,
                "only a single layer of the usual kind is emulated");
    PLAIT_CHECK((type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE) && precision == type,
                "only floats and doubles are emulated");
    dtype = type == CUDNN_DATA_FLOAT ? DType::kFloat32 : DType::kFloat64;
    rounds = type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH;
    directions = ways == CUDNN_BIDIRECTIONAL ? 2 : 1;
    gates = mode == CUDNN_LSTM ? 4 : mode == CUDNN_GRU ? 3 : 1;
  }

  // The matrices of a direction lie in their order. Its biases come first, last one first, and a
  // gap follows each.
  int64_t Bias(int direction, int id) const {
    return direction * gates * int64_t{size} * (features + size) +
           (2 * gates * (direction + 1) - 1 - id) * int64_t{size + 1};
  }
  int64_t Matrix(int direction, int id) const {
    const int on_input = std::min(id, gates);
    return Bias(direction, -1) + int64_t{size} * (on_input * features + (id - on_input) * size);
  }
  int64_t CountWeights() const { return Matrix(directions - 1, 2 * gates); }

  cudnnRNNMode_t mode{};
  cudnnDataType_t type{};
  DType dtype;
  bool rounds;
  int features = 0;
  int size = 0;
  int directions;
  int gates;
};

std::vector<int> LengthsOf(cudnnRNNDataDescriptor_t descriptor, const Cell& cell, int width) {
  cudnnDataType_t type{};
  cudnnRNNDataLayout_t layout{};
  int longest = 0, count = 0, columns = 0;
  double filler = 0;
  std::vector<int> lengths(kMostSequences);
  PLAIT_CHECK(
      cudnnGetRNNDataDescriptor(descriptor, &type, &layout, &longest, &count, &columns,
                                kMostSequences, lengths.data(), &filler) == CUDNN_STATUS_SUCCESS,
      "the rows have no descriptor");
  lengths.resize(count);
  PLAIT_CHECK(layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, "only packed rows are emulated");
  PLAIT_CHECK(type == cell.type && columns == width, "the rows do not fit the layer");
  PLAIT_CHECK(std::is_sorted(lengths.rbegin(), lengths.rend()) && lengths[0] == longest &&
                  lengths.back() > 0,
              "packed lengths must fall, from the longest to at least 1");
  return lengths;
}

/// A cell and a batch.
struct Problem : Cell {
  Problem(cudnnRNNDescriptor_t layer, cudnnRNNDataDescriptor_t x)
      : Cell(layer), lengths(LengthsOf(x, *this, features)) {}

  void CheckTheRest(cudnnRNNDataDescriptor_t y, cudnnTensorDescriptor_t states,
                    size_t weight_bytes) const {
    PLAIT_CHECK(LengthsOf(y, *this, directions * size) == lengths, "x and y differ in lengths");
    cudnnDataType_t own{};
    int rank = 0;
    std::array<int, 3> extents{}, strides{};
    cudnnGetTensorNdDescriptor(states, 3, &own, &rank, extents.data(), strides.data());
    const auto count = static_cast<int>(lengths.size());
    PLAIT_CHECK(own == type && rank == 3 && (extents == std::array{directions, count, size}) &&
                    (strides == std::array{count * size, size, 1}),
                "the states do not fit the layer");
    PLAIT_CHECK(weight_bytes >= size_t(CountWeights() * SizeOf(dtype)), "too few weights");
  }

  Array Bind(const char* name, const void* address, int64_t count) const {
    Array array{address, dtype, {count}, {1}};
    array.Validate(name, kAlignment);
    return array;
  }
  /// Only an LSTM has c.
  std::vector<Array> BindStates(const char* name, const void* h, const void* c) const {
    std::vector<Array> states{Bind(name, h, state_size)};
    if (mode == CUDNN_LSTM) states.push_back(Bind(name, c, state_size));
    return states;
  }

  size_t reserve_bytes() const { return (x_size + 1) * SizeOf(dtype); }
  Reserve BindReserve(const void* address, size_t bytes) const {
    PLAIT_CHECK(bytes >= reserve_bytes(), "the reserve is too small");
    return {Bind("the reserve", address, x_size + 1)};
  }

  /// Checks the address now, and gives the work that checks the values.
  std::function<void()> ClaimLengths(const int32_t* given) const {
    Array{given, DType::kInt32, {int64_t(lengths.size())}, {1}}.Validate("the lengths");
    return [given, expected = lengths] {
      PLAIT_CHECK(std::equal(expected.begin(), expected.end(), given), "the lengths differ");
    };
  }

  std::vector<int> lengths;
  int64_t rows = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
  int64_t x_size = rows * features;
  int64_t y_size = rows * directions * size;
  int64_t state_size = int64_t(lengths.size()) * directions * size;
};

/// A forward pass, on a tape.
struct Pass {
  Pass(const Problem& p, const Numbers& input, const Numbers& space, const Numbers& first_h,
       const Numbers& first_c)
      : p(p),
        x(tape.Leaves(input)),
        weights(tape.Leaves(space)),
        hx(tape.Leaves(first_h)),
        cx(tape.Leaves(first_c)) {
    std::vector<int64_t> starts{0};
    for (int t = 0; t < p.lengths[0]; ++t) {
      starts.push_back(starts.back() + std::count_if(p.lengths.begin(), p.lengths.end(),
                                                     [&](int length) { return length > t; }));
    }
    for (int direction = 0; direction < p.directions; ++direction) {
      for (size_t i = 0; i < p.lengths.size(); ++i) {
        const size_t state = (direction * p.lengths.size() + i) * p.size;
        for (int step = 0; step < p.lengths[i]; ++step) {
          const size_t row = starts[direction == 0 ? step : p.lengths[i] - 1 - step] + i;
          Step(direction, &x[row * p.features], &hy[state], &cy[state]);
          std::copy_n(&hy[state], p.size, &y[(row * p.directions + direction) * p.size]);
        }
      }
    }
  }

  void Step(int direction, const int* input, int* h, int* c) {
    const Tape::Names old(h, h + p.size);
    for (int unit = 0; unit < p.size; ++unit) {
      const auto linear = [&](int id) {
        const int width = id < p.gates ? p.features : p.size;
        const int* const row = &weights[p.Matrix(direction, id) + int64_t{unit} * width];
        int sum = weights[p.Bias(direction, id) + unit];
        for (int j = 0; j < width; ++j) {
          sum = tape.Add(sum, tape.Multiply(row[j], id < p.gates ? input[j] : old[j]));
        }
        return sum;
      };
      const auto both = [&](int gate) { return tape.Add(linear(gate), linear(p.gates + gate)); };
      const auto gated = [&](int gate, int value) {
        return tape.Multiply(tape.Sigmoid(both(gate)), value);
      };
      if (p.mode == CUDNN_LSTM) {
        c[unit] = tape.Add(gated(1, c[unit]), gated(0, tape.Tanh(both(2))));
        h[unit] = gated(3, tape.Tanh(c[unit]));
      } else if (p.mode == CUDNN_GRU) {
        const int fresh = tape.Tanh(tape.Add(linear(2), gated(0, linear(5))));
        h[unit] = tape.Add(fresh, gated(1, tape.Subtract(old[unit], fresh)));
      } else {
        h[unit] = p.mode == CUDNN_RNN_RELU ? tape.Relu(both(0)) : tape.Tanh(both(0));
      }
    }
  }

  const Problem& p;
  Tape tape;
  const Tape::Names x, weights, hx, cx;
  Tape::Names y = Tape::Names(p.y_size), hy = hx, cy = cx;
};

/// To a float's rounding, wherever both are finite.
bool Agree(const Numbers& ours, const Numbers& theirs) {
  return std::equal(ours.begin(), ours.end(), theirs.begin(), [](double a, double b) {
    return !std::isfinite(a - b) || std::abs(a - b) <= 1e-6 * (1 + std::abs(a));
  });
}

std::function<void()> ClaimWorkspace(void* workspace, size_t bytes) {
  PLAIT_CHECK(bytes >= kWorkspaceBytes, "the workspace is too small");
  return emulator::ClaimWorkspace(workspace, bytes, kAlignment);
}

}  // namespace
}  // namespace plait::emulator

using namespace plait;            // NOLINT(google-build-using-namespace)
using namespace plait::emulator;  // NOLINT(google-build-using-namespace)

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t, cudnnHandle_t handle, float rate,
                                        void*, size_t, unsigned long long) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    handle->Validate();
    PLAIT_CHECK(rate == 0, "dropout is not emulated");
  });
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                         size_t* bytes) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    handle->Validate();
    const Cell cell(layer);
    *bytes = cell.CountWeights() * SizeOf(cell.dtype);
  });
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                      int32_t direction, size_t bytes, const void* space,
                                      int32_t id, cudnnTensorDescriptor_t, void** matrix,
                                      cudnnTensorDescriptor_t, void** bias) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    handle->Validate();
    const Cell cell(layer);
    const int64_t width = SizeOf(cell.dtype);
    PLAIT_CHECK(direction >= 0 && direction < cell.directions && id >= 0 && id < 2 * cell.gates &&
                    bytes >= size_t(cell.CountWeights() * width),
                "there is no such weight");
    char* const first = static_cast<char*>(const_cast<void*>(space));
    *matrix = first + cell.Matrix(direction, id) * width;
    *bias = first + cell.Bias(direction, id) * width;
  });
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                                        cudnnForwardMode_t mode, cudnnRNNDataDescriptor_t x,
                                        size_t* workspace_bytes, size_t* reserve_bytes) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    handle->Validate();
    *workspace_bytes = kWorkspaceBytes;
    *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? Problem(layer, x).reserve_bytes() : 0;
  });
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t layer,
                              cudnnForwardMode_t mode, const int32_t lengths[],
                              cudnnRNNDataDescriptor_t x_descriptor, const void* x_address,
                              cudnnRNNDataDescriptor_t y_descriptor, void* y_address,
                              cudnnTensorDescriptor_t h_descriptor, const void* hx, void* hy,
                              cudnnTensorDescriptor_t c_descriptor, const void* cx, void* cy,
                              size_t weight_bytes, const void* space, size_t workspace_bytes,
                              void* workspace, size_t reserve_bytes, void* reserve) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    const Problem p(layer, x_descriptor);
    for (auto* states : {h_descriptor, c_descriptor})
      p.CheckTheRest(y_descriptor, states, weight_bytes);
    const Array x = p.Bind("x", x_address, p.x_size), y = p.Bind("y", y_address, p.y_size);
    const Array weights = p.Bind("the weights", space, p.CountWeights());
    const auto first = p.BindStates("a first state", hx, cx);
    const auto last = p.BindStates("a last state", hy, cy);
    PLAIT_CHECK(
        !x.Overlaps(y) && !first[0].Overlaps(last[0]) && !first.back().Overlaps(last.back()),
        "the routine cannot work in place");
    const bool trains = mode == CUDNN_FWD_MODE_TRAINING;
    const Reserve kept = trains ? p.BindReserve(reserve, reserve_bytes) : Reserve{};
    const auto check_lengths = p.ClaimLengths(lengths);
    const auto spoil_workspace = ClaimWorkspace(workspace, workspace_bytes);
    handle->Queue("cudnnRNNForward", handle->stream, [=] {
      check_lengths();
      spoil_workspace();
      const Pass pass(p, x.Read(p.rounds), weights.Read(p.rounds), first[0].Read(),
                      first.back().Read());
      y.Write(pass.tape.Values(pass.y));
      last.back().Write(pass.tape.Values(pass.cy));
      last[0].Write(pass.tape.Values(pass.hy));
      if (trains) kept.Write(x.Read(p.rounds), Reserve::kAfterForward);
    });
  });
}

cudnnStatus_t cudnnRNNBackwardData_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t layer, const int32_t lengths[],
    cudnnRNNDataDescriptor_t y_descriptor, const void* y_address, const void* dy_address,
    cudnnRNNDataDescriptor_t x_descriptor, void* dx_address, cudnnTensorDescriptor_t h_descriptor,
    const void* hx, const void* dhy, void* dhx, cudnnTensorDescriptor_t c_descriptor,
    const void* cx, const void* dcy, void* dcx, size_t weight_bytes, const void* space,
    size_t workspace_bytes, void* workspace, size_t reserve_bytes, void* reserve) {
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    const Problem p(layer, x_descriptor);
    for (auto* states : {h_descriptor, c_descriptor})
      p.CheckTheRest(y_descriptor, states, weight_bytes);
    const Array y = p.Bind("y", y_address, p.y_size), dy = p.Bind("dy", dy_address, p.y_size);
    const Array dx = p.Bind("dx", dx_address, p.x_size);
    const Array weights = p.Bind("the weights", space, p.CountWeights());
    const auto first = p.BindStates("a first state", hx, cx);
    const auto d_last = p.BindStates("a last state's gradient", dhy, dcy);
    const auto d_first = p.BindStates("a first state's gradient", dhx, dcx);
    PLAIT_CHECK(!dx.Overlaps(dy) && !d_first[0].Overlaps(d_last[0]) &&
                    !d_first.back().Overlaps(d_last.back()),
                "the routine cannot work in place");
    const Reserve kept = p.BindReserve(reserve, reserve_bytes);
    const auto check_lengths = p.ClaimLengths(lengths);
    const auto spoil_workspace = ClaimWorkspace(workspace, workspace_bytes);
    handle->Queue("cudnnRNNBackwardData_v8", handle->stream, [=] {
      check_lengths();
      spoil_workspace();
      const Numbers x = kept.Read(Reserve::kAfterForward);
      Pass pass(p, x, weights.Read(p.rounds), first[0].Read(), first.back().Read());
      PLAIT_CHECK(Agree(pass.tape.Values(pass.y), y.Read()), "y is not what the forward pass gave");
      pass.tape.Seed(pass.y, dy.Read());
      pass.tape.Seed(pass.hy, d_last[0].Read());
      if (p.mode == CUDNN_LSTM) pass.tape.Seed(pass.cy, d_last[1].Read());
      pass.tape.RunBackward();
      dx.Write(pass.tape.Gradients(pass.x));
      d_first.back().Write(pass.tape.Gradients(pass.cx));
      d_first[0].Write(pass.tape.Gradients(pass.hx));
      weight_gradients = pass.tape.Gradients(pass.weights);
      kept.Write(x, Reserve::kAfterData);
    });
  });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(
    cudnnHandle_t handle, cudnnRNNDescriptor_t layer, cudnnWgradMode_t how, const int32_t lengths[],
    cudnnRNNDataDescriptor_t x_descriptor, const void* x_address,
    cudnnTensorDescriptor_t h_descriptor, const void* hx, cudnnRNNDataDescriptor_t y_descriptor,
    const void* y_address, size_t weight_bytes, void* space, size_t workspace_bytes,
    void* workspace, size_t reserve_bytes, void* reserve) {
  if (how != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  return Guard(CUDNN_STATUS_BAD_PARAM, [&] {
    const Problem p(layer, x_descriptor);
    p.CheckTheRest(y_descriptor, h_descriptor, weight_bytes);
    p.Bind("y", y_address, p.y_size);
    p.Bind("the first state", hx, p.state_size);
    const Array x = p.Bind("x", x_address, p.x_size);
    const Array sums = p.Bind("the weights' gradient", space, p.CountWeights());
    const Reserve kept = p.BindReserve(reserve, reserve_bytes);
    const auto check_lengths = p.ClaimLengths(lengths);
    const auto spoil_workspace = ClaimWorkspace(workspace, workspace_bytes);
    handle->Queue("cudnnRNNBackwardWeights_v8", handle->stream, [=] {
      check_lengths();
      spoil_workspace();
      PLAIT_CHECK(Agree(kept.Read(Reserve::kAfterData), x.Read(p.rounds)),
                  "x is not what the forward pass took");
      sums.Write(weight_gradients, 1, 1);
    });
  });
}
