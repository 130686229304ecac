#include <algorithm>

#include "operator/elementwise/formula.h"
#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/tensor/reduced_axes.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

const Formula& kMultiplication = Formula::Named("Multiplication");
const Formula& kDivision = Formula::Named("Division");
const Formula& kSquareRoot = Formula::Named("SquareRoot");

struct NormParams : dmlc::Parameter<NormParams> {
  int ord;
  Ints axis;
  std::optional<DType> out_dtype;
  bool keepdims;
  PLAIT_PARAMS(NormParams) {
    DMLC_DECLARE_FIELD(ord).set_default(2).set_range(1, 2).describe(
        "1 for the sum of the magnitudes, or 2 for the root of the sum of the squares.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "The axes to reduce; all by default. If none is left, the result has shape (1,).");
    DMLC_DECLARE_FIELD(out_dtype).set_default({}).describe(
        "The result's dtype, if not the input's.");
    DMLC_DECLARE_FIELD(keepdims).set_default(false).describe("Keep reduced axes, with extent 1.");
  }

  ReducedAxes Axes() const { return ReducedAxes::Classic(axis, keepdims); }
};

void Length(const KernelCall& k, const Tensor& x, const Tensor& lengths) {
  Reduce(k, Reduction::kSumOfSquares, x, lengths);
  kSquareRoot.Map(k, lengths, lengths);
}

// No wider type holds the squares of float64, so each set of values is first brought near 1. The
// scale is a power of two, which changes no digit.
void ScaledLength(const KernelCall& k, const Tensor& x, const Tensor& lengths) {
  const Tensor scales = k.Scratch(lengths.shape, DType::kFloat64);
  Reduce(k, Reduction::kSumOfMagnitudes, x, scales);
  double* scale = scales.data<double>();
  ForEach(
      k, scales.size(), PLAIT_BODY(int64_t i) {
        const uint64_t exponent = BitCast<uint64_t>(scale[i]) >> 52 & 0x7ff;
        scale[i] = BitCast<double>((exponent == 0       ? 1
                                    : exponent == 0x7ff ? 0x7fe
                                                        : exponent)
                                   << 52);
      });
  const Tensor scaled = k.Scratch(x.shape, DType::kFloat64);
  if (x.size() > 0) kDivision.Map(k, x, scales, scaled);
  Length(k, scaled, lengths);
  kMultiplication.Map(k, lengths, scales, lengths);
}

// The CPU can look at a plain result, and seldom has to scale. A GPU would have to wait for it.
void LengthOfFloat64(const KernelCall& k, const Tensor& x, const Tensor& lengths) {
  if (k.stream == nullptr) {
    Length(k, x, lengths);
    const double* first = lengths.data<double>();
    const auto is_safe = [](double length) { return length > 0x1p-400 && length < 0x1p500; };
    if (std::all_of(first, first + lengths.size(), is_safe)) return;
  }
  ScaledLength(k, x, lengths);
}

void NormKernel(const NormParams& p, const KernelCall& k) {
  const Tensor x = Converted(k, k.in[0], FloatType(k.in[0].dtype));
  const Tensor y = p.Axes().Aligned(k.out[0], x);
  if (p.ord == 1) return Reduce(k, Reduction::kSumOfMagnitudes, x, y);
  const Tensor lengths = k.Scratch(y.shape, DType::kFloat64);
  k.in[0].dtype == DType::kFloat64 ? LengthOfFloat64(k, x, lengths) : Length(k, x, lengths);
  Store(k, lengths, y);
}

Exprs NormGrad(const NormParams& p, Backward& b) {
  const auto aligned = [&](Expr reduced) {
    const Expr kept = p.Axes().Aligned(reduced, b.x());
    return p.out_dtype ? Call("_cast_like", {Call("broadcast_like", {kept, b.x()}), b.x()}) : kept;
  };
  if (p.ord == 1) return {Call("sign", {b.x()}) * aligned(b.dy())};
  const Expr nonzero = b.y() + Call("_equal_scalar", {b.y()}, {{"scalar", "0"}});
  return {b.x() / aligned(nonzero) * aligned(b.dy())};
}

PLAIT_OP(norm, NormParams)
    .Doc("The norm of the values along some axes, taken as one vector. At 0, its gradient is 0.")
    .Input("data", "An array of any shape.")
    .DTypes(kNumbers)
    .ChannelsLast([](const NormParams& p, int rank) { return p.Axes().Moved("axis", rank); })
    .InferShape([](const NormParams& p, Shapes& s) { s.SetOut(0, p.Axes().Result(s.in(0))); })
    .InferType([](const NormParams& p, Types& t) { TypeOrThatOfInput(p.out_dtype, t); })
    .Gradient(NormGrad)
    .Dual(NormKernel, kTakesHalvesOnGpu);

}  // namespace
}  // namespace plait::op
