// Conversions between dtypes.

#include <algorithm>

#include "operator/primitives.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

struct CastParams : dmlc::Parameter<CastParams> {
  DType dtype;
  PLAIT_PARAMS(CastParams) { DMLC_DECLARE_FIELD(dtype).describe("The result's dtype."); }
};

template <typename Params>
Exprs CastGrad(const Params&, Backward& b) {
  return {Call("_cast_like", {b.dy(), b.x()})};
}

template <typename Params>
void CastKernel(const Params&, const KernelCall& k) {
  Store(k, k.in[0], k.out[0], k.req[0]);
}

PLAIT_OP(Cast, CastParams)
    .Alias("cast")
    .Doc("Converts to another dtype. Floats truncate to integers, and integers wrap.")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .InferType([](const CastParams& p, Types& t) { t.SetOut(0, p.dtype); })
    .Gradient(CastGrad<CastParams>)
    .Portable(CastKernel<CastParams>, kAccumulates | kTakesHalves);

PLAIT_OP(_cast_like, NoParams)
    .Doc("Converts to another array's dtype.")
    .Input("data", "An array of any shape.")
    .Input("like", "Has the same shape, and gives the dtype.", Port::kShapeOnly)
    .InferType([](const NoParams&, Types& t) { t.Tie(1, 0); })
    .Gradient(CastGrad<NoParams>)
    .Portable(CastKernel<NoParams>, kAccumulates | kTakesHalves);

PLAIT_OP(amp_cast, CastParams)
    .Doc("Converts floats to another dtype, for mixed precision. Other arrays keep theirs.")
    .Elementwise()
    .Input("data", "An array of any shape.")
    .InferType([](const CastParams& p, Types& t) {
      if (t.in(0) != DType::kUnknown) t.SetOut(0, Contains(kFloats, t.in(0)) ? p.dtype : t.in(0));
    })
    .Gradient(CastGrad<CastParams>)
    .Portable(CastKernel<CastParams>, kAccumulates | kTakesHalves);

struct MulticastParams : dmlc::Parameter<MulticastParams> {
  int num_outputs;
  bool cast_narrow;
  PLAIT_PARAMS(MulticastParams) {
    DMLC_DECLARE_FIELD(num_outputs).set_lower_bound(1).describe("The number of arrays.");
    DMLC_DECLARE_FIELD(cast_narrow)
        .set_default(false)
        .describe("Whether the narrowest dtype wins.");
  }
};

void MulticastType(const MulticastParams& p, Types& t) {
  const auto has = [&](DType dtype) {
    return std::find(t.inputs().begin(), t.inputs().end(), dtype) != t.inputs().end();
  };
  if (has(DType::kUnknown)) return;
  const DType narrowest = has(DType::kFloat16)    ? DType::kFloat16
                          : has(DType::kBFloat16) ? DType::kBFloat16
                                                  : DType::kFloat32;
  // Neither of the 16-bit floats holds the other's values.
  const bool are_mixed = has(DType::kFloat32) || (has(DType::kFloat16) && has(DType::kBFloat16));
  const DType common = are_mixed && !p.cast_narrow ? DType::kFloat32 : narrowest;
  for (int i = 0; i < p.num_outputs; ++i) {
    t.SetOut(i, Contains(kHalves | SetOf({DType::kFloat32}), t.in(i)) ? common : t.in(i));
  }
}

int CountOf(const MulticastParams& p) { return p.num_outputs; }

PLAIT_OP(amp_multicast, MulticastParams)
    .Doc(
        "Converts the float16, bfloat16 and float32 arrays among several to the widest of their "
        "dtypes. Other arrays keep theirs.")
    .InputGroups("data", "Arrays of any shapes.", {{"data", "One of them."}}, CountOf)
    .OutputList("The arrays, converted.", CountOf)
    .InferShape([](const MulticastParams& p, Shapes& s) {
      for (int i = 0; i < p.num_outputs; ++i) s.Tie(i, i);
    })
    .InferType(MulticastType)
    .Gradient([](const MulticastParams& p, Backward& b) {
      Exprs gradients(p.num_outputs);
      for (int i = 0; i < p.num_outputs; ++i) {
        if (b.has_dy(i)) gradients[i] = Call("_cast_like", {b.dy(i), b.x(i)});
      }
      return gradients;
    })
    .Portable(
        [](const MulticastParams& p, const KernelCall& k) {
          for (int i = 0; i < p.num_outputs; ++i) Store(k, k.in[i], k.out[i], k.req[i]);
        },
        kSkipsNull | kAccumulates | kTakesHalves);

}  // namespace
}  // namespace plait::op
