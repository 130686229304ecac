// From the rows of each packed sequence to one row and back, and the softmax across those rows.

#include <limits>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sequence/offsets.h"
#include "operator/sequence/packed_rules.h"
#include "operator/sequence/row_plan.h"

namespace plait::op {
namespace {

// The columns that go down a sequence together. A processor wants a run for its vectors, and a GPU
// wants neighbouring threads on neighbouring columns.
#ifdef PLAIT_GPU_SIDE
constexpr int64_t kTileWidth = 1;
#else
constexpr int64_t kTileWidth = 128;
#endif

/// Some neighbouring columns of one sequence.
struct ColumnTile {
  /// Where the tile's part of a step starts in the packed data.
  PLAIT_HOST_DEVICE int64_t At(int64_t step) const { return (first_row + step) * width + column; }

  int64_t first_row;
  int64_t length;
  int64_t column;
  int64_t columns;
  int64_t width;
  /// Where it starts in an array with one row for each sequence.
  int64_t pooled;
};

/// The sequences of some packed data, on the device, cut into tiles.
class ColumnTiles {
 public:
  ColumnTiles(const KernelCall& k, const Offsets& offsets, const Shape& data,
              int64_t tile_width = kTileWidth)
      : starts_(OnDevice(k, offsets.values())),
        count_(offsets.count()),
        width_(data.Product(1, data.rank())),
        tile_width_(tile_width),
        work_(CeilDiv(offsets.rows(), Max<int64_t>(count_, 1)) * Min(width_, tile_width)) {}

  LoopBounds bounds() const { return {count_, CeilDiv(width_, tile_width_)}; }
  /// The elements of an average tile.
  int64_t work() const { return work_; }

  PLAIT_HOST_DEVICE ColumnTile operator()(int64_t sequence, int64_t index) const {
    const int64_t first = starts_[sequence];
    const int64_t column = index * tile_width_;
    const int64_t columns = Min(Min(tile_width_, kTileWidth), width_ - column);
    return {first,  starts_[sequence + 1] - first, column, columns,
            width_, sequence * width_ + column};
  }

 private:
  const int64_t* starts_;
  int64_t count_;
  int64_t width_;
  int64_t tile_width_;
  int64_t work_;
};

// Pooling.

enum PoolType : int { kMax, kAverage, kSum, kRootSum };

struct PoolParams : dmlc::Parameter<PoolParams> {
  int pool_type;
  bool return_index;
  PLAIT_PARAMS(PoolParams) {
    DMLC_DECLARE_FIELD(pool_type)
        .add_enum("max", kMax)
        .add_enum("avg", kAverage)
        .add_enum("sum", kSum)
        .add_enum("sqrt", kRootSum)
        .set_default(kMax)
        .describe("The maximum, or the sum divided by the length, by 1 or by the length's root.");
    DMLC_DECLARE_FIELD(return_index)
        .set_default(false)
        .describe("With max, gives the int32 row of data where it first occurs, or -1 for none.");
  }
};

template <typename T>
PLAIT_HOST_DEVICE T DivisorOf(int pool_type, int64_t length) {
  if (pool_type == kSum || length == 0) return 1;
  return pool_type == kAverage ? T(length) : Sqrt(T(length));
}

template <typename T>
void PoolSums(const KernelCall& k, const ColumnTiles tiles, int pool_type, const T* x, T* y) {
  ForEach(
      k, tiles.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        // Adding stretches apart keeps the rounding error of a long sequence small.
        constexpr int64_t kStretch = 512;
        const ColumnTile tile = tiles(sequence, index);
        T totals[kTileWidth] = {};
        for (int64_t start = 0; start < tile.length; start += kStretch) {
          T sums[kTileWidth] = {};
          for (int64_t step = start; step < Min(start + kStretch, tile.length); ++step) {
            const T* row = x + tile.At(step);
            for (int64_t i = 0; i < tile.columns; ++i) sums[i] += row[i];
          }
          for (int64_t i = 0; i < tile.columns; ++i) totals[i] += sums[i];
        }
        const T divisor = DivisorOf<T>(pool_type, tile.length);
        for (int64_t i = 0; i < tile.columns; ++i) y[tile.pooled + i] = totals[i] / divisor;
      },
      tiles.work());
}

template <typename T>
void PoolMaxima(const KernelCall& k, const ColumnTiles tiles, const T* x, T* y) {
  ForEach(
      k, tiles.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const ColumnTile tile = tiles(sequence, index);
        const T start = tile.length > 0 ? -std::numeric_limits<T>::infinity() : 0;
        T largest[kTileWidth] = {};
        for (int64_t i = 0; i < tile.columns; ++i) largest[i] = start;
        for (int64_t step = 0; step < tile.length; ++step) {
          const T* row = x + tile.At(step);
          for (int64_t i = 0; i < tile.columns; ++i) largest[i] = Max(largest[i], row[i]);
        }
        for (int64_t i = 0; i < tile.columns; ++i) y[tile.pooled + i] = largest[i];
      },
      tiles.work());
}

