// The two products of multi-head attention, on interleaved projections.
//
// An array of projections has shape (length, batch, heads * parts * width): each head holds its
// parts, such as a query, a key and a value, side by side. The products work on one part at a time,
// as a stack of batch * heads matrices of `length` rows.

#include <cmath>

#include "operator/linalg/matrices.h"

namespace plait::op {
namespace {

struct Projections {
  Projections(const Shape& shape, int64_t heads, int64_t parts) : heads(heads), parts(parts) {
    PLAIT_CHECK(shape.rank() == 3, "projections must have shape (length, batch, features), got ",
                shape);
    PLAIT_CHECK(shape[2] % heads == 0 && shape[2] / heads % parts == 0, "the ", shape[2],
                " features do not divide into ", heads, " heads of ", parts, " part(s)");
    length = shape[0];
    batch = shape[1];
    width = shape[2] / heads / parts;
  }

  Shape StackShape() const { return {CountElements({batch, heads}), length, width}; }

  /// Where part number `part` lies in `x`, in the order of a stack.
  Strided Part(const Tensor& x, int64_t part) const {
    const Strided all(Tensor{x.address, {length, batch, heads, parts * width}, x.dtype});
    return all.Slice(3, part * width, width).Permute({1, 2, 0, 3});
  }
  /// A stack, with the axes that `Part` has.
  Tensor Stack(const Tensor& x) const {
    return {x.address, {batch, heads, length, width}, x.dtype};
  }

  /// Scores are divided by the square root of the width.
  double ScoreScale() const { return width == 0 ? 1 : 1 / std::sqrt(static_cast<double>(width)); }

