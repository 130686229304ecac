#include "operator/for_each.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

struct OneHotParams : dmlc::Parameter<OneHotParams> {
  int64_t depth;
  Scalar on_value;
  Scalar off_value;
  DType dtype;
  PLAIT_PARAMS(OneHotParams) {
    DMLC_DECLARE_FIELD(depth).set_lower_bound(0).describe("The length of each row.");
    DMLC_DECLARE_FIELD(on_value).set_default(1).describe("The value at the index.");
    DMLC_DECLARE_FIELD(off_value).set_default(0).describe("The value everywhere else.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The result's dtype.");
  }
};

template <typename T>
void OneHot(const OneHotParams& p, const KernelCall& k) {
  const Tensor indices = k.Scratch(k.in[0].shape, DType::kInt64);
  Store(k, k.in[0], indices);
  Fill(k, k.out[0], p.off_value);

  const int64_t* index = indices.data<int64_t>();
  T* y = k.out[0].data<T>();
  const int64_t depth = p.depth;
  const T on = p.on_value.As<T>();
  ForEach(
      k, indices.size(), PLAIT_BODY(int64_t row) {
        if (index[row] >= 0 && index[row] < depth) y[row * depth + index[row]] = on;
      });
}

PLAIT_OP(one_hot, OneHotParams)
    .Doc("Turns each index into a row that marks it. An index out of range marks nothing.")
    .Input("indices", "An array of any shape and dtype. Fractions are dropped.")
    .OutputShape([](const OneHotParams& p, Shape shape) {
      shape.push_back(p.depth);
      return shape;
    })
    .InferType([](const OneHotParams& p, Types& t) { t.SetOut(0, p.dtype); })
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kAllTypes, out[0], OneHot), kTakesHalves);

}  // namespace
}  // namespace plait::op
