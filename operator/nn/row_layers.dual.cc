// Layers that rescale each row of a batch, or combine it with the same row of other inputs.

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "operator/broadcast.h"
#include "operator/common_rules.h"
#include "operator/elementwise/formula.h"
#include "operator/nn/by_row.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sum_each_row.h"

namespace plait::op {
namespace {

constexpr auto kBatchDoc = "Of shape (batch, features).";

struct DataNormParams : dmlc::Parameter<DataNormParams> {
  enum Strategy { kZScore, kMinMax, kDecimalScaling };

  int strategy;
  PLAIT_PARAMS(DataNormParams) {
    DMLC_DECLARE_FIELD(strategy)
        .add_enum("z_score", kZScore)
        .add_enum("min_max", kMinMax)
        .add_enum("decimal_scaling", kDecimalScaling)
        .set_default(kZScore)
        .describe(
            "z_score gives (data - stats[2]) stats[3], min_max (data - stats[0]) stats[1], and "
            "decimal_scaling data stats[4].");
  }

  /// The row of the statistics that multiplies. What is subtracted first is in the row before.
  int64_t scale_row() const { return strategy == kZScore ? 3 : strategy == kMinMax ? 1 : 4; }
};

template <typename T>
void DataNorm(const DataNormParams& p, const KernelCall& k) {
  const int64_t width = k.in[0].shape[1];
  T* scale = k.in[1].data<T>() + p.scale_row() * width;
  if (p.strategy == DataNormParams::kDecimalScaling) {
    const Tensor row{scale, {width}, k.in[1].dtype};
    return Formula::Named("Multiplication").Map(k, k.in[0], row, k.out[0]);
  }
  const T* origin = scale - width;
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  ForEach(
      k, {k.in[0].shape[0], width}, PLAIT_BODY(int64_t row, int64_t column) {
        y[row * width + column] = (x[row * width + column] - origin[column]) * scale[column];
      });
}

PLAIT_OP(data_norm, DataNormParams)
    .Doc("Rescales each feature by fixed statistics, which get no gradient.")
    .Input("data", kBatchDoc)
    .Input("stats",
           "Of shape (5, features). The rows are the minimum, 1 / (maximum - minimum), the mean, "
           "1 / deviation, and the power of 0.1 that brings the largest magnitude below 1.")
    .StartsAs(R"(["constant", {"value": [[0], [1], [0], [1], [1]]}])")
    .DTypes(kFloats)
    .InferShape([](const DataNormParams&, Shapes& s) {
      s.Tie(0, 0);
      s.SetIn(1, {5, MatrixInput(s, 0)[1]});
      s.Tie(0, 0);
    })
    .Gradient([](const DataNormParams& p, Backward& b) -> Exprs {
      const Attrs row = {{"axis", "0"},
                         {"begin", FormatAttr(p.scale_row())},
                         {"end", FormatAttr(p.scale_row() + 1)}};
      return {b.dy() * Call("slice_axis", {Call("BlockGrad", {b.x(1)})}, row)};
    })
    .InPlace(0)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], DataNorm));

template <typename T>
void SumToOne(const NoParams&, const KernelCall& k) {
  const Tensor sums = k.Scratch({k.in[0].shape[0], 1}, k.in[0].dtype);
  Reduce(k, Reduction::kSum, k.in[0], sums);
  for (int64_t row = 0; k.stream == nullptr && row < sums.size(); ++row) {
    const T sum = sums.data<T>()[row];
    PLAIT_CHECK(!(sum <= 0), "each row's sum must be positive, but that of row ", row, " is ", sum);
  }
  Formula::Named("Division").Map(k, k.in[0], sums, k.out[0]);
}

PLAIT_OP(sum_to_one_norm, NoParams)
    .Doc("Divides each row by its sum, which must be positive. A GPU does not check that.")
    .Input("data", kBatchDoc)
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      MatrixInput(s, 0);
      s.TieAll();
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Attrs each_row = {{"axis", "1"}, {"keepdims", "True"}};
      return {(b.dy() - Call("sum", {b.dy() * b.y()}, each_row)) / Call("sum", {b.x()}, each_row)};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SumToOne));

/// The elements of `x`, or of a copy that is broadcast to `shape`.
template <typename T>
const T* Stretched(const KernelCall& k, const Tensor& x, const Shape& shape) {
  if (x.size() == shape.size()) return x.data<T>();
  const Tensor copy = k.Scratch(shape, x.dtype);
  Copy(k, Strided(x).Broadcast(shape), copy);
  return copy.data<T>();
}