/// The maximum is NaN wherever a value is. Both tests always run, so that loops vectorise.
template <typename T>
PLAIT_HOST_DEVICE bool Attains(T value, T maximum) {
  return (int{value == maximum} | int{value != value}) != 0;
}

template <typename T>
void FindMaxima(const KernelCall& k, const ColumnTiles tiles, const T* x, const T* maxima,
                int32_t* rows) {
  ForEach(
      k, tiles.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const ColumnTile tile = tiles(sequence, index);
        int32_t* found = rows + tile.pooled;
        for (int64_t i = 0; i < tile.columns; ++i) found[i] = -1;
        for (int64_t step = tile.length - 1; step >= 0; --step) {
          const T* row = x + tile.At(step);
          const auto number = static_cast<int32_t>(tile.first_row + step);
          for (int64_t i = 0; i < tile.columns; ++i) {
            found[i] = Select(Attains(row[i], maxima[tile.pooled + i]), number, found[i]);
          }
        }
      },
      tiles.work());
}

template <typename T>
void Pool(const PoolParams& p, const KernelCall& k) {
  const Shape& shape = k.in[0].shape;
  const ColumnTiles tiles(k, Offsets(k, k.in[1], shape[0]), shape);
  const T* x = k.in[0].data<T>();
  if (p.pool_type != kMax) return PoolSums(k, tiles, p.pool_type, x, k.out[0].data<T>());
  T* maxima = p.return_index ? k.Scratch<T>(k.out[0].size()) : k.out[0].data<T>();
  PoolMaxima(k, tiles, x, maxima);
  if (p.return_index) FindMaxima(k, tiles, x, maxima, k.out[0].data<int32_t>());
}

void CheckPool(const PoolParams& p) {
  PLAIT_CHECK(p.pool_type == kMax || !p.return_index, "return_index needs pool_type='max'");
}

void PoolShape(const PoolParams& p, Shapes& s) {
  s.SetOut(0, WithRows(s.in(0), CountSequences(s.in(1))));
  PLAIT_CHECK(!p.return_index || CountRows(s.in(0)) <= std::numeric_limits<int32_t>::max(),
              "an int32 index cannot number ", s.in(0)[0], " rows");
}

Exprs PoolGrad(const PoolParams& p, Backward& b) {
  if (p.return_index) return {};
  if (p.pool_type == kMax) return {Call("_sequence_max_grad", {b.dy(), b.x(1), b.x(0), b.y()})};
  return {Call("_sequence_sum_grad", {b.dy(), b.x(1), b.x(0)}, b.attrs())};
}

Expr SumOfEach(Expr data, Expr offsets) {
  return Call("sequence_pool", {data, offsets}, {{"pool_type", "sum"}});
}

PLAIT_OP(sequence_pool, PoolParams)
    .Doc(
        "Reduces each packed sequence to one row. An empty sequence gives zeros. The gradient of a "
        "maximum goes to the first row that has it.")
    .Input("data", kPackedDataDoc)
    .Input("offsets", kPackedOffsetsDoc)
    .Check(CheckPool)
    .DTypes(kFloats)
    .InferShape(PoolShape)
    .InferType([](const PoolParams& p, Types& t) {
      p.return_index ? t.SetOut(0, DType::kInt32) : t.Tie(0, 0);
    })
    .Gradient(PoolGrad)
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Pool));

// Spreading. The inputs are a row for each sequence, the offsets, and something with T rows.

