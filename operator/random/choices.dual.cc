// Random choices among classes.

#include <algorithm>
#include <cmath>
#include <limits>

#include "operator/attr_checks.h"
#include "operator/primitives.h"
#include "operator/random/alias_table.h"
#include "operator/random/sample.h"
#include "operator/random/samplers.h"
#include "operator/random/scramble.h"
#include "operator/tensor/positions.h"

namespace plait::op {
namespace {

struct MultinomialParams : dmlc::Parameter<MultinomialParams> {
  Ints shape;
  bool get_prob;
  DType dtype;
  PLAIT_PARAMS(MultinomialParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape to draw from each distribution.");
    DMLC_DECLARE_FIELD(get_prob).set_default(false).describe(
        "Also gives the logarithm of each drawn class's element of data, which has a gradient.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kInt32).describe("The classes' dtype.");
  }
};

Shape ClassesShape(const MultinomialParams& p, const Shape& data) {
  CheckShapeAttr(p.shape);
  PLAIT_CHECK(data.rank() > 0 && data[data.rank() - 1] > 0,
              "the last axis must hold at least one class");
  Shape y = Extents(data, 0, data.rank() - 1);
  for (const int64_t extent : p.shape) y.push_back(extent);
  return y.rank() == 0 ? Shape{1} : y;
}

void MultinomialShape(const MultinomialParams& p, Shapes& s) {
  if (!s.in(0).known()) return;
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOut(i, ClassesShape(p, s.in(0)));
}

void MultinomialType(const MultinomialParams& p, Types& t) {
  t.SetOut(0, p.dtype);
  if (p.get_prob) t.Tie(0, 1);
}

void CheckClassesFit(const MultinomialParams& p, Span<const Shape> shapes, Span<const DType>) {
  const int64_t last = shapes[0][shapes[0].rank() - 1] - 1;
  PLAIT_CHECK(Contains(kNumbers, p.dtype), "the dtype must be ", kNumbers, ", got ", p.dtype);
  PLAIT_CHECK(last <= LargestExactInteger(p.dtype), p.dtype, " cannot hold every class from 0 to ",
              last);
}

/// Running sums are kept for chunks of this many classes, so few of them are added one by one.
constexpr int64_t kChunk = 32;

template <typename T>
PLAIT_HOST_DEVICE double Weight(T x) {
  return x > 0 ? x : 0;
}

template <typename T>
struct ClassSampler {
  using Source = Units<double>;

  /// The sampler of one row.
  PLAIT_HOST_DEVICE ClassSampler Row(int64_t row) const {
    return {weights + row * classes, sums + row * chunks, classes, chunks};
  }

  PLAIT_HOST_DEVICE int64_t operator()(double unit) const {
    const double target = unit * sums[chunks - 1];
    int64_t chunk = 0;
    for (int64_t last = chunks - 1; chunk < last;) {
      const int64_t middle = (chunk + last) / 2;
      sums[middle] > target ? last = middle : chunk = middle + 1;
    }
    double rest = chunk == 0 ? target : target - sums[chunk - 1];
    int64_t chosen = chunk * kChunk;
    const int64_t end = chunk == chunks - 1 ? classes : chosen + kChunk;
    // Rounding may leave a rest after the last class, which must not fall to one of weight 0.
    for (int64_t i = chosen; i < end && rest >= 0; ++i) {
      if (weights[i] > 0) chosen = i;
      rest -= Weight(weights[i]);
    }
    return chosen;
  }

  const T* weights;
  const double* sums;
  int64_t classes;
  int64_t chunks;
};

template <typename T>
struct ByRow {
  PLAIT_HOST_DEVICE ClassSampler<T> operator()(int64_t row) const { return all.Row(row); }

