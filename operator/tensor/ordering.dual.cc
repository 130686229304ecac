// Operators that sort along an axis. Equal values keep their order, and NaN counts as the largest.

#include "operator/for_each.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/tensor/positions.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

// The lines of an array along one axis, or the whole array as one line.
struct Lines {
  std::optional<int64_t> axis;

  AxisSplit Split(const Shape& x) const {
    return axis ? SplitAt(x, *axis) : AxisSplit{1, x.size(), 1};
  }
  // These two take partial shapes that have a rank.
  int64_t Length(const Shape& x) const {
    return axis ? x[NormalizeAxis(*axis, x.rank())] : CountElements(x);
  }
  Shape WithLength(const Shape& x, int64_t length) const {
    return axis ? WithExtent(x, NormalizeAxis(*axis, x.rank()), length) : Shape{length};
  }
};

std::optional<Attrs> MoveLines(const Lines& p, int rank) {
  if (!p.axis) return std::nullopt;
  return MoveAxisAttr("axis", *p.axis, rank);
}

// Calls `body(few, many)` with the offset of each of `positions`, and that of the place which it
// names in an array of shape `whole`. One that names no place is skipped.
template <typename Body>
void ForEachPosition(const KernelCall& k, AxisSplit whole, const Tensor& positions, Body body) {
  if (positions.size() == 0) return;
  const int64_t* position = positions.data<int64_t>();
  const int64_t columns = positions.size() / whole.outer;
  ForEach(
      k, {whole.outer, columns}, PLAIT_BODY(int64_t row, int64_t column) {
        const int64_t few = row * columns + column;
        if (position[few] < 0 || position[few] >= whole.length) return;
        const int64_t line = whole.inner > 1 ? column % whole.inner : 0;
        body(few, (row * whole.length + position[few]) * whole.inner + line);
      });
}

template <typename Word>
struct Taking {
  PLAIT_HOST_DEVICE void operator()(int64_t few, int64_t many) const { to[few] = from[many]; }
  const Word* from;
  Word* to;
};

template <typename Word>
struct Putting {
  PLAIT_HOST_DEVICE void operator()(int64_t few, int64_t many) const { to[many] = from[few]; }
  const Word* from;
  Word* to;
};

template <template <typename> typename Move>
void MoveAt(const KernelCall& k, AxisSplit whole, const Tensor& positions, const Tensor& from,
            const Tensor& to) {
  DispatchWidth(SizeOf(to.dtype), [&](auto tag) {
    using Word = PLAIT_TYPE(tag);
    ForEachPosition(k, whole, positions, Move<Word>{from.data<Word>(), to.data<Word>()});
  });
}

struct Ordering : Lines {
  bool is_ascend;

  // Fills `positions`, which holds int64, with as many of the first in each line as it has room
  // for.
  void Find(const KernelCall& k, const Tensor& x, const Tensor& positions) const {
    const auto [outer, length, inner] = Split(x.shape);
    const int64_t count = positions.size() / (outer * inner);
    const Shape rows{outer * inner, length};
    const Shape firsts{outer * inner, count};
    if (inner == 1) {
      return SortRows(k, {x.address, rows, x.dtype}, !is_ascend,
                      {positions.address, firsts, DType::kInt64});
    }
    const Tensor lines = k.Scratch({outer, inner, length}, x.dtype);
    const Tensor found = k.Scratch({outer, inner, count}, DType::kInt64);
    Copy(k, Strided({x.address, {outer, length, inner}, x.dtype}).Permute({0, 2, 1}), lines);
    SortRows(k, {lines.address, rows, x.dtype}, !is_ascend, {found.address, firsts, DType::kInt64});
    Copy(k, Strided(found).Permute({0, 2, 1}),
         Tensor{positions.address, {outer, count, inner}, DType::kInt64});
  }
};

// Writes the positions to the last output and, if there are two, the values to the first.
void OrderKernel(const Ordering& p, const KernelCall& k) {
  const Tensor& x = k.in[0];
  const size_t last = k.out.size() - 1;
  const Tensor& indices = k.out[last];
  const bool direct = indices.dtype == DType::kInt64 && k.req[last] != Req::kNull;
  const Tensor positions = direct ? indices : k.Scratch(indices.shape, DType::kInt64);
  p.Find(k, x, positions);
  Store(k, positions, indices, k.req[last]);
  if (last == 1 && k.req[0] != Req::kNull) {
    MoveAt<Taking>(k, p.Split(x.shape), positions, x, k.out[0]);
  }
}