template <typename Params>
void SpreadShape(const Params&, Shapes& s) {
  const int64_t given = CountRows(s.in(0));
  const int64_t count = CountSequences(s.in(1));
  PLAIT_CHECK(given == count || given == Shape::kUnknown || count == Shape::kUnknown,
              "there must be one row for each of the ", count, " sequences, got ", given);
  s.SetIn(0, WithRows(s.in(0), count));
  s.SetOut(0, WithRows(s.in(0), CountRows(s.in(2), "like")));
}

void Expand(const NoParams&, const KernelCall& k) {
  GatherByPlan(k, Offsets(k, k.in[1], k.out[0].shape[0]).Owners(), k.in[0], k.out[0]);
}

PLAIT_OP(sequence_expand, NoParams)
    .Doc("Repeats one row for every step of its packed sequence.")
    .Input("data", "One row for each sequence.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("like", "Any array of T rows, of which only that number matters.", Port::kShapeOnly)
    .InferShape(SpreadShape<NoParams>)
    .InferType(TypeOfData<NoParams>)
    .Gradient([](const NoParams&, Backward& b) -> Exprs { return {SumOfEach(b.dy(), b.x(1))}; })
    .ReadsOnHost()
    .Dual(Expand, kTakesHalves);

template <typename T>
void SpreadSums(const PoolParams& p, const KernelCall& k) {
  const Shape& shape = k.out[0].shape;
  const ColumnTiles tiles(k, Offsets(k, k.in[1], shape[0]), shape);
  const int pool_type = p.pool_type;
  const T* dy = k.in[0].data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, tiles.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const ColumnTile tile = tiles(sequence, index);
        const T divisor = DivisorOf<T>(pool_type, tile.length);
        T shares[kTileWidth] = {};
        for (int64_t i = 0; i < tile.columns; ++i) shares[i] = dy[tile.pooled + i] / divisor;
        for (int64_t step = 0; step < tile.length; ++step) {
          T* row = dx + tile.At(step);
          for (int64_t i = 0; i < tile.columns; ++i) row[i] = shares[i];
        }
      },
      tiles.work());
}

PLAIT_OP(_sequence_sum_grad, PoolParams)
    .Doc("Passes a gradient back through any sequence_pool but the maximum.")
    .Input("grad", "The gradient of the output.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("like", "Has T rows.", Port::kShapeOnly)
    .DTypes(kFloats)
    .InferShape(SpreadShape<PoolParams>)
    .InferType(TypeOfData<PoolParams>)
    .Gradient([](const PoolParams&, Backward& b) -> Exprs {
      return {Call("sequence_pool", {b.dy(), b.x(1)}, b.attrs())};
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SpreadSums));

template <typename T>
void SpreadMaxima(const NoParams&, const KernelCall& k) {
  const Shape& shape = k.out[0].shape;
  const ColumnTiles tiles(k, Offsets(k, k.in[1], shape[0]), shape);
  const T* dy = k.in[0].data<T>();
  const T* x = k.in[2].data<T>();
  const T* y = k.in[3].data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, tiles.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const ColumnTile tile = tiles(sequence, index);
        T unclaimed[kTileWidth] = {};
        for (int64_t i = 0; i < tile.columns; ++i) unclaimed[i] = dy[tile.pooled + i];
        for (int64_t step = 0; step < tile.length; ++step) {
          const int64_t at = tile.At(step);
          for (int64_t i = 0; i < tile.columns; ++i) {
            const bool claims = Attains(x[at + i], y[tile.pooled + i]);
            const T gradient = unclaimed[i];
            dx[at + i] = Select(claims, gradient, T(0));
            unclaimed[i] = Select(claims, T(0), gradient);
          }
        }
      },
      tiles.work());
}

/// All but the offsets, input 1, have the output's dtype.
void TypesAroundOffsets(const NoParams&, Types& t) {
  for (int i = 0; i < t.num_inputs(); ++i) {
    if (i != 1) t.Tie(i, 0);
  }
}

PLAIT_OP(_sequence_max_grad, NoParams)
    .Doc("Passes a gradient back through the maximum of sequence_pool.")
    .Input("grad", "The gradient of the output.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("data", kPackedDataDoc)
    .Input("maxima", "The output.")
    .DTypes(kFloats)
    .InferShape([](const NoParams& p, Shapes& s) {
      SpreadShape(p, s);
      s.Tie(2, 0);
      s.SetIn(3, s.in(0));
    })
    .InferType(TypesAroundOffsets)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr ones = Call("ones_like", {b.x(0)});
      const Expr winners = Call("_sequence_max_grad", {ones, b.x(1), b.x(2), b.x(3)});
      return {SumOfEach(b.dy() * winners, b.x(1))};
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SpreadMaxima));

