// Operators that read or write a diagonal.

#include "operator/tensor/diagonal.h"

#include <cstdlib>

#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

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
