// Operators that make evenly spaced values.

#include <cmath>
#include <limits>

#include "operator/for_each.h"
#include "operator/part.h"
#include "operator/primitives.h"
#include "operator/type_rules.h"

namespace plait::op {
namespace {

// Element i is start + (i / repeat) step.
struct Ramp {
  Scalar start;
  Scalar step;
  int64_t repeat = 1;
};

// Python's default step is 1.0, which must not cost a large start its last digits.
bool IsWhole(const Scalar& number) {
  const auto real = number.As<double>();
  return number.is_integer() || (real == std::trunc(real) && std::abs(real) < 0x1p63);
}

template <typename T, typename Number>
void WriteRampIn(const KernelCall& k, const Ramp& ramp) {
  T* y = k.out[0].data<T>();
  const auto start = ramp.start.As<Number>();
  const auto step = ramp.step.As<Number>();
  const int64_t repeat = ramp.repeat;
  const int64_t size = k.out[0].size();
  const auto of_any = PLAIT_BODY(int64_t i) {
    y[i] = Convert<T>(start + static_cast<Number>(repeat > 1 ? i / repeat : i) * step);
  };
  // Vectors can neither divide integers nor convert those of 64 bits.
  const auto of_int32 = PLAIT_BODY(int64_t i) {
    y[i] = Convert<T>(start + static_cast<Number>(static_cast<int32_t>(i)) * step);
  };
  const bool fits = repeat == 1 && size <= std::numeric_limits<int32_t>::max();
  fits ? ForEach(k, size, of_int32) : ForEach(k, size, of_any);
}

// Each element is computed from its position, in float64 or int64, so no error builds up.
void WriteRamp(const KernelCall& k, const Ramp& ramp) {
  if (k.out[0].dtype == DType::kInt64 && IsWhole(ramp.start) && IsWhole(ramp.step)) {
    return WriteRampIn<int64_t, int64_t>(k, ramp);
  }
  Dispatch<kNumbers>(k.out[0].dtype,
                     [&](auto tag) { WriteRampIn<PLAIT_TYPE(tag), double>(k, ramp); });
}

struct ArangeParams : dmlc::Parameter<ArangeParams> {
  Scalar start;
  std::optional<Scalar> stop;
  Scalar step;
  int64_t repeat;
  bool infer_range;
  std::string ctx;
  DType dtype;
  PLAIT_PARAMS(ArangeParams) {
    DMLC_DECLARE_FIELD(start).describe("The first value; or, with no `stop`, the end from 0.");
    DMLC_DECLARE_FIELD(stop).set_default({}).describe("The end, which is not reached.");
    DMLC_DECLARE_FIELD(step).set_default(1).describe("The spacing; not 0.");
    DMLC_DECLARE_FIELD(repeat).set_default(1).set_lower_bound(1).describe("Copies of each value.");
    DMLC_DECLARE_FIELD(infer_range)
        .set_default(false)
        .describe("With no `stop`, begin at `start` and take the length from the graph.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The dtype.");
  }