// Softmax. Its data is mostly one column, so each tile is one.

void SoftmaxShape(const NoParams&, Shapes& s) {
  CountSequences(s.in(1));
  s.Tie(0, 0);
  if (s.num_inputs() > 2) s.Tie(2, 0);
  CountRows(s.out(0));
}

template <typename T>
void Normalize(const NoParams&, const KernelCall& k) {
  constexpr int64_t kExpWork = 16;
  const Shape& shape = k.out[0].shape;
  const ColumnTiles columns(k, Offsets(k, k.in[1], shape[0]), shape, /*tile_width=*/1);
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  ForEach(
      k, columns.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const T masked = -std::numeric_limits<T>::infinity();
        const ColumnTile column = columns(sequence, index);
        const int64_t first = column.At(0);
        const int64_t end = column.At(column.length);
        T largest = masked;
        for (int64_t i = first; i < end; i += column.width) largest = Max(largest, x[i]);
        const T shift = largest == masked ? 0 : largest;
        double total = 0;
        for (int64_t i = first; i < end; i += column.width) total += y[i] = Exp(x[i] - shift);
        // The largest score contributes 1, so only a wholly masked sequence has less.
        const auto factor = static_cast<T>(1 / Max(total, 1.0));
        for (int64_t i = first; i < end; i += column.width) y[i] *= factor;
      },
      kExpWork * columns.work());
}

PLAIT_OP(sequence_softmax, NoParams)
    .Doc(
        "The softmax across the steps of each packed sequence, for each column by itself. Scores "
        "that are all -inf give zeros.")
    .Input("data", "The scores: T rows, often of one column.")
    .Input("offsets", kPackedOffsetsDoc)
    .DTypes(kFloats)
    .InferShape(SoftmaxShape)
    .InferType(TypesAroundOffsets)
    .InPlace(0)
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      return {Call("_sequence_softmax_grad", {b.dy(), b.x(1), b.y()})};
    })
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Normalize));

template <typename T>
void NormalizeGrad(const NoParams&, const KernelCall& k) {
  const Shape& shape = k.out[0].shape;
  const ColumnTiles columns(k, Offsets(k, k.in[1], shape[0]), shape, /*tile_width=*/1);
  const T* dy = k.in[0].data<T>();
  const T* y = k.in[2].data<T>();
  T* dx = k.out[0].data<T>();
  ForEach(
      k, columns.bounds(),
      PLAIT_BODY(int64_t sequence, int64_t index) {
        const ColumnTile column = columns(sequence, index);
        const int64_t first = column.At(0);
        const int64_t end = column.At(column.length);
        double total = 0;
        for (int64_t i = first; i < end; i += column.width) total += dy[i] * y[i];
        for (int64_t i = first; i < end; i += column.width) dx[i] = (dy[i] - T(total)) * y[i];
      },
      2 * columns.work());
}

Exprs SoftmaxSecondGrad(const NoParams&, Backward& b) {
  const Expr grad = b.x(0);
  const Expr offsets = b.x(1);
  const Expr y = b.x(2);
  const auto mean = [&](Expr x) {
    return Call("sequence_expand", {SumOfEach(x * y, offsets), offsets, y});
  };
  return {Call("_sequence_softmax_grad", {b.dy(), offsets, y}), Expr(),
          b.dy() * (grad - mean(grad)) - grad * mean(b.dy())};
}

PLAIT_OP(_sequence_softmax_grad, NoParams)
    .Doc("Passes a gradient back through sequence_softmax.")
    .Input("grad", "The gradient of the output.")
    .Input("offsets", kPackedOffsetsDoc)
    .Input("weights", "The output.")
    .DTypes(kFloats)
    .InferShape(SoftmaxShape)
    .InferType(TypesAroundOffsets)
    .InPlace(0)
    .Gradient(SoftmaxSecondGrad)
    .ReadsOnHost()
    .Dual(PLAIT_BY_TYPE(kReals, out[0], NormalizeGrad));

}  // namespace
}  // namespace plait::op
