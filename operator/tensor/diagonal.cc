// Operators that read or write a diagonal.

#include <algorithm>
#include <cstdlib>

#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

// The places (i, i + `offset`) of two axes. They make the last axis, after all the others.
struct Diagonal {
  Shape ShapeIn(const Shape& x) const {
    const int down = NormalizeAxis(row_axis, x.rank());
    const int across = NormalizeAxis(column_axis, x.rank());
    PLAIT_CHECK(down != across, "axis1 and axis2 must differ, but both are axis ", down);
    const int64_t length =
        offset < 0 ? std::min(x[down] + offset, x[across]) : std::min(x[down], x[across] - offset);
    Shape shape = Others(x);
    shape.push_back(std::max<int64_t>(length, 0));
    return shape;
  }

  Strided In(const Tensor& x) const {
    Strided view(x);
    const int64_t down = view.strides[NormalizeAxis(row_axis, x.shape.rank())];
    const int64_t across = view.strides[NormalizeAxis(column_axis, x.shape.rank())];
    view.shape = ShapeIn(x.shape);
    view.strides = Others(Shape(view.strides)).extents();
    view.strides.push_back(down + across);
    if (view.shape.size() > 0) view.base += offset * (offset < 0 ? -down : across) * view.width;
    return view;
  }

  // Fills `matrices` with zeros, and puts `values` on the diagonal.
  void Write(const KernelCall& k, const Tensor& values, const Tensor& matrices) const {
    const Strided places = In(matrices);
    Fill(k, matrices, 0);
    Copy(k, Strided(values).Broadcast(places.shape), places);
  }

  Shape Others(const Shape& x) const {
    const auto [first, last] =
        std::minmax({NormalizeAxis(row_axis, x.rank()), NormalizeAxis(column_axis, x.rank())});
    return WithoutAxis(WithoutAxis(x, last), first);
  }

  int64_t offset;
  int64_t row_axis = 0;
  int64_t column_axis = 1;
};

struct DiagParams : dmlc::Parameter<DiagParams> {
  int k;
  int64_t axis1;
  int64_t axis2;
  PLAIT_PARAMS(DiagParams) {
    DMLC_DECLARE_FIELD(k).set_default(0).describe("How far above the main diagonal; or below.");
    DMLC_DECLARE_FIELD(axis1).set_default(0).describe("The axis of rows, unless given a vector.");
    DMLC_DECLARE_FIELD(axis2).set_default(1).describe("The axis of columns, likewise.");
  }
};

Shape DiagShape(const DiagParams& p, const Shape& x) {
  if (x.rank() != 1) return Diagonal{p.k, p.axis1, p.axis2}.ShapeIn(x);
  int64_t side = 0;
  PLAIT_CHECK(!__builtin_add_overflow(x[0], std::abs(int64_t{p.k}), &side), "the side overflows");
  return {side, side};
}

void DiagKernel(const DiagParams& p, const KernelCall& k) {
  if (k.in[0].shape.rank() == 1) return Diagonal{p.k}.Write(k, k.in[0], k.out[0]);
  Copy(k, Diagonal{p.k, p.axis1, p.axis2}.In(k.in[0]), k.out[0]);
}

void DiagGradKernel(const DiagParams& p, const KernelCall& k) {
  if (k.out[0].shape.rank() == 1) return Copy(k, Diagonal{p.k}.In(k.in[0]), k.out[0]);
  Diagonal{p.k, p.axis1, p.axis2}.Write(k, k.in[0], k.out[0]);
}

PLAIT_OP(diag, DiagParams)
    .Doc(
        "Makes a matrix with a vector on a diagonal. From any other array it takes a diagonal of "
        "two axes, which becomes the last axis.")
    .Input("data", "An array of at least one axis.")
    .OutputShape(DiagShape)
    .Gradient([](const DiagParams&, Backward& b) -> Exprs {
      return {Call("_diag_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .Portable(DiagKernel, kTakesHalves);

PLAIT_OP(_diag_grad, DiagParams)
    .Doc("Puts elements back where diag took them from, among zeros.")
    .Input("data", "Has the shape of diag's result.")
    .Input("like", "What diag was given.", Port::kShapeOnly)
    .InferShape([](const DiagParams& p, Shapes& s) {
      if (s.in(1).known()) s.SetIn(0, DiagShape(p, s.in(1)));
      s.SetOut(0, s.in(1));
    })
    .Gradient([](const DiagParams&, Backward& b) -> Exprs {
      return {Call("diag", {b.dy()}, b.attrs())};
    })
    .Portable(DiagGradKernel, kTakesHalves);

struct EyeParams : dmlc::Parameter<EyeParams> {
  int64_t N;
  int64_t M;
  int64_t k;
  std::string ctx;
  DType dtype;
  PLAIT_PARAMS(EyeParams) {
    DMLC_DECLARE_FIELD(N).set_lower_bound(0).describe("The number of rows.");
    DMLC_DECLARE_FIELD(M).set_default(0).set_lower_bound(0).describe("Of columns; 0 stands for N.");
    DMLC_DECLARE_FIELD(k).set_default(0).describe("How far above the main diagonal; or below.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The dtype.");
  }
};

void EyeKernel(const EyeParams& p, const KernelCall& k) {
  const Tensor one = k.Scratch({}, p.dtype);
  Fill(k, one, 1);
  Diagonal{p.k}.Write(k, one, k.out[0]);
}

PLAIT_OP(_eye, EyeParams)
    .Doc("A matrix with ones on one diagonal, and zeros elsewhere.")
    .InferShape([](const EyeParams& p, Shapes& s) {
      s.SetOut(0, {p.N, p.M == 0 ? p.N : p.M});
    })
    .InferType(TypeFromParams<EyeParams>)
    .Portable(EyeKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