  ClassSampler<T> all;
};

template <typename T>
void Multinomial(const MultinomialParams& p, const KernelCall& k) {
  const AxisSplit split = SplitAt(k.in[0].shape, -1);
  const int64_t classes = split.length;
  const int64_t chunks = CeilDiv(classes, kChunk);
  const T* weights = k.in[0].data<T>();
  auto* sums = k.Scratch<double>(split.outer * chunks);
  const auto sum_chunk = PLAIT_BODY(int64_t row, int64_t chunk) {
    const int64_t end = chunk == chunks - 1 ? classes : (chunk + 1) * kChunk;
    double sum = 0;
    for (int64_t i = chunk * kChunk; i < end; ++i) sum += Weight(weights[row * classes + i]);
    sums[row * chunks + chunk] = sum;
  };
  const auto accumulate = PLAIT_BODY(int64_t row) {
    for (int64_t i = row * chunks + 1; i < (row + 1) * chunks; ++i) sums[i] += sums[i - 1];
  };
  ForEach(k, {split.outer, chunks}, sum_chunk, kChunk);
  ForEach(k, split.outer, accumulate, chunks);

  const Tensor drawn = k.Scratch(k.out[0].shape, DType::kInt64);
  auto* chosen = drawn.data<int64_t>();
  const int64_t draws = drawn.size() / split.outer;
  Sample(k, chosen, {split.outer, draws}, ByRow<T>{{weights, sums, classes, chunks}});
  Store(k, drawn, k.out[0]);
  if (!p.get_prob) return;

  T* logs = k.out[1].data<T>();
  ForEach(
      k, {split.outer, draws}, PLAIT_BODY(int64_t row, int64_t i) {
        logs[row * draws + i] = std::log(weights[row * classes + chosen[row * draws + i]]);
      });
}

PLAIT_OP(_sample_multinomial, MultinomialParams)
    .Alias("sample_multinomial")
    .Doc("Draws classes from each distribution. `shape` takes the place of the last axis.")
    .Input("data", "Chances, along the last axis. They need not sum to 1; a negative one is 0.")
    .OutputList("The classes, and with get_prob their logarithms.",
                [](const MultinomialParams& p) { return p.get_prob ? 2 : 1; })
    .DTypes(kFloats)
    .InferShape(MultinomialShape)
    .InferType(MultinomialType)
    .CheckInputs(CheckClassesFit)
    .Gradient([](const MultinomialParams& p, Backward& b) -> Exprs {
      if (!p.get_prob || !b.has_dy(1)) return {};
      return {Call("_multinomial_grad", {b.dy(1), b.x(), b.y(0)}, b.attrs())};
    })
    .Random()
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Multinomial));

void MultinomialGradShape(const MultinomialParams& p, Shapes& s) {
  s.Tie(1, 0);
  if (!s.in(1).known()) return;
  s.SetIn(0, ClassesShape(p, s.in(1)));
  s.SetIn(2, s.in(0));
}

template <typename T>
void MultinomialGrad(const MultinomialParams&, const KernelCall& k) {
  const AxisSplit split = SplitAt(k.in[1].shape, -1);
  const Tensor drawn = Converted(k, k.in[2], DType::kInt64);
  Fill(k, k.out[0], 0);

  const int64_t classes = split.length;
  const int64_t draws = drawn.size() / split.outer;
  const int64_t* chosen = drawn.data<int64_t>();
  const T* dy = k.in[0].data<T>();
  const T* weights = k.in[1].data<T>();
  T* dx = k.out[0].data<T>();
  Scatter(
      k, {split.outer, draws}, PLAIT_BODY(int64_t row, int64_t i) {
        const int64_t choice = chosen[row * draws + i];
        if (choice < 0 || choice >= classes) return;
        AddTo(dx[row * classes + choice], dy[row * draws + i] / weights[row * classes + choice]);
      });
}

PLAIT_OP(_multinomial_grad, MultinomialParams)
    .Doc("The gradient of the logarithms that sample_multinomial gives.")
    .Input("grad", "The gradient of the logarithms.")
    .Input("data", "The chances.")
    .Input("classes", "The classes that were drawn.")
    .DTypes(kFloats)
    .InferShape(MultinomialGradShape)
    .InferType([](const MultinomialParams&, Types& t) {
      t.Tie(0, 0);
      t.Tie(1, 0);
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], MultinomialGrad));

void AliasTableShape(Shapes& s) {
  s.SetIn(0, {Shape::kUnknown});
  PLAIT_CHECK(s.in(0)[0] != 0, "there must be at least one class");
}

PLAIT_OP(_alias_table, NoParams)
    .Doc("The cells from which _sample_alias draws classes in proportion to their weights.")
    .Input("weights", "A vector.")
    .Output("thresholds", "The share of each cell that its own class has, as float64.")
    .Output("alternatives", "The class that has the rest, as int32.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      AliasTableShape(s);
      s.TieAll();
    })
    .InferType([](const NoParams&, Types& t) {
      t.SetOut(0, DType::kFloat64);
      t.SetOut(1, DType::kInt32);
    })
    .OnHost([](const NoParams&, const KernelCall& k) {
      const double* weights = Converted(k, k.in[0], DType::kFloat64).data<double>();
      const AliasTable table({weights, weights + k.in[0].size()}, "the weights");
      std::copy(table.thresholds.begin(), table.thresholds.end(), k.out[0].data<double>());
      std::copy(table.alternatives.begin(), table.alternatives.end(), k.out[1].data<int32_t>());
    });

