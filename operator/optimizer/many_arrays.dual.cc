// What loss scaling and layer-wise rates need to know of a network's arrays, in one call for all.

#include <limits>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

struct ArraysParams : dmlc::Parameter<ArraysParams> {
  int num_arrays;
  PLAIT_PARAMS(ArraysParams) {
    DMLC_DECLARE_FIELD(num_arrays).set_lower_bound(1).describe("The number of arrays.");
  }
};

template <typename Params>
int CountOf(const Params& p) {
  return p.num_arrays;
}

/// Floats of any dtypes give float32.
template <typename Params>
void SummaryType(const Params&, Types& t) {
  for (const DType dtype : t.inputs()) {
    PLAIT_CHECK(dtype == DType::kUnknown || Contains(kFloats, dtype), "the dtype must be ", kFloats,
                ", got ", dtype);
  }
  t.SetOut(0, DType::kFloat32);
}

void SumsOfSquares(const ArraysParams& p, const KernelCall& k) {
  for (int i = 0; i < p.num_arrays; ++i) {
    Reduce(k, Reduction::kSumOfSquares, k.in[i], {k.out[0].data<float>() + i, {}, DType::kFloat32});
  }
}

PLAIT_OP(multi_sum_sq, ArraysParams)
    .Doc("A float32 vector with the sum of the squares of each array.")
    .InputGroups("data", "Arrays of floats.", {{"array", "One of them."}}, CountOf<ArraysParams>)
    .InferShape([](const ArraysParams& p, Shapes& s) { s.SetOut(0, {p.num_arrays}); })
    .InferType(SummaryType<ArraysParams>)
    .Portable(SumsOfSquares, kTakesHalvesOnGpu);

void Reset(const ArraysParams&, const KernelCall& k) {
  for (const Tensor& x : k.in) Fill(k, x, 0);
}

PLAIT_OP(reset_arrays, ArraysParams)
    .Doc("Fills arrays with zeros, in place.")
    .InputGroups("data", "Any arrays.", {{"array", "One of them.", Port::kState}},
                 CountOf<ArraysParams>)
    .OutputList("There is none.", [](const ArraysParams&) { return 0; })
    .InferShape([](const ArraysParams&, Shapes&) {})
    .InferType([](const ArraysParams&, Types&) {})
    .Portable(Reset, kTakesHalves);

template <bool kTakesMany>
struct FiniteParams : dmlc::Parameter<FiniteParams<kTakesMany>> {
  int num_arrays = 1;
  bool init_output;
  PLAIT_PARAMS(FiniteParams) {
    if (kTakesMany)
      DMLC_DECLARE_FIELD(num_arrays)
          .set_default(1)
          .set_lower_bound(1)
          .describe("The number of arrays.");
    DMLC_DECLARE_FIELD(init_output)
        .set_default(true)
        .describe(
            "If false, `out` keeps its value where the answer is 1, so that calls can share it.");
  }
};

/// A float is infinite or NaN if it has every bit that infinity has.
template <typename Bits>
void ClearUnlessFinite(const KernelCall& k, const Tensor& x, Bits infinity) {
  const Bits* bits = x.data<Bits>();
  float* answer = k.out[0].data<float>();
  ForEach(
      k, x.size(), PLAIT_BODY(int64_t i) {
        if ((bits[i] & infinity) == infinity) *answer = 0;
      });
}

template <typename Params>
void AllFinite(const Params& p, const KernelCall& k) {
  if (p.init_output) Fill(k, k.out[0], 1);
  for (const Tensor& x : k.in) {
    Dispatch<kFloats>(x.dtype, [&](auto tag) {
      using T = PLAIT_TYPE(tag);
      using Bits = std::conditional_t<kIsHalf<T>, uint16_t,
                                      std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;
      ClearUnlessFinite(k, x, BitCast<Bits>(Convert<T>(std::numeric_limits<float>::infinity())));
    });
  }
}

template <typename Params>
void OneNumber(const Params&, Shapes& s) {
  s.SetOut(0, {1});
}

using OneFiniteParams = FiniteParams<false>;
using ManyFiniteParams = FiniteParams<true>;

PLAIT_OP(all_finite, OneFiniteParams)
    .Doc("One float32: 0 if any element is infinite or NaN, and else 1.")
    .Input("data", "An array of floats.")
    .InferShape(OneNumber<OneFiniteParams>)
    .InferType(SummaryType<OneFiniteParams>)
    .Dual(AllFinite<OneFiniteParams>, kTakesHalves);

PLAIT_OP(multi_all_finite, ManyFiniteParams)
    .Doc("One float32: 0 if any element of any array is infinite or NaN, and else 1.")
    .InputGroups("data", "Arrays of floats.", {{"array", "One of them."}},
                 CountOf<ManyFiniteParams>)
    .InferShape(OneNumber<ManyFiniteParams>)
    .InferType(SummaryType<ManyFiniteParams>)
    .Dual(AllFinite<ManyFiniteParams>, kTakesHalves);

struct LarsParams : dmlc::Parameter<LarsParams> {
  Scalar eta;
  Scalar eps;
  Scalar rescale_grad;
  PLAIT_PARAMS(LarsParams) {
    DMLC_DECLARE_FIELD(eta).describe("The share of its length that a weight is trusted to move.");
    DMLC_DECLARE_FIELD(eps).describe("Keeps the divisor above zero.");
    DMLC_DECLARE_FIELD(rescale_grad).set_default(1).describe("Multiplies the gradients first.");
  }
};

template <typename T>
void Lars(const LarsParams& p, const KernelCall& k) {
  const T* lrs = k.in[0].data<T>();
  const T* weight_squares = k.in[1].data<T>();
  const T* grad_squares = k.in[2].data<T>();
  const T* wds = k.in[3].data<T>();
  T* rates = k.out[0].data<T>();
  const T eta = p.eta.As<T>();
  const T eps = p.eps.As<T>();
  const T rescale = p.rescale_grad.As<T>();
  ForEach(
      k, k.out[0].size(), PLAIT_BODY(int64_t i) {
        const T w = Sqrt(weight_squares[i]);
        const T g = Sqrt(grad_squares[i]);
        rates[i] = w > 0 && g > 0 ? lrs[i] * eta * w / (g * rescale + wds[i] * w + eps) : lrs[i];
      });
}

PLAIT_OP(multi_lars, LarsParams)
    .Doc(
        "The layer-wise rates of LARS: lr * eta * w / (g + wd * w + eps), where w and g are the "
        "norms of a weight and its gradient. If either is 0, lr stays as it is.")
    .Input("lrs", "Each weight's learning rate.")
    .Input("weights_sum_sq", "The sum of the squares of each weight.")
    .Input("grads_sum_sq", "The same for each gradient.")
    .Input("wds", "Each weight's decay.")
    .DTypes(kFloats)
    .InPlace(0)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Lars));

}  // namespace
}  // namespace plait::op