void SortedShape(const Lines& p, Shapes& s) {
  if (const Shape& x = s.in(0); x.has_rank()) {
    for (int i = 0; i < s.num_outputs(); ++i) s.SetOut(i, p.WithLength(x, p.Length(x)));
  }
}

Exprs ValuesGrad(const Lines& p, Backward& b) {
  return {Call("_put_along", {b.dy(), b.y(1), b.x()}, {{"axis", FormatAttr(p.axis)}})};
}

constexpr auto kWiderIndices = "Ask for a wider dtype";

struct SortParams : Ordering, dmlc::Parameter<SortParams> {
  PLAIT_PARAMS(SortParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis to sort; None flattens first.");
    DMLC_DECLARE_FIELD(is_ascend).set_default(true).describe("Put the smallest first.");
  }
};

PLAIT_OP(sort, SortParams)
    .Doc("Sorts along an axis. NaN counts as the largest value.")
    .Input("data", "An array of at least one axis.")
    .Output("output0", "The sorted values.")
    .Output("output1", "Their positions.")
    .VisibleOutputs([](const SortParams&) { return 1; })
    .ChannelsLast(MoveLines)
    .InferShape(SortedShape)
    .InferType([](const SortParams&, Types& t) {
      t.Tie(0, 0);
      t.SetOut(1, DType::kInt64);
    })
    .Gradient(ValuesGrad)
    .Dual(OrderKernel, kSkipsNull | kTakesHalves);

struct ArgsortParams : Ordering, dmlc::Parameter<ArgsortParams> {
  DType dtype;
  PLAIT_PARAMS(ArgsortParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis to sort; None flattens first.");
    DMLC_DECLARE_FIELD(is_ascend).set_default(true).describe("Put the smallest first.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The positions' dtype.");
  }
};

PLAIT_OP(argsort, ArgsortParams)
    .Doc("The positions in sorted order. Equal values keep theirs, and NaN counts as the largest.")
    .Input("data", "An array of at least one axis.")
    .ChannelsLast(MoveLines)
    .InferShape(SortedShape)
    .InferType(TypeFromParams<ArgsortParams>)
    .CheckInputs([](const ArgsortParams& p, Span<const Shape> x, Span<const DType>) {
      CheckPositionsFit(p.Length(x[0]), p.dtype, kWiderIndices);
    })
    .ZeroGradient()
    .Dual(OrderKernel, kTakesHalves);

struct TopKParams : Ordering, dmlc::Parameter<TopKParams> {
  enum Result { kValue, kIndices, kMask, kBoth };

  int64_t k;
  int ret_typ;
  DType dtype;
  PLAIT_PARAMS(TopKParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis to search; None flattens first.");
    DMLC_DECLARE_FIELD(k).set_default(1).describe("How many to take; all, if it is below 1.");
    DMLC_DECLARE_FIELD(ret_typ)
        .set_default(kIndices)
        .add_enum("value", kValue)
        .add_enum("indices", kIndices)
        .add_enum("mask", kMask)
        .add_enum("both", kBoth)
        .describe("The values, their positions, both, or an array like the input with 1 at them.");
    DMLC_DECLARE_FIELD(is_ascend).set_default(false).describe("Take the smallest.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The positions' dtype.");
  }

  bool gives_values() const { return ret_typ == kValue || ret_typ == kBoth; }
  bool shows_positions() const { return ret_typ == kIndices || ret_typ == kBoth; }

  Shape Taken(const Shape& x) const {
    if (!x.has_rank()) return x;
    const int64_t length = Length(x);
    PLAIT_CHECK(length == Shape::kUnknown || k <= length, "k must be at most the ", length,
                " elements that there are to choose from, got ", k);
    return WithLength(x, k < 1 ? length : k);
  }
};

void TopKShape(const TopKParams& p, Shapes& s) {
  const Shape taken = p.Taken(s.in(0));
  if (p.ret_typ == TopKParams::kMask) return s.Tie(0, 0);
  for (int i = 0; i < s.num_outputs(); ++i) s.SetOut(i, taken);
}