struct AliasParams : dmlc::Parameter<AliasParams> {
  Ints shape;
  PLAIT_PARAMS(AliasParams) { DMLC_DECLARE_FIELD(shape).describe("The shape of the result."); }
};

struct AliasSampler {
  using Source = Units<double>;

  PLAIT_HOST_DEVICE int32_t operator()(double unit) const {
    return static_cast<int32_t>(cells(unit));
  }

  AliasCells cells;
};

void SampleAlias(const AliasParams&, const KernelCall& k) {
  const AliasCells cells{Converted(k, k.in[0], DType::kFloat64).data<double>(),
                         Converted(k, k.in[1], DType::kInt32).data<int32_t>(), k.in[0].size()};
  Sample(k, k.out[0].data<int32_t>(), {1, k.out[0].size()}, InEveryRow<AliasSampler>{{cells}});
}

PLAIT_OP(_sample_alias, AliasParams)
    .Doc("Draws classes, as int32, each in constant time.")
    .Input("thresholds", "From _alias_table.")
    .Input("alternatives", "From _alias_table.")
    .Check([](const AliasParams& p) { CheckShapeAttr(p.shape); })
    .InferShape([](const AliasParams& p, Shapes& s) {
      AliasTableShape(s);
      s.SetIn(1, s.in(0));
      s.SetOut(0, Shape(p.shape));
    })
    .InferType([](const AliasParams&, Types& t) { t.SetOut(0, DType::kInt32); })
    .ZeroGradient()
    .Random()
    .Dual(SampleAlias);

struct ZipfianParams : dmlc::Parameter<ZipfianParams> {
  int64_t range_max;
  Ints shape;
  PLAIT_PARAMS(ZipfianParams) {
    DMLC_DECLARE_FIELD(range_max).set_lower_bound(0).describe("The number of classes.");
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The rows, and the classes in each.");
  }
};

void CheckZipfian(const ZipfianParams& p) {
  PLAIT_CHECK(p.shape.size() == 2 && Shape(p.shape).known(),
              "the shape must be (rows, classes in each), got ", p.shape);
  PLAIT_CHECK(p.shape[1] <= p.range_max, "cannot draw ", p.shape[1], " different classes out of ",
              p.range_max);
}

// Even a row of all n classes ends after about n log(n)^2 tries.
void UniqueZipfian(const ZipfianParams& p, const KernelCall& k) {
  const int64_t wanted = p.shape[1];
  int64_t slots = 1;
  while (slots < 2 * wanted) slots *= 2;
  const Tensor tables = k.Scratch({p.shape[0], slots}, DType::kInt64);
  Fill(k, tables, -1);

  auto* seen = tables.data<int64_t>();
  auto* y = k.out[0].data<int64_t>();
  auto* tries = k.out[1].data<int64_t>();
  const int64_t classes = p.range_max;
  const double log_range = std::log1p(static_cast<double>(classes));
  const CallKey key(k);
  const auto body = PLAIT_BODY(int64_t row) {
    RandomStream stream(*key, row);
    int64_t* table = seen + row * slots;
    int64_t count = 0;
    for (int64_t found = 0; found < wanted; ++count) {
      const auto drawn = Convert<int64_t>(std::expm1((1 - stream.Uniform()) * log_range));
      const int64_t choice = drawn < classes ? drawn : classes - 1;
      uint64_t slot = Scramble(choice) & (slots - 1);
      while (table[slot] >= 0 && table[slot] != choice) slot = (slot + 1) & (slots - 1);
      if (table[slot] < 0) y[row * wanted + found++] = table[slot] = choice;
    }
    tries[row] = count;
  };
  ForEach(k, p.shape[0], body, 32 * wanted);
}

PLAIT_OP(_sample_unique_zipfian, ZipfianParams)
    .Doc(
        "Draws classes until each row has enough different ones. In each try, class c has the "
        "chance log((c + 2) / (c + 1)) / log(range_max + 1).")
    .Output("output0", "The classes, in the order in which they came up, as int64.")
    .Output("output1", "The number of tries that each row took, as int64.")
    .Check(CheckZipfian)
    .InferShape([](const ZipfianParams& p, Shapes& s) {
      s.SetOut(0, Shape(p.shape));
      s.SetOut(1, {p.shape[0]});
    })
    .InferType([](const ZipfianParams&, Types& t) {
      t.SetOut(0, DType::kInt64);
      t.SetOut(1, DType::kInt64);
    })
    .Random()
    .Dual(UniqueZipfian);

}  // namespace
}  // namespace plait::op
