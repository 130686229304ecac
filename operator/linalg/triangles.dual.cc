// Operators on the diagonals and the triangles of square matrices.

#include <cmath>

#include "operator/for_each.h"
#include "operator/linalg/matrices.h"
#include "operator/tensor/diagonal.h"

namespace plait::op {
namespace {

/// How many rows lie between the main diagonal and the one at `offset`.
int64_t Distance(int64_t offset) {
  constexpr int64_t kFarthest = int64_t{1} << 31;
  PLAIT_CHECK(offset > -kFarthest && offset < kFarthest, "offset=", offset, " is too far out");
  return std::abs(offset);
}

/// The length of the diagonal at `offset`, in matrices of this shape.
int64_t DiagonalLength(const Shape& matrices, int64_t offset) {
  const int64_t side = SideOf(matrices);
  PLAIT_CHECK(Distance(offset) <= side, "offset=", offset, " is outside matrices of side ", side);
  return side - Distance(offset);
}

/// Where that diagonal starts in a matrix.
int64_t DiagonalStart(int64_t side, int64_t offset) { return offset < 0 ? -offset * side : offset; }

/// The shape of one vector for each matrix.
Shape VectorsShape(const Shape& matrices, int64_t length) {
  return WithExtent(Extents(matrices, 0, matrices.rank() - 1), matrices.rank() - 2, length);
}

int64_t VectorLength(const Shape& vectors) {
  PLAIT_CHECK(vectors.rank() > 0, "the input must have at least one axis");
  return vectors[vectors.rank() - 1];
}

/// The shape of one matrix for each vector, whose diagonal at `offset` has `length` elements.
Shape MatricesShape(Shape vectors, int64_t length, int64_t offset) {
  PLAIT_CHECK(length < int64_t{1} << 32, "matrices of side ", length, " are too large");
  const int64_t side = length + Distance(offset);
  vectors[vectors.rank() - 1] = side;
  vectors.push_back(side);
  return vectors;
}

struct DiagonalParams : dmlc::Parameter<DiagonalParams> {
  int64_t offset;
  PLAIT_PARAMS(DiagonalParams) {
    DMLC_DECLARE_FIELD(offset).set_default(0).describe(
        "How far above the main diagonal; below it if negative.");
  }

  Diagonal diagonal() const { return {offset, /*row_axis=*/-2, /*column_axis=*/-1}; }
};

PLAIT_OP(_linalg_extractdiag, DiagonalParams)
    .Alias("linalg_extractdiag")
    .Doc("One diagonal of each matrix.")
    .Input("A", "A stack of square matrices.")
    .OutputShape([](const DiagonalParams& p, const Shape& a) {
      return VectorsShape(a, DiagonalLength(a, p.offset));
    })
    .Gradient([](const DiagonalParams&, Backward& b) -> Exprs {
      return {Call("_linalg_makediag", {b.dy()}, b.attrs())};
    })
    .Portable([](const DiagonalParams& p,
                 const KernelCall& k) { Copy(k, p.diagonal().In(k.in[0]), k.out[0]); },
              kTakesHalves);

PLAIT_OP(_linalg_makediag, DiagonalParams)
    .Alias("linalg_makediag")
    .Doc("Square matrices that are zero but for one diagonal.")
    .Input("A", "The diagonals, along the last axis.")
    .OutputShape([](const DiagonalParams& p, const Shape& a) {
      return MatricesShape(a, VectorLength(a), p.offset);
    })
    .Gradient([](const DiagonalParams&, Backward& b) -> Exprs {
      return {Call("_linalg_extractdiag", {b.dy()}, b.attrs())};
    })
    .Portable([](const DiagonalParams& p,
                 const KernelCall& k) { p.diagonal().Write(k, k.in[0], k.out[0]); },
              kTakesHalves);

template <typename T>
void SumLogDiagonal(const NoParams&, const KernelCall& k) {
  const int64_t side = SideOf(k.in[0].shape);
  const T* a = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t matrix) {
    double sum = 0;
    for (int64_t i = 0; i < side; ++i) sum += std::log(a[(matrix * side + i) * side + i]);
    y[matrix] = static_cast<T>(sum);
  };
  ForEach(k, k.out[0].size(), body, 8 * side);
}

PLAIT_OP(_linalg_sumlogdiag, NoParams)
    .Alias("linalg_sumlogdiag")
    .Doc("The sum of the logarithms of each matrix's diagonal. A lone matrix gives shape (1,).")
    .Input("A", "A stack of square matrices.")
    .DTypes(kFloats)
    .OutputShape([](const NoParams&, const Shape& a) { return PerMatrixShape(a); })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr dy = Call("expand_dims", {b.dy()}, {{"axis", "-1"}});
      const Expr slopes = dy / Call("_linalg_extractdiag", {b.x()});
      return {Call("reshape_like", {Call("_linalg_makediag", {slopes}), b.x()})};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], SumLogDiagonal));

