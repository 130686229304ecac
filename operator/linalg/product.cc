#include "operator/linalg/product.h"

namespace plait::op {
namespace {

struct Operand {
  const Tensor& tensor;
  bool transposed = false;

  template <typename T>
  Matrices<T> As() const {
    return {tensor.data<T>(), transposed};
  }
};

void Run(const MatMulShape& shape, Operand a, Operand b, Operand c, Req req) {
  Dispatch<kReals>(c.tensor.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    MatMul(shape, a.As<const T>(), b.As<const T>(), c.As<T>(), req == Req::kAdd);
  });
}

}  // namespace

void Product::Forward(const Tensor& lhs, const Tensor& rhs, const Tensor& result, Req req) const {
  Run(shape, {lhs, lhs_transposed}, {rhs, rhs_transposed}, {result}, req);
}

void Product::LhsGrad(const Tensor& grad, const Tensor& rhs, const Tensor& lhs_grad,
                      Req req) const {
  Run({shape.batch, shape.rows, shape.depth, shape.columns}, {grad}, {rhs, !rhs_transposed},
      {lhs_grad, lhs_transposed}, req);
}

void Product::RhsGrad(const Tensor& grad, const Tensor& lhs, const Tensor& rhs_grad,
                      Req req) const {
  Run({shape.batch, shape.depth, shape.columns, shape.rows}, {lhs, !lhs_transposed}, {grad},
      {rhs_grad, rhs_transposed}, req);
}

}  // namespace plait::op