// In this form, a weight of 0 gives the start exactly, and one of 1 the end.
template <typename T>
PLAIT_HOST_DEVICE T Between(T start, T end, T weight) {
  return (1 - weight) * start + weight * end;
}

template <typename T>
void Lerp(const NoParams&, const KernelCall& k) {
  // A row is all the last axes along which the weight does not change.
  const Shape &shape = k.out[0].shape, &given = k.in[2].shape;
  Shape by_row = shape;
  for (int back = 1; back <= shape.rank(); ++back) {
    if (back <= given.rank() && given[given.rank() - back] != 1) break;
    by_row[shape.rank() - back] = 1;
  }
  const int64_t rows = by_row.size(), width = shape.size() / rows;
  const T* start = Stretched<T>(k, k.in[0], shape);
  const T* end = Stretched<T>(k, k.in[1], shape);
  const T* weight = Stretched<T>(k, k.in[2], by_row);
  T* y = k.out[0].data<T>();
  const auto each_item = PLAIT_BODY(int64_t i) { y[i] = Between(start[i], end[i], weight[i]); };
  if (width == 1) return ForEach(k, rows, each_item);
  ForEach(
      k, {rows, width}, PLAIT_BODY(int64_t row, int64_t column) {
        const int64_t at = row * width + column;
        y[at] = Between(start[at], end[at], weight[row]);
      });
}

PLAIT_OP(lerp, NoParams)
    .Doc("Interpolates linearly: (1 - weight) start + weight end. The inputs broadcast.")
    .Elementwise()
    .Input("start", "The result where the weight is 0.")
    .Input("end", "The result where it is 1.")
    .Input("weight", "Any numbers, such as a column with one for each row.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      if (!AllKnown(s.inputs())) return;
      s.SetOut(0, BroadcastShape(BroadcastShape(s.in(0), s.in(1)), s.in(2)));
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const auto summed = [&](Expr x, int input) { return Call("_sum_like", {x, b.x(input)}); };
      return {summed(b.dy() * (1 - b.x(2)), 0), summed(b.dy() * b.x(2), 1),
              summed(b.dy() * (b.x(1) - b.x(0)), 2)};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Lerp));

struct MultiplexParams : dmlc::Parameter<MultiplexParams> {
  int num_args;
  PLAIT_PARAMS(MultiplexParams) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of candidates.");
  }
};

template <typename Fact>
void TieCandidates(Inference<Fact>& facts) {
  for (int i = 1; i < facts.num_inputs(); ++i) facts.Tie(i, 0);
  for (int i = 1; i < facts.num_inputs(); ++i) facts.SetIn(i, facts.out(0));
}

template <typename T>
void Multiplex(const MultiplexParams& p, const KernelCall& k) {
  std::vector<const T*> chosen;
  chosen.reserve(k.in[0].size());
  for (const int64_t index : ReadIds(k, k.in[0], "index", 0, p.num_args)) {
    chosen.push_back(k.in[1 + index].data<T>());
  }
  const T* const* source = OnDevice(k, chosen);
  const int64_t rows = k.in[0].size(), width = k.out[0].size() / rows;
  T* y = k.out[0].data<T>();
  ForEach(
      k, {rows, width}, PLAIT_BODY(int64_t row, int64_t column) {
        y[row * width + column] = source[row][row * width + column];
      });
}

