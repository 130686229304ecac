// Layers that rescale each row of a batch, or combine it with the same row of other inputs.

#include <algorithm>
#include <optional>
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

struct BilinearParams : dmlc::Parameter<BilinearParams> {
  bool no_bias;
  std::optional<int64_t> num_hidden;
  PLAIT_PARAMS(BilinearParams) {
    DMLC_DECLARE_FIELD(no_bias).set_default(false).describe("Leaves out the bias.");
    DMLC_DECLARE_FIELD(num_hidden)
        .set_default(std::nullopt)
        .describe("The number of outputs, from which a symbol infers the weight's shape.");
  }
};

void BilinearShape(const BilinearParams& p, Shapes& s) {
  s.SetIn(1, {MatrixInput(s, 0)[0], Shape::kUnknown});
  s.SetIn(2, {p.num_hidden.value_or(Shape::kUnknown), s.in(0)[1], s.in(1)[1]});
  if (!p.no_bias) s.SetIn(3, {s.in(2)[0]});
  s.SetOut(0, {s.in(1)[0], s.in(2)[0]});
}

// Both passes take the weight as one matrix, with a row for each output and feature of lhs.

template <typename T>
void BilinearForm(const BilinearParams& p, const KernelCall& k) {
  const int64_t samples = k.out[0].shape[0], outputs = k.out[0].shape[1];
  const int64_t width = k.in[0].shape[1];
  const Tensor halfway = k.Scratch({samples, outputs, width}, k.out[0].dtype);
  MatMul(k, {1, samples, outputs * width, k.in[1].shape[1]}, {k.in[1]},
         {k.in[2], /*transposed=*/true}, {halfway});
  const T* lhs = k.in[0].data<T>();
  const T* rest = halfway.data<T>();
  const T* bias = p.no_bias ? nullptr : k.in[3].data<T>();
  T* y = k.out[0].data<T>();
  const auto term = PLAIT_BODY(int64_t i, int64_t feature) {
    return Sums<T>{lhs[i / outputs * width + feature] * rest[i * width + feature]};
  };
  SumEachRow<Sums<T>>(
      k, {samples * outputs, width}, term, PLAIT_BODY(int64_t i, Sums<T> total) {
        y[i] = bias != nullptr ? total[0] + bias[i % outputs] : total[0];
      });
}

Exprs BilinearGrad(const BilinearParams& p, Backward& b) {
  const Expr lhs = b.x(0), rhs = b.x(1);
  const Expr weight = Call("Reshape", {b.x(2)}, {{"shape", "(-3, 0)"}});
  const Expr outer = OuterProducts(b.dy(), lhs);
  const Expr flat = Call("Reshape", {outer}, {{"shape", "(0, -3)"}});
  const auto shaped = [](Expr x, Expr like) { return Call("reshape_like", {x, like}); };
  const Expr halfway = shaped(Call("dot", {rhs, weight}, {{"transpose_b", "True"}}), outer);
  return {shaped(Call("batch_dot", {WithAxis(b.dy(), 1), halfway}), lhs),
          Call("dot", {flat, weight}),
          shaped(Call("dot", {flat, rhs}, {{"transpose_a", "True"}}), b.x(2)),
          p.no_bias ? Expr() : Call("_sum_like", {b.dy(), b.x(3)})};
}

PLAIT_OP(bilinear, BilinearParams)
    .Doc("Bilinear forms: item [i, k] is lhs[i] . weight[k] . rhs[i] + bias[k].")
    .Input("lhs", "Of shape (batch, P).")
    .Input("rhs", "Of shape (batch, Q).")
    .Input("weight", "Of shape (outputs, P, Q).")
    .OptionalInput("bias", "Of shape (outputs,).",
                   [](const BilinearParams& p) { return !p.no_bias; })
    .Check([](const BilinearParams& p) {
      PLAIT_CHECK(p.num_hidden.value_or(1) > 0, "num_hidden must be positive, got ", *p.num_hidden);
    })
    .DTypes(kFloats)
    .InferShape(BilinearShape)
    .Gradient(BilinearGrad)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], BilinearForm));

struct CosineParams : dmlc::Parameter<CosineParams> {
  Scalar scale;
  Scalar eps;
  PLAIT_PARAMS(CosineParams) {
    DMLC_DECLARE_FIELD(scale).set_default(1).describe("Multiplies the result.");
    DMLC_DECLARE_FIELD(eps).set_default(1e-8).describe("The least that a length counts as.");
  }
};

void CheckCosine(const CosineParams& p) {
  PLAIT_CHECK(p.eps.As<double>() >= 0, "eps must not be negative, got ", FormatAttr(p.eps));
}

/// The shape of the pairs of vectors, with their axis.
Shape PairsShape(const Shape& a, const Shape& b) {
  PLAIT_CHECK(a.rank() > 0 && b.rank() > 0, "both inputs must have at least one axis");
  PLAIT_CHECK(a[a.rank() - 1] == b[b.rank() - 1], "the last axes must match, got ", a[a.rank() - 1],
              " and ", b[b.rank() - 1]);
  return BroadcastShape(a, b);
}

Shape CosineShape(const CosineParams&, const Shape& a, const Shape& b) {
  const Shape pairs = PairsShape(a, b);
  return Remove(pairs, MarkAxes({-1}, pairs.rank()));
}

/// The vectors along the last axis of an array, as broadcasting deals them to pairs.
template <typename T>
struct Vectors {
  PLAIT_HOST_DEVICE const T* operator[](int64_t pair) const { return items + starts[pair]; }

