// General matrix products, by their BLAS names, and the Khatri-Rao product.

#include <numeric>

#include "operator/elementwise/formula.h"
#include "operator/linalg/matrices.h"

namespace plait::op {
namespace {

struct GemmFields {
  bool transpose_a;
  bool transpose_b;
  Scalar alpha;
  int64_t axis;
};

#define PLAIT_DECLARE_GEMM_FIELDS()                                                   \
  DMLC_DECLARE_FIELD(transpose_a).set_default(false).describe("Transposes A first."); \
  DMLC_DECLARE_FIELD(transpose_b).set_default(false).describe("Transposes B first."); \
  DMLC_DECLARE_FIELD(alpha).set_default(1).describe("Multiplies the product.")

constexpr auto kAxisDoc = "The axis of the matrices' rows. Their columns are on the last axis.";

int RowAxis(const GemmFields& p, int rank) {
  const int axis = NormalizeAxis(p.axis, rank);
  PLAIT_CHECK(axis < rank - 1, "axis=", p.axis, " is the last axis, which holds the columns");
  return axis;
}

Shape ProductShape(const GemmFields& p, const Shape& a, const Shape& b) {
  PLAIT_CHECK(a.rank() >= 2 && a.rank() == b.rank(),
              "A and B must have the same number of axes, at least 2, got ", a.rank(), " and ",
              b.rank());
  const int last = a.rank() - 1;
  const int axis = RowAxis(p, a.rank());
  for (int i = 0; i < last; ++i) {
    PLAIT_CHECK(i == axis || a[i] == b[i], "A and B must match on batch axis ", i, ", got ", a[i],
                " and ", b[i]);
  }
  const int64_t a_depth = a[p.transpose_a ? axis : last];
  const int64_t b_depth = b[p.transpose_b ? last : axis];
  PLAIT_CHECK(a_depth == b_depth, "the inner dimensions must match, got ", a_depth, " and ",
              b_depth);
  Shape y = WithExtent(a, axis, a[p.transpose_a ? last : axis]);
  return WithExtent(y, last, b[p.transpose_b ? axis : last]);
}

/// The view of `x` in which the rows' axis has moved next to that of the columns.
Strided RowsBeforeColumns(const Tensor& x, int axis) {
  Ints order(x.shape.rank(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end() - 1);
  return Strided(x).Permute(order);
}

/// Writes or adds `alpha a b` to `y`, for matrices in the last two axes.
void MultiplyStacks(const GemmFields& p, const KernelCall& k, Tensor a, Tensor b, const Tensor& y,
                    Req req) {
  if (p.alpha.As<double>() != 1) {
    Tensor& smaller = a.size() <= b.size() ? a : b;
    const Tensor scaled = k.Scratch(smaller.shape, smaller.dtype);
    Scale(k, smaller, p.alpha, scaled);
    smaller = scaled;
  }
  const MatrixStack left(a.shape);
  const MatrixStack result(y.shape);
  const int64_t depth = p.transpose_a ? left.rows : left.columns;
  MatMul(k, {result.batch, result.rows, result.columns, depth}, {a, p.transpose_a},
         {b, p.transpose_b}, {y}, req);
}

/// Writes or adds `alpha` times the product of the first two inputs to the output.
void MultiplyInputs(const GemmFields& p, const KernelCall& k, Req req) {
  const Tensor& y = k.out[0];
  const int axis = RowAxis(p, y.shape.rank());
  if (axis == y.shape.rank() - 2) return MultiplyStacks(p, k, k.in[0], k.in[1], y, req);

  const auto gather = [&](const Tensor& x) {
    return Dense(k, RowsBeforeColumns(x, axis), x.dtype);
  };
  const Strided place = RowsBeforeColumns(y, axis);
  const Tensor product = req == Req::kAdd ? gather(y) : k.Scratch(place.shape, y.dtype);
  MultiplyStacks(p, k, gather(k.in[0]), gather(k.in[1]), product, req);
  Copy(k, product, place);
}

Exprs ProductGradient(const GemmFields& p, Backward& b) {
  const Factor lhs(b.x(0), p.transpose_a);
  const Factor rhs(b.x(1), p.transpose_b);
  const auto times = [&](Factor first, Factor second, bool transposed) {
    return transposed ? Times(second.Flipped(), first.Flipped(), p.alpha, p.axis)
                      : Times(first, second, p.alpha, p.axis);
  };
  return {times(b.dy(), rhs.Flipped(), p.transpose_a), times(lhs.Flipped(), b.dy(), p.transpose_b)};
}

struct Gemm2Params : GemmFields, dmlc::Parameter<Gemm2Params> {
  PLAIT_PARAMS(Gemm2Params) {
    PLAIT_DECLARE_GEMM_FIELDS();
    DMLC_DECLARE_FIELD(axis).set_default(-2).describe(kAxisDoc);
  }
};

PLAIT_OP(_linalg_gemm2, Gemm2Params)
    .Alias("linalg_gemm2")
    .Doc("The matrix product alpha A B, pair by pair. The batch axes must match.")
    .Input("A", "The left matrices.")
    .Input("B", "The right matrices.")
    .DTypes(kFloats)
    .OutputShape(ProductShape)
    .Gradient(ProductGradient)
    .Portable([](const Gemm2Params& p, const KernelCall& k) { MultiplyInputs(p, k, k.req[0]); },
              kAccumulates | kTakesHalvesOnGpu);

struct GemmParams : GemmFields, dmlc::Parameter<GemmParams> {
  Scalar beta;
  PLAIT_PARAMS(GemmParams) {
    PLAIT_DECLARE_GEMM_FIELDS();
    DMLC_DECLARE_FIELD(beta).set_default(1).describe("Multiplies C. With 0, C is not read.");
    DMLC_DECLARE_FIELD(axis).set_default(-2).describe(kAxisDoc);
  }
};

void GemmShape(const GemmParams& p, Shapes& s) {
  if (s.in(0).known() && s.in(1).known()) s.SetIn(2, ProductShape(p, s.in(0), s.in(1)));
  s.Tie(2, 0);
}

void GemmKernel(const GemmParams& p, const KernelCall& k) {
  const bool adds = p.beta.As<double>() != 0;
  if (adds) Scale(k, k.in[2], p.beta, k.out[0]);
  MultiplyInputs(p, k, adds ? Req::kAdd : Req::kWrite);
}

PLAIT_OP(_linalg_gemm, GemmParams)
    .Alias("linalg_gemm")
    .Doc("The matrices alpha A B + beta C. The batch axes must match.")
    .Input("A", "The left matrices.")
    .Input("B", "The right matrices.")
    .Input("C", "The matrices to add, of the product's shape.")
    .DTypes(kFloats)
    .InferShape(GemmShape)
    .InPlace(2)
    .Gradient([](const GemmParams& p, Backward& b) {
      Exprs gradients = ProductGradient(p, b);
      gradients.push_back(b.dy() * p.beta.As<double>());
      return gradients;
    })
    .Portable(GemmKernel, kTakesHalvesOnGpu);

struct SyrkParams : dmlc::Parameter<SyrkParams> {
  bool transpose;
  Scalar alpha;
  PLAIT_PARAMS(SyrkParams) {
    DMLC_DECLARE_FIELD(transpose).set_default(false).describe("Gives alpha A' A instead.");
    DMLC_DECLARE_FIELD(alpha).set_default(1).describe("Multiplies the product.");
  }

  GemmFields Unscaled() const { return {transpose, !transpose, 1, -2}; }
};

// Scaling one operand would leave the result a rounding away from symmetric.
void SyrkKernel(const SyrkParams& p, const KernelCall& k) {
  MultiplyStacks(p.Unscaled(), k, k.in[0], k.in[0], k.out[0], Req::kWrite);
  if (p.alpha.As<double>() != 1) Scale(k, k.out[0], p.alpha, k.out[0]);
}

PLAIT_OP(_linalg_syrk, SyrkParams)
    .Alias("linalg_syrk")
    .Doc("The product of each matrix with its transpose, alpha A A'.")
    .Input("A", "A stack of matrices.")
    .DTypes(kFloats)
    .OutputShape([](const SyrkParams& p, const Shape& a) {
      return ProductShape(p.Unscaled(), a, a);
    })
    .Gradient([](const SyrkParams& p, Backward& b) -> Exprs {
      const Expr both = Mirrored(b.dy());
      return {p.transpose ? Times(b.x(), both, p.alpha) : Times(both, b.x(), p.alpha)};
    })
    .Portable(SyrkKernel, kTakesHalvesOnGpu);

struct KhatriRaoParams : dmlc::Parameter<KhatriRaoParams> {
  int num_args;
  PLAIT_PARAMS(KhatriRaoParams) {
    DMLC_DECLARE_FIELD(num_args).set_lower_bound(1).describe("The number of matrices.");
  }
};

void KhatriRaoShape(const KhatriRaoParams&, Shapes& s) {
  Shape heights;
  for (const Shape& x : s.inputs()) {
    if (!x.known()) return;
    PLAIT_CHECK(x.rank() == 2, "each input must be a matrix, got ", x);
    PLAIT_CHECK(x[1] == s.in(0)[1], "the numbers of columns must match, got ", s.in(0)[1], " and ",
                x[1]);
    heights.push_back(x[0]);
  }
  s.SetOut(0, {CountElements(heights), s.in(0)[1]});
}

void KhatriRaoKernel(const KhatriRaoParams& p, const KernelCall& k) {
  static const Formula& multiplication = Formula::Named("Multiplication");
  if (p.num_args == 1) return Store(k, k.in[0], k.out[0]);
  Tensor product = k.in[0];
  const int64_t columns = product.shape[1];
  for (int i = 1; i < p.num_args; ++i) {
    const Tensor left{product.address, {product.size() / columns, 1, columns}, product.dtype};
    const Shape shape{left.shape[0], k.in[i].shape[0], columns};
    const bool is_last = i == p.num_args - 1;
    product = is_last ? Tensor{k.out[0].address, shape, left.dtype} : k.Scratch(shape, left.dtype);
    multiplication.Map(k, left, k.in[i], product);
  }
}

PLAIT_OP(khatri_rao, KhatriRaoParams)
    .Doc("Column j of the result is the Kronecker product of column j of each matrix.")
    .InputList("args", "Matrices with one number of columns.")
    .DTypes(kFloats)
    .InferShape(KhatriRaoShape)
    .Portable(KhatriRaoKernel);

}  // namespace
}  // namespace plait::op
