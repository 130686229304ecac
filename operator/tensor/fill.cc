// Operators that make an array of one value, or from a shape.

#include "operator/primitives.h"
#include "operator/registry.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

struct NewArrayParams : dmlc::Parameter<NewArrayParams> {
  Ints shape;
  std::string ctx;
  DType dtype;
  PLAIT_PARAMS(NewArrayParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape. In a graph, 0 is inferred.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The dtype.");
  }
};

struct FullParams : dmlc::Parameter<FullParams> {
  Ints shape;
  std::string ctx;
  DType dtype;
  Scalar value;
  PLAIT_PARAMS(FullParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape. In a graph, 0 is inferred.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The dtype.");
    DMLC_DECLARE_FIELD(value).describe("The value of every element.");
  }
};

template <typename Params>
void ShapeFromParams(const Params& p, Shapes& s) {
  s.SetOut(0, ZeroAsUnknown(p.shape));
}

template <int kValue, typename Params>
void FillWith(const Params&, const KernelCall& k) {
  Fill(k, k.out[0], kValue);
}

PLAIT_OP(_zeros, NewArrayParams)
    .Doc("An array of zeros.")
    .InferShape(ShapeFromParams<NewArrayParams>)
    .InferType(TypeFromParams<NewArrayParams>)
    .Portable(FillWith<0, NewArrayParams>, kTakesHalves);

PLAIT_OP(_ones, NewArrayParams)
    .Doc("An array of ones.")
    .InferShape(ShapeFromParams<NewArrayParams>)
    .InferType(TypeFromParams<NewArrayParams>)
    .Portable(FillWith<1, NewArrayParams>, kTakesHalves);

PLAIT_OP(_full, FullParams)
    .Doc("An array of one value.")
    .InferShape(ShapeFromParams<FullParams>)
    .InferType(TypeFromParams<FullParams>)
    .Portable([](const FullParams& p, const KernelCall& k) { Fill(k, k.out[0], p.value); },
              kTakesHalves);

PLAIT_OP(zeros_like, NoParams)
    .Doc("Zeros, in the shape and dtype of the input.")
    .Elementwise()
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .ZeroGradient()
    .Portable(FillWith<0, NoParams>, kTakesHalves);

PLAIT_OP(ones_like, NoParams)
    .Doc("Ones, in the shape and dtype of the input.")
    .Elementwise()
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .ZeroGradient()
    .Portable(FillWith<1, NoParams>, kTakesHalves);

// Element by element, so that a GPU needs no copy from the host.
void WriteNumbers(const KernelCall& k, const Ints& numbers) {
  for (size_t i = 0; i < numbers.size(); ++i) {
    Fill(k, {k.out[0].data<int64_t>() + i, {}, DType::kInt64}, Scalar::Integer(numbers[i]));
  }
}

void Int64Result(const NoParams&, Types& t) { t.SetOut(0, DType::kInt64); }

PLAIT_OP(shape_array, NoParams)
    .Doc("The input's shape, as an array of int64.")
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .InferShape([](const NoParams&, Shapes& s) {
      if (s.in(0).has_rank()) s.SetOut(0, {s.in(0).rank()});
    })
    .InferType(Int64Result)
    .ZeroGradient()
    .Portable([](const NoParams&,
                 const KernelCall& k) { WriteNumbers(k, k.in[0].shape.extents()); },
              kTakesHalves);

PLAIT_OP(size_array, NoParams)
    .Doc("The number of elements in the input, as an array of one int64.")
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .InferShape([](const NoParams&, Shapes& s) { s.SetOut(0, {1}); })
    .InferType(Int64Result)
    .ZeroGradient()
    .Portable([](const NoParams&, const KernelCall& k) { WriteNumbers(k, {k.in[0].size()}); },
              kTakesHalves);

}  // namespace
}  // namespace plait::op