  int64_t heads;
  int64_t parts;
  int64_t length;
  int64_t batch;
  int64_t width;
};

// The gradients are made of products between two operators that undo each other.

constexpr auto kHeadsDoc = "The number of heads.";

struct InterleavingParams : dmlc::Parameter<InterleavingParams> {
  int64_t heads;
  int num_args;
  bool scaled;
  PLAIT_PARAMS(InterleavingParams) {
    DMLC_DECLARE_FIELD(heads).set_lower_bound(1).describe(kHeadsDoc);
    DMLC_DECLARE_FIELD(num_args).set_range(1, 3).describe("The number of parts in each head.");
    DMLC_DECLARE_FIELD(scaled).set_default(false).describe("Divides by the root of the width.");
  }
};

Attrs Interleaving(int64_t heads, int64_t parts, bool scaled) {
  return {{"heads", FormatAttr(heads)},
          {"num_args", FormatAttr(parts)},
          {"scaled", FormatAttr(scaled)}};
}

Exprs Split(Expr x, int64_t heads, int parts, bool scaled = false) {
  return x.builder->Apply("_split_heads", {x}, Interleaving(heads, parts, scaled));
}

Expr Join(const Exprs& stacks, int64_t heads, bool scaled = false) {
  return Call("_join_heads", stacks,
              Interleaving(heads, static_cast<int64_t>(stacks.size()), scaled));
}

void SplitShape(const InterleavingParams& p, Shapes& s) {
  if (!s.in(0).known()) return;
  const Shape stack = Projections(s.in(0), p.heads, p.num_args).StackShape();
  for (int part = 0; part < p.num_args; ++part) s.SetOut(part, stack);
}

void SplitKernel(const InterleavingParams& p, const KernelCall& k) {
  const Projections x(k.in[0].shape, p.heads, p.num_args);
  for (int part = 0; part < p.num_args; ++part) {
    if (k.req[part] == Req::kNull) continue;
    Copy(k, x.Part(k.in[0], part), x.Stack(k.out[part]));
    if (p.scaled) Scale(k, k.out[part], x.ScoreScale(), k.out[part]);
  }
}

PLAIT_OP(_split_heads, InterleavingParams)
    .Doc("Takes interleaved projections apart.")
    .Input("data", "Of shape (length, batch, heads * parts * width).")
    .OutputList("Each part, of shape (batch * heads, length, width).",
                [](const InterleavingParams& p) { return p.num_args; })
    .DTypes(kFloats)
    .InferShape(SplitShape)
    .Gradient([](const InterleavingParams& p, Backward& b) -> Exprs {
      Exprs stacks(p.num_args);
      for (int part = 0; part < p.num_args; ++part) stacks[part] = b.dy(part);
      return {Join(stacks, p.heads, p.scaled)};
    })
    .Portable(SplitKernel, kSkipsNull | kTakesHalvesOnGpu);

void JoinShape(const InterleavingParams& p, Shapes& s) {
  for (int part = 1; part < p.num_args; ++part) s.SetIn(part, s.in(0));
  const Shape& stack = s.in(0);
  if (!stack.known()) return;
  PLAIT_CHECK(stack.rank() == 3 && stack[0] % p.heads == 0, "each part must have shape (batch * ",
              p.heads, ", length, width), got ", stack);
  s.SetOut(0, {stack[1], stack[0] / p.heads, CountElements({p.heads, p.num_args, stack[2]})});
}

void JoinKernel(const InterleavingParams& p, const KernelCall& k) {
  const Projections y(k.out[0].shape, p.heads, p.num_args);
  for (int part = 0; part < p.num_args; ++part) {
    Copy(k, y.Stack(k.in[part]), y.Part(k.out[0], part));
  }
  if (p.scaled) Scale(k, k.out[0], y.ScoreScale(), k.out[0]);
}

PLAIT_OP(_join_heads, InterleavingParams)
    .Doc("Interleaves projections, to shape (length, batch, heads * parts * width).")
    .InputList("data", "Each part, of shape (batch * heads, length, width).")
    .DTypes(kFloats)
    .InferShape(JoinShape)
    .Gradient([](const InterleavingParams& p, Backward& b) {
      return Split(b.dy(), p.heads, p.num_args, p.scaled);
    })
    .Portable(JoinKernel, kTakesHalvesOnGpu);

struct AttentionParams : dmlc::Parameter<AttentionParams> {
  int64_t heads;
  PLAIT_PARAMS(AttentionParams) {
    DMLC_DECLARE_FIELD(heads).set_lower_bound(1).describe(kHeadsDoc);
  }
};

// In every input that has them, the query is the first part, and the key and the value are the last
// two. Self-attention has one input of three parts, and the other kind one of one and one of two.

Shape ScoresShape(const Projections& queries, const Projections& keys) {
  PLAIT_CHECK(queries.batch == keys.batch && queries.width == keys.width,
              "the queries and the keys must have one batch size and one width, got ",
              Shape{queries.batch, queries.width}, " and ", Shape{keys.batch, keys.width});
  return WithExtent(queries.StackShape(), 2, keys.length);
}

/// The queries are in the first input, and the keys in the last.
template <int kQueryParts, int kKeyParts>
void ScoresKernel(const AttentionParams& p, const KernelCall& k) {
  const Tensor& with_keys = k.in[k.in.size() - 1];
  const Projections q(k.in[0].shape, p.heads, kQueryParts);
  const Projections kv(with_keys.shape, p.heads, kKeyParts);
  const Tensor queries = Dense(k, q.Part(k.in[0], 0), k.in[0].dtype);
  const Tensor keys = Dense(k, kv.Part(with_keys, kKeyParts - 2), with_keys.dtype);
  Scale(k, queries, q.ScoreScale(), queries);
  MatMul(k, {q.batch * p.heads, q.length, kv.length, q.width}, {queries}, {keys, true}, {k.out[0]},
         k.req[0]);
}

PLAIT_OP(_contrib_interleaved_matmul_selfatt_qk, AttentionParams)
    .Doc("Self-attention's scores, Q K' / sqrt(width), of shape (batch * heads, length, length).")
    .Input("queries_keys_values", "Of shape (length, batch, heads * 3 * width), head by head.")
    .DTypes(kFloats)
    .OutputShape([](const AttentionParams& p, const Shape& x) {
      return ScoresShape({x, p.heads, 3}, {x, p.heads, 3});
    })
    .Gradient([](const AttentionParams& p, Backward& b) -> Exprs {
      const Exprs qkv = Split(b.x(), p.heads, 3);
      const Expr dq = Times(b.dy(), qkv[1]);
      const Expr dk = Times(Flipped(b.dy()), qkv[0]);
      return {Join({dq, dk, Call("zeros_like", {dk})}, p.heads, /*scaled=*/true)};
    })
    .Portable(ScoresKernel<3, 3>, kAccumulates | kTakesHalvesOnGpu);

PLAIT_OP(_contrib_interleaved_matmul_encdec_qk, AttentionParams)
    .Doc("Attention's scores, Q K' / sqrt(width), of shape (batch * heads, queries, keys).")
    .Input("queries", "Of shape (queries, batch, heads * width).")
    .Input("keys_values", "Of shape (keys, batch, heads * 2 * width), head by head.")
    .DTypes(kFloats)
    .OutputShape([](const AttentionParams& p, const Shape& q, const Shape& kv) {
      return ScoresShape({q, p.heads, 1}, {kv, p.heads, 2});
    })
    .Gradient([](const AttentionParams& p, Backward& b) -> Exprs {
      const Expr dq = Times(b.dy(), Split(b.x(1), p.heads, 2)[0]);
      const Expr dk = Times(Flipped(b.dy()), Split(b.x(0), p.heads, 1)[0]);
      return {Join({dq}, p.heads, /*scaled=*/true),
              Join({dk, Call("zeros_like", {dk})}, p.heads, /*scaled=*/true)};
    })
    .Portable(ScoresKernel<1, 2>, kAccumulates | kTakesHalvesOnGpu);

template <int kParts>
Shape ContextShape(const AttentionParams& p, const Shape& x, const Shape& attention) {
  const Projections values(x, p.heads, kParts);
  const int64_t stack = values.StackShape()[0];
  PLAIT_CHECK(attention.rank() == 3 && attention[0] == stack && attention[2] == values.length,
              "attention must have shape (", stack, ", queries, ", values.length, "), got ",
              attention);
  PLAIT_CHECK(kParts == 2 || attention[1] == values.length,
              "self-attention must have as many queries as keys, got ", attention[1], " and ",
              values.length);
  return {attention[1], values.batch, x[2] / kParts};
}

template <int kParts>
void ContextKernel(const AttentionParams& p, const KernelCall& k) {
  const Projections x(k.in[0].shape, p.heads, kParts);
  const Projections y(k.out[0].shape, p.heads, 1);
  const Tensor values = Dense(k, x.Part(k.in[0], kParts - 1), k.in[0].dtype);
  const Tensor context = k.Scratch(y.StackShape(), values.dtype);
  MatMul(k, {context.shape[0], y.length, y.width, x.length}, {k.in[1]}, {values}, {context});
  Copy(k, y.Stack(context), y.Part(k.out[0], 0));
}

template <int kParts>
Exprs ContextGradient(const AttentionParams& p, Backward& b) {
  const Expr dy = Split(b.dy(), p.heads, 1)[0];
  const Expr dv = Times(Flipped(b.x(1)), dy);
  Exprs parts(kParts, Call("zeros_like", {dv}));
  parts.back() = dv;
  return {Join(parts, p.heads), Times(dy, Flipped(Split(b.x(0), p.heads, kParts).back()))};
}

PLAIT_OP(_contrib_interleaved_matmul_selfatt_valatt, AttentionParams)
    .Doc("Self-attention's weighted sums of values, of shape (length, batch, heads * width).")
    .Input("queries_keys_values", "Of shape (length, batch, heads * 3 * width), head by head.")
    .Input("attention", "The weights, of shape (batch * heads, length, length).")
    .DTypes(kFloats)
    .OutputShape(ContextShape<3>)
    .Gradient(ContextGradient<3>)
    .Portable(ContextKernel<3>, kTakesHalvesOnGpu);

PLAIT_OP(_contrib_interleaved_matmul_encdec_valatt, AttentionParams)
    .Doc("Attention's weighted sums of values, of shape (queries, batch, heads * width).")
    .Input("keys_values", "Of shape (keys, batch, heads * 2 * width), head by head.")
    .Input("attention", "The weights, of shape (batch * heads, queries, keys).")
    .DTypes(kFloats)
    .OutputShape(ContextShape<2>)
    .Gradient(ContextGradient<2>)
    .Portable(ContextKernel<2>, kTakesHalvesOnGpu);

}  // namespace
}  // namespace plait::op