struct PackingParams : dmlc::Parameter<PackingParams> {
  int64_t offset;
  bool lower;
  PLAIT_PARAMS(PackingParams) {
    DMLC_DECLARE_FIELD(offset).set_default(0).describe(
        "The triangle lies above this diagonal if it is positive, and below it if negative.");
    DMLC_DECLARE_FIELD(lower).set_default(true).describe("Chooses the triangle at offset 0.");
  }
};

Shape PackedShape(const PackingParams& p, const Shape& a) {
  const int64_t length = DiagonalLength(a, p.offset);
  return VectorsShape(a, CountElements({length, length + 1}) / 2);
}

Shape UnpackedShape(const PackingParams& p, const Shape& a) {
  const int64_t count = VectorLength(a);
  const auto length = static_cast<int64_t>(std::sqrt(2 * static_cast<double>(count)));
  PLAIT_CHECK(__int128_t{length} * (length + 1) / 2 == count, "no triangle has ", count,
              " elements");
  return MatricesShape(a, length, p.offset);
}

/// Copies each element of the triangles in `matrices` to its place in `vectors`, or back.
template <typename T>
void MoveTriangles(const PackingParams& p, const KernelCall& k, const Tensor& matrices,
                   const Tensor& vectors, bool packs) {
  if (vectors.size() == 0) return;
  const MatrixStack stack(matrices.shape);
  const int64_t side = stack.rows;
  const int64_t length = DiagonalLength(matrices.shape, p.offset);
  const int64_t count = VectorLength(vectors.shape);
  const bool lower = p.offset == 0 ? p.lower : p.offset < 0;
  T* square = matrices.data<T>() + DiagonalStart(side, p.offset);
  T* packed = vectors.data<T>();
  ForEach(
      k, {stack.batch * length, length}, PLAIT_BODY(int64_t row, int64_t j) {
        const int64_t matrix = row / length;
        const int64_t i = row % length;
        if (lower ? j > i : j < i) return;
        const int64_t place = lower ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
        T& in_square = square[(matrix * side + i) * side + j];
        T& in_packed = packed[matrix * count + place];
        packs ? in_packed = in_square : in_square = in_packed;
      });
}

template <typename T>
void Pack(const PackingParams& p, const KernelCall& k) {
  MoveTriangles<T>(p, k, k.in[0], k.out[0], /*packs=*/true);
}

template <typename T>
void Unpack(const PackingParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  MoveTriangles<T>(p, k, k.out[0], k.in[0], /*packs=*/false);
}

PLAIT_OP(_linalg_extracttrian, PackingParams)
    .Alias("linalg_extracttrian")
    .Doc("One triangle of each matrix: a lower one row by row, or an upper one column by column.")
    .Input("A", "A stack of square matrices.")
    .OutputShape(PackedShape)
    .Gradient([](const PackingParams&, Backward& b) -> Exprs {
      return {Call("_linalg_maketrian", {b.dy()}, b.attrs())};
    })
    .Dual(PLAIT_BY_WIDTH(out[0], Pack), kTakesHalves);