  Scalar First() const { return stop || infer_range ? start : Scalar(); }
};

// How many steps from `first` stay short of `end`. Whole numbers are counted exactly.
int64_t CountSteps(const Scalar& first, const Scalar& end, const Scalar& step) {
  PLAIT_CHECK(step.As<double>() != 0, "step must not be 0");
  double count = std::ceil((end.As<double>() - first.As<double>()) / step.As<double>());
  if (IsWhole(first) && IsWhole(end) && IsWhole(step)) {
    const __int128_t stride = step.As<int64_t>();
    const __int128_t span = __int128_t{end.As<int64_t>()} - first.As<int64_t>();
    const __int128_t steps = (span + stride + (stride > 0 ? -1 : 1)) / stride;
    count = static_cast<double>(steps);
  }
  PLAIT_CHECK(count < 0x1p53, "there is no counting the steps of ", FormatAttr(step), " from ",
              FormatAttr(first), " to ", FormatAttr(end));
  return count > 0 ? static_cast<int64_t>(count) : 0;
}

void ArangeShape(const ArangeParams& p, Shapes& s) {
  if (p.infer_range && !p.stop) return s.SetOut(0, {Shape::kUnknown});
  const int64_t steps = CountSteps(p.First(), p.stop.value_or(p.start), p.step);
  s.SetOut(0, {CountElements({steps, p.repeat})});
}

void ArangeKernel(const ArangeParams& p, const KernelCall& k) {
  WriteRamp(k, {p.First(), p.step, p.repeat});
}

PLAIT_OP(_arange, ArangeParams)
    .Doc("The values from start towards stop, a step apart.")
    .DTypes(kNumbers)
    .InferShape(ArangeShape)
    .InferType(TypeFromParams<ArangeParams>)
    .Dual(ArangeKernel, kTakesHalves);

struct ArangeLikeParams : dmlc::Parameter<ArangeLikeParams> {
  Scalar start;
  Scalar step;
  int64_t repeat;
  std::string ctx;
  std::optional<int64_t> axis;
  PLAIT_PARAMS(ArangeLikeParams) {
    DMLC_DECLARE_FIELD(start).set_default(0).describe("The first value.");
    DMLC_DECLARE_FIELD(step).set_default(1).describe("The spacing.");
    DMLC_DECLARE_FIELD(repeat).set_default(1).set_lower_bound(1).describe("Copies of each value.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(axis).set_default({}).describe(
        "Make a vector as long as this axis. None takes the whole shape.");
  }
};

void ArangeLikeShape(const ArangeLikeParams& p, Shapes& s) {
  if (!p.axis) return s.Tie(0, 0);
  if (const Shape& x = s.in(0); x.has_rank()) s.SetOut(0, {x[NormalizeAxis(*p.axis, x.rank())]});
}

void ArangeLikeKernel(const ArangeLikeParams& p, const KernelCall& k) {
  WriteRamp(k, {p.start, p.step, p.repeat});
}

PLAIT_OP(_contrib_arange_like, ArangeLikeParams)
    .Doc("Values a step apart, as many as the input has, in its dtype.")
    .Input("data", "Its values are not read.", Port::kShapeOnly)
    .DTypes(kNumbers)
    .InferShape(ArangeLikeShape)
    .ZeroGradient()
    .Dual(ArangeLikeKernel, kTakesHalves);

struct LinspaceParams : dmlc::Parameter<LinspaceParams> {
  Scalar start;
  Scalar stop;
  int64_t num;
  bool endpoint;
  std::string ctx;
  DType dtype;
  PLAIT_PARAMS(LinspaceParams) {
    DMLC_DECLARE_FIELD(start).describe("The first value.");
    DMLC_DECLARE_FIELD(stop).describe("The end.");
    DMLC_DECLARE_FIELD(num).set_lower_bound(0).describe("The number of values.");
    DMLC_DECLARE_FIELD(endpoint).set_default(true).describe("Whether the last value is `stop`.");
    DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");
    DMLC_DECLARE_FIELD(dtype).set_default(DType::kFloat32).describe("The dtype.");
  }
};

void LinspaceKernel(const LinspaceParams& p, const KernelCall& k) {
  const Tensor& y = k.out[0];
  const bool reaches_stop = p.endpoint && p.num > 1;
  const auto steps = static_cast<double>(reaches_stop ? p.num - 1 : p.num);
  WriteRamp(k, {p.start, (p.stop.As<double>() - p.start.As<double>()) / steps});
  if (reaches_stop) Fill(k, PartOf(y, y.size() - 1, {}), p.stop);
}

PLAIT_OP(_linspace, LinspaceParams)
    .Doc("A number of evenly spaced values from start to stop.")
    .DTypes(kNumbers)
    .InferShape([](const LinspaceParams& p, Shapes& s) { s.SetOut(0, {p.num}); })
    .InferType(TypeFromParams<LinspaceParams>)
    .Dual(LinspaceKernel, kTakesHalves);

}  // namespace
}  // namespace plait::op