void TopKType(const TopKParams& p, Types& t) {
  if (p.ret_typ == TopKParams::kIndices) return t.SetOut(0, p.dtype);
  t.Tie(0, 0);
  if (p.gives_values()) t.SetOut(1, p.shows_positions() ? p.dtype : DType::kInt64);
}

void TopKKernel(const TopKParams& p, const KernelCall& k) {
  if (p.ret_typ != TopKParams::kMask) return OrderKernel(p, k);
  const Tensor& x = k.in[0];
  const Tensor positions = k.Scratch(p.Taken(x.shape), DType::kInt64);
  const Tensor ones = k.Scratch(positions.shape, x.dtype);
  p.Find(k, x, positions);
  Fill(k, ones, 1);
  Fill(k, k.out[0], 0);
  MoveAt<Putting>(k, p.Split(x.shape), positions, ones, k.out[0]);
}

PLAIT_OP(topk, TopKParams)
    .Doc(
        "The k largest values along an axis, from the largest down. Of equal values the first "
        "wins, and NaN counts as the largest.")
    .Input("data", "An array of at least one axis.")
    .OutputList("As ret_typ says.", [](const TopKParams& p) { return p.gives_values() ? 2 : 1; })
    .VisibleOutputs([](const TopKParams& p) { return p.ret_typ == TopKParams::kBoth ? 2 : 1; })
    .ChannelsLast(MoveLines)
    .InferShape(TopKShape)
    .InferType(TopKType)
    .CheckInputs([](const TopKParams& p, Span<const Shape> x, Span<const DType>) {
      if (p.shows_positions()) CheckPositionsFit(p.Length(x[0]), p.dtype, kWiderIndices);
    })
    .Gradient([](const TopKParams& p, Backward& b) {
      return p.gives_values() ? ValuesGrad(p, b) : Exprs();
    })
    .Dual(TopKKernel, kSkipsNull | kTakesHalves);

struct AlongParams : Lines, dmlc::Parameter<AlongParams> {
  PLAIT_PARAMS(AlongParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis of the positions; None flattens.");
  }
};

// The positions, which are input 1, may differ from the whole array only in their lines' length.
void FitPositions(const Lines& p, Shapes& s, const Shape& whole) {
  if (whole.has_rank()) s.SetIn(1, p.WithLength(whole, Shape::kUnknown));
}

void PutAlongShape(const AlongParams& p, Shapes& s) {
  s.SetIn(1, s.in(0));
  FitPositions(p, s, s.in(2));
  s.SetIn(0, s.in(1));
  s.Tie(2, 0);
}

void PutAlongKernel(const AlongParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  MoveAt<Putting>(k, p.Split(k.out[0].shape), Converted(k, k.in[1], DType::kInt64), k.in[0],
                  k.out[0]);
}

PLAIT_OP(_put_along, AlongParams)
    .Doc("Puts sorted values back where they came from, among zeros.")
    .Input("data", "The values.")
    .Input("positions", "Their places, which differ within a line. One out of range is skipped.")
    .Input("like", "Gives the shape of the whole.", Port::kShapeOnly)
    .InferShape(PutAlongShape)
    .InferType(TypeOfFirstInput<AlongParams>)
    .Gradient([](const AlongParams&, Backward& b) -> Exprs {
      return {Call("_take_along", {b.dy(), b.x(1)}, b.attrs())};
    })
    .Dual(PutAlongKernel, kTakesHalves);

void TakeAlongKernel(const AlongParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  MoveAt<Taking>(k, p.Split(k.in[0].shape), Converted(k, k.in[1], DType::kInt64), k.in[0],
                 k.out[0]);
}

PLAIT_OP(_take_along, AlongParams)
    .Doc("Takes the values at some positions of each line.")
    .Input("data", "The whole array.")
    .Input("positions", "The places, which differ within a line. One out of range gives 0.")
    .InferShape([](const AlongParams& p, Shapes& s) {
      FitPositions(p, s, s.in(0));
      s.Tie(1, 0);
    })
    .InferType(TypeOfFirstInput<AlongParams>)
    .Gradient([](const AlongParams&, Backward& b) -> Exprs {
      return {Call("_put_along", {b.dy(), b.x(1), b.x()}, b.attrs())};
    })
    .Dual(TakeAlongKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