  const T* items;
  const int64_t* starts;
};

template <typename T>
Vectors<T> VectorsOf(const KernelCall& k, const Tensor& x, const Shape& pairs) {
  const int64_t width = pairs[pairs.rank() - 1];
  const Tensor own = k.Scratch(WithExtent(x.shape, x.shape.rank() - 1, 1), DType::kInt64);
  auto* starts = own.data<int64_t>();
  ForEach(
      k, own.size(), PLAIT_BODY(int64_t i) { starts[i] = i * width; });
  if (x.shape == pairs) return {x.data<T>(), starts};
  const Tensor dealt = k.Scratch(WithExtent(pairs, pairs.rank() - 1, 1), DType::kInt64);
  Copy(k, Strided(own).Broadcast(dealt.shape), dealt);
  return {x.data<T>(), dealt.data<int64_t>()};
}

/// `finish(pair, {a . b, a . a, b . b})` for each pair.
template <typename T, typename Finish>
void ForEachPair(const KernelCall& k, LoopBounds bounds, Vectors<T> a, Vectors<T> b,
                 const Finish& finish) {
  const auto products = PLAIT_BODY(int64_t pair, int64_t i) {
    return Sums<T, 3>{a[pair][i] * b[pair][i], a[pair][i] * a[pair][i], b[pair][i] * b[pair][i]};
  };
  SumEachRow<Sums<T, 3>>(k, bounds, products, finish);
}

template <typename T>
void Cosine(const CosineParams& p, const KernelCall& k) {
  const Shape pairs = PairsShape(k.in[0].shape, k.in[1].shape);
  const T scale = p.scale.As<T>(), eps = p.eps.As<T>();
  T* y = k.out[0].data<T>();
  const auto finish = PLAIT_BODY(int64_t pair, Sums<T, 3> sums) {
    y[pair] = sums[0] / Max(Sqrt(sums[1]), eps) / Max(Sqrt(sums[2]), eps) * scale;
  };
  ForEachPair(k, {k.out[0].size(), pairs[pairs.rank() - 1]}, VectorsOf<T>(k, k.in[0], pairs),
              VectorsOf<T>(k, k.in[1], pairs), finish);
}

/// A vector's gradient is a multiple of the other vector less a multiple of itself.
template <typename T>
struct CosineFactors {
  T other;
  T own[2];
};

template <typename T>
void CosineGrad(const CosineParams& p, const KernelCall& k) {
  const Shape& pairs = k.out[0].shape;
  const int64_t count = k.in[0].size(), width = pairs[pairs.rank() - 1];
  const Vectors<T> vectors[] = {VectorsOf<T>(k, k.in[1], pairs), VectorsOf<T>(k, k.in[2], pairs)};
  const T scale = p.scale.As<T>(), eps = p.eps.As<T>();
  const T* dy = k.in[0].data<T>();
  auto* factors = k.Scratch<CosineFactors<T>>(count);
  const auto finish = PLAIT_BODY(int64_t pair, Sums<T, 3> sums) {
    const T other = dy[pair] * scale / Max(Sqrt(sums[1]), eps) / Max(Sqrt(sums[2]), eps);
    factors[pair].other = other;
    for (int side = 0; side < 2; ++side) {
      const T square = sums[1 + side];
      factors[pair].own[side] = Sqrt(square) > eps ? other * sums[0] / square : T(0);
    }
  };
  ForEachPair(k, {count, width}, vectors[0], vectors[1], finish);
  for (int side = 0; side < 2; ++side) {
    if (k.req[side] == Req::kNull) continue;
    const Vectors<T> own = vectors[side], other = vectors[1 - side];
    T* dx = k.out[side].data<T>();
    ForEach(
        k, {count, width}, PLAIT_BODY(int64_t pair, int64_t i) {
          dx[pair * width + i] =
              factors[pair].other * other[pair][i] - factors[pair].own[side] * own[pair][i];
        });
  }
}

PLAIT_OP(cosine_similarity, CosineParams)
    .Doc(
        "scale (a . b) / (max(|a|, eps) max(|b|, eps)), for the vectors a and b along the last "
        "axis, which is dropped. The other axes broadcast. Two lone vectors give shape (1,).")
    .Input("lhs", "Of shape (..., features).")
    .Input("rhs", "Of shape (..., features).")
    .Check(CheckCosine)
    .DTypes(kFloats)
    .OutputShape(CosineShape)
    .Gradient([](const CosineParams&, Backward& b) -> Exprs {
      const Exprs of_pairs = ApplyGradient("_cosine_similarity_grad", b);
      return {Call("_sum_like", {of_pairs[0], b.x(0)}), Call("_sum_like", {of_pairs[1], b.x(1)})};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Cosine));

PLAIT_OP(_cosine_similarity_grad, CosineParams)
    .Doc("The gradients of cosine_similarity's inputs, as they are after broadcasting.")
    .Input("grad", "The gradient of the output.")
    .Input("lhs", "The first input.")
    .Input("rhs", "The second input.")
    .Output("lhs_grad", "The gradient of the first input.")
    .Output("rhs_grad", "The gradient of the second input.")
    .Check(CheckCosine)
    .DTypes(kFloats)
    .InferShape([](const CosineParams& p, Shapes& s) {
      if (!s.in(1).known() || !s.in(2).known()) return;
      s.SetIn(0, CosineShape(p, s.in(1), s.in(2)));
      for (const int i : {0, 1}) s.SetOut(i, PairsShape(s.in(1), s.in(2)));
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], CosineGrad), kSkipsNull);

}  // namespace
}  // namespace plait::op