PLAIT_OP(_linalg_maketrian, PackingParams)
    .Alias("linalg_maketrian")
    .Doc("Square matrices that are zero but for one triangle.")
    .Input("A", "The triangles along the last axis, as extracttrian packs them.")
    .OutputShape(UnpackedShape)
    .Gradient([](const PackingParams&, Backward& b) -> Exprs {
      return {Call("_linalg_extracttrian", {b.dy()}, b.attrs())};
    })
    .Dual(PLAIT_BY_WIDTH(out[0], Unpack), kTakesHalves);

/// Sets `to` to one triangle of `from`, with the diagonal times one factor and the rest another.
template <typename T>
void KeepTriangle(const KernelCall& k, const Tensor& from, const Tensor& to, bool lower, T diagonal,
                  T rest) {
  const MatrixStack stack(to.shape);
  const int64_t side = stack.rows;
  const T* x = from.data<T>();
  T* y = to.data<T>();
  ForEach(
      k, {stack.batch * side, side}, PLAIT_BODY(int64_t row, int64_t j) {
        const int64_t i = row % side;
        const T weighted = x[row * side + j] * (i == j ? diagonal : rest);
        y[row * side + j] = (lower ? j <= i : j >= i) ? weighted : T(0);
      });
}

struct TriangleParams : dmlc::Parameter<TriangleParams> {
  bool lower;
  Scalar diagonal;
  PLAIT_PARAMS(TriangleParams) {
    DMLC_DECLARE_FIELD(lower).describe("Keeps the lower triangle, or the upper.");
    DMLC_DECLARE_FIELD(diagonal).set_default(1).describe("Multiplies the diagonal.");
  }
};

template <typename T>
void TriangleKernel(const TriangleParams& p, const KernelCall& k) {
  KeepTriangle<T>(k, k.in[0], k.out[0], p.lower, p.diagonal.As<T>(), 1);
}

PLAIT_OP(_triangle, TriangleParams)
    .Doc("Sets all but one triangle of each matrix to zero.")
    .Input("A", "A stack of square matrices.")
    .DTypes(kFloats)
    .InferShape(KeepsSquares<TriangleParams>)
    .InPlace(0)
    .Gradient([](const TriangleParams&, Backward& b) -> Exprs {
      return {Call("_triangle", {b.dy()}, b.attrs())};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], TriangleKernel));

template <typename T>
void TriangularProduct(const TriangularParams& p, const KernelCall& k) {
  const Tensor triangle = k.Scratch(k.in[0].shape, k.in[0].dtype);
  KeepTriangle(k, k.in[0], triangle, p.lower, p.alpha.As<T>(), p.alpha.As<T>());
  const MatrixStack y(k.out[0].shape);
  const MatMulShape shape{y.batch, y.rows, y.columns, SideOf(triangle.shape)};
  const MatMulOperand a{triangle, p.transpose};
  const MatMulOperand b{k.in[1]};
  MatMul(k, shape, p.rightside ? b : a, p.rightside ? a : b, {k.out[0]}, k.req[0]);
}

PLAIT_OP(_linalg_trmm, TriangularParams)
    .Alias("linalg_trmm")
    .Doc("The product alpha A B, or alpha B A, for triangular A.")
    .Input("A", "A stack of square matrices, of which one triangle is read.")
    .Input("B", "As many matrices.")
    .DTypes(kFloats)
    .InferShape(TriangularShape)
    .Gradient([](const TriangularParams& p, Backward& b) -> Exprs {
      return {p.GradientOfA(b.dy(), b.x(1), p.alpha),
              Call("_linalg_trmm", {b.x(0), b.dy()}, WithTransposedA(p, p.alpha))};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], TriangularProduct), kAccumulates);

}  // namespace
}  // namespace plait::op