PLAIT_OP(multiplex, MultiplexParams)
    .Doc("Takes each row from the candidate that its index names.")
    .Input("index", "For each row, the number of a candidate. Of shape (batch,).")
    .InputList("candidates", "Arrays of one shape, (batch, ...).")
    .InferShape([](const MultiplexParams&, Shapes& s) {
      TieCandidates(s);
      if (!s.out(0).has_rank()) return;
      PLAIT_CHECK(s.out(0).rank() > 0, "the candidates must have at least one axis");
      s.SetIn(0, {s.out(0)[0]});
    })
    .InferType([](const MultiplexParams&, Types& t) { TieCandidates(t); })
    .Gradient([](const MultiplexParams& p, Backward& b) {
      const Expr zeros = Call("zeros_like", {b.dy()});
      const Expr index = Call("Cast", {b.x(0)}, {{"dtype", "int32"}});
      Exprs gradients = {Expr()};
      for (int i = 0; i < p.num_args; ++i) {
        const Expr is_chosen = Call("_equal_scalar", {index}, {{"scalar", FormatAttr(i)}});
        gradients.push_back(Call("where", {is_chosen, b.dy(), zeros}));
      }
      return gradients;
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_WIDTH(out[0], Multiplex), kTakesHalves);

/// For inputs `data` and `shifts`, which are matrices with a row for each sample.
void ConvShiftShapes(Shapes& s, int data, int shifts) {
  const int64_t taps = MatrixInput(s, shifts)[1];
  PLAIT_CHECK(taps == Shape::kUnknown || taps % 2 == 1,
              "rhs must have an odd number of columns, got ", taps);
  s.SetIn(shifts, {MatrixInput(s, data)[0], taps});
}

/// A copy of a matrix in which each row goes on round its circle for `taps / 2` more at both ends.
template <typename T>
const T* Wrapped(const KernelCall& k, const Tensor& matrix, int64_t taps) {
  const int64_t rows = matrix.shape[0], width = matrix.shape[1];
  const int64_t half = taps / 2, length = width + 2 * half;
  const Tensor longer = k.Scratch({rows, length}, matrix.dtype);
  Copy(k, matrix, Strided(longer).Slice(1, half, width));
  const T* x = matrix.data<T>();
  T* wrapped = longer.data<T>();
  ForEach(
      k, {rows, half}, PLAIT_BODY(int64_t row, int64_t i) {
        wrapped[row * length + half - 1 - i] = x[row * width + width - 1 - i % width];
        wrapped[row * length + half + width + i] = x[row * width + i % width];
      });
  return wrapped;
}

template <typename T>
void ConvShift(const NoParams&, const KernelCall& k) {
  const int64_t width = k.in[0].shape[1], taps = k.in[1].shape[1];
  const T* wrapped = Wrapped<T>(k, k.in[0], taps);
  const T* shifts = k.in[1].data<T>();
  T* y = k.out[0].data<T>();
  // A body takes a run of results: one that stays in the cache, or one item for a GPU's thread.
  const int64_t run = k.stream == nullptr ? std::min<int64_t>(width, 1024) : 1;
  const auto body = PLAIT_BODY(int64_t row, int64_t which) {
    const int64_t first = which * run, count = Min(run, width - first);
    const T* __restrict line = wrapped + row * (width + taps - 1) + first;
    const T* shift = shifts + row * taps;
    T* __restrict sums = y + row * width + first;
    for (int64_t i = 0; i < count; ++i) sums[i] = line[i] * shift[0];
    for (int64_t j = 1; j < taps; ++j) {
      for (int64_t i = 0; i < count; ++i) sums[i] += line[i + j] * shift[j];
    }
  };
  ForEach(k, {k.in[0].shape[0], CeilDiv(width, run)}, body, run * taps);
}

template <typename T>
void ConvShiftGrad(const NoParams&, const KernelCall& k) {
  const int64_t width = k.in[0].shape[1], taps = k.out[0].shape[1];
  if (width == 0) return Fill(k, k.out[0], 0);
  const T* dy = k.in[0].data<T>();
  const T* wrapped = Wrapped<T>(k, k.in[1], taps);
  T* result = k.out[0].data<T>();
  const auto term = PLAIT_BODY(int64_t at, int64_t i) {
    const int64_t row = at / taps;
    return Sums<T>{dy[row * width + i] * wrapped[row * (width + taps - 1) + at % taps + i]};
  };
  SumEachRow<Sums<T>>(
      k, {k.out[0].size(), width}, term,
      PLAIT_BODY(int64_t at, Sums<T> total) { result[at] = total[0]; });
}

Expr ShiftBack(Expr x, Expr shifts) {
  return Call("conv_shift", {x, Call("reverse", {shifts}, {{"axis", "1"}})});
}

PLAIT_OP(conv_shift, NoParams)
    .Doc(
        "The circular correlation of each row of lhs with that of rhs, centred on the middle of "
        "the latter. A row (0, 1, 0) copies, and (0, 0, 1) moves each item one place to the left.")
    .Input("lhs", kBatchDoc)
    .Input("rhs", "Of shape (batch, K), with K odd.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      ConvShiftShapes(s, 0, 1);
      s.Tie(0, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {ShiftBack(b.dy(), b.x(1)), Call("_conv_shift_grad", {b.dy(), b.x(0), b.x(1)})};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ConvShift));

PLAIT_OP(_conv_shift_grad, NoParams)
    .Doc("The gradient of conv_shift's second input.")
    .Input("grad", "The gradient of the output.")
    .Input("lhs", "The first input.")
    .Input("rhs", "The second input.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      ConvShiftShapes(s, 1, 2);
      s.SetIn(0, s.in(1));
      s.Tie(2, 0);
    })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("conv_shift", {b.x(1), b.dy()}), ShiftBack(b.x(0), b.dy())};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ConvShiftGrad));

}  // namespace
}  // namespace plait::op
