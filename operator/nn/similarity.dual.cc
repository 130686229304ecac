// Layers that score pairs of vectors.

#include <optional>

#include "base/arithmetic.h"
#include "operator/attr_checks.h"
#include "operator/broadcast.h"
#include "operator/common_rules.h"
#include "operator/nn/by_row.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sum_each_row.h"

namespace plait::op {
namespace {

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

void CheckCosine(const CosineParams& p) { CheckEpsAttr(p.eps); }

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
