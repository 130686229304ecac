// Operators that draw from a distribution. Each has three: `_random_x` takes its parameters as
// attributes, `_random_x_like` too but with the shape of an array, and `_sample_x` as arrays.

#include <array>
#include <cmath>
#include <limits>

#include "operator/attr_checks.h"
#include "operator/primitives.h"
#include "operator/random/sample.h"
#include "operator/random/samplers.h"

namespace plait::op {
namespace {

/// One parameter of a distribution.
struct Setting {
  const char* attribute;
  /// Its name as an input.
  const char* input;
  double initial;
  const char* doc;
};

void CheckPositive(const char* name, double value) {
  PLAIT_CHECK(value > 0, name, " must be positive, got ", value);
}

void CheckNotNegative(const char* name, double value) {
  PLAIT_CHECK(value >= 0, name, " must be 0 or more, got ", value);
}

// A distribution has a name, a sampler, one or two parameters, and a check of them as attributes.

struct Distribution {
  static constexpr DTypeSet kKernelTypes = kReals;
  static constexpr const char* kShortAlias = nullptr;
};

struct Uniform : Distribution {
  static constexpr auto kName = "uniform";
  static constexpr auto kShortAlias = kName;
  static constexpr auto kDoc = "Draws uniformly from [low, high)";
  // Narrowing afterwards could round a value up to `high`.
  static constexpr DTypeSet kKernelTypes = kFloats;
  template <typename T>
  using Sampler = UniformSampler<T>;
  static constexpr std::array kSettings = {
      Setting{"low", "low", 0, "The least value."},
      Setting{"high", "high", 1, "The bound that values stay below."}};
  static void Check(double low, double high) {
    PLAIT_CHECK(low <= high && std::isfinite(high - low),
                "low and high must bound a finite range, got ", low, " and ", high);
  }
};

struct Normal : Distribution {
  static constexpr auto kName = "normal";
  static constexpr auto kShortAlias = kName;
  static constexpr auto kDoc = "Draws from a normal distribution";
  template <typename T>
  using Sampler = NormalSampler<T>;
  static constexpr std::array kSettings = {Setting{"loc", "mu", 0, "The mean."},
                                           Setting{"scale", "sigma", 1, "The standard deviation."}};
  static void Check(double, double scale) {
    CheckNotNegative("scale, the standard deviation,", scale);
  }
};

struct Gamma : Distribution {
  static constexpr auto kName = "gamma";
  static constexpr auto kDoc = "Draws from the gamma distribution of mean alpha * beta";
  template <typename T>
  using Sampler = GammaSampler<T>;
  static constexpr std::array kSettings = {Setting{"alpha", "alpha", 1, "The shape parameter."},
                                           Setting{"beta", "beta", 1, "The scale."}};
  static void Check(double alpha, double beta) {
    CheckPositive("alpha", alpha);
    CheckPositive("beta", beta);
  }
};

struct Exponential : Distribution {
  static constexpr auto kName = "exponential";
  static constexpr auto kDoc = "Draws from the exponential distribution of mean 1 / lam";
  template <typename T>
  using Sampler = ExponentialSampler<T>;
  static constexpr std::array kSettings = {Setting{"lam", "lam", 1, "The rate."}};
  static void Check(double lam, double) { CheckPositive("lam", lam); }
};

struct Poisson : Distribution {
  static constexpr auto kName = "poisson";
  static constexpr auto kDoc = "Draws counts from a Poisson distribution";
  template <typename T>
  using Sampler = PoissonSampler<T>;
  static constexpr std::array kSettings = {Setting{"lam", "lam", 1, "The mean."}};
  static void Check(double lam, double) { CheckNotNegative("lam", lam); }
};

struct NegativeBinomial : Distribution {
  static constexpr auto kName = "negative_binomial";
  static constexpr auto kDoc = "Draws the number of failures before success number k";
  template <typename T>
  using Sampler = NegativeBinomialSampler<T>;
  static constexpr std::array kSettings = {
      Setting{"k", "k", 1, "The number of successes, which need not be whole."},
      Setting{"p", "p", 1, "The chance of success in each trial."}};
  static void Check(double k, double p) {
    CheckNotNegative("k", k);
    PLAIT_CHECK(p > 0 && p <= 1, "p must be above 0 and at most 1, got ", p);
  }
};

struct GeneralizedNegativeBinomial : Distribution {
  static constexpr auto kName = "generalized_negative_binomial";
  static constexpr auto kDoc = "Draws negative binomial counts of variance mu + alpha * mu^2";
  template <typename T>
  using Sampler = GeneralizedNegativeBinomialSampler<T>;
  static constexpr std::array kSettings = {
      Setting{"mu", "mu", 1, "The mean."},
      Setting{"alpha", "alpha", 1, "The dispersion. 0 gives a Poisson distribution."}};
  static void Check(double mu, double alpha) {
    CheckNotNegative("mu", mu);
    CheckNotNegative("alpha", alpha);
  }
};

/// The value of one parameter in each row of the output.
struct Argument {
  PLAIT_HOST_DEVICE double operator[](int64_t row) const { return rows ? rows[row] : value; }

  double value = 0;
  /// If there are any, these replace `value`.
  const double* rows = nullptr;
};

template <typename Sampler>
struct ByArguments {
  PLAIT_HOST_DEVICE Sampler operator()(int64_t row) const { return {first[row], second[row]}; }

  Argument first;
  Argument second;
};

template <typename D>
void Draw(const KernelCall& k, int64_t rows, Argument first, Argument second) {
  const Tensor& y = k.out[0];
  Dispatch<D::kKernelTypes>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    using Sampler = typename D::template Sampler<T>;
    Sample(k, y.data<T>(), {rows, y.size() / rows}, ByArguments<Sampler>{first, second});
  });
}

// The forms that take attributes.

struct ValueFields {
  double operator[](int index) const { return values[index].As<double>(); }

  Scalar values[2];
};

#define PLAIT_DECLARE_VALUE_FIELDS(D)                                   \
  for (size_t i = 0; i < D::kSettings.size(); ++i) {                    \
    const Setting& setting = D::kSettings[i];                           \
    auto& field = this->DECLARE(manager, setting.attribute, values[i]); \
    field.set_default(setting.initial).describe(setting.doc);           \
  }

template <typename D>
void CheckValues(const ValueFields& p) {
  D::Check(p[0], p[1]);
}

template <typename D>
void DrawByValues(const ValueFields& p, const KernelCall& k) {
  Draw<D>(k, 1, {p[0]}, {p[1]});
}

/// The attributes that describe a new array. They follow those of the distribution.
struct ArrayFields {
  Ints shape;
  std::string ctx;
  std::optional<DType> dtype;
};

#define PLAIT_DECLARE_ARRAY_FIELDS()                                                          \
  DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape; by default that of `out`."); \
  DMLC_DECLARE_FIELD(ctx).set_default("").describe("Accepted from MXNet's files; unused.");   \
  DMLC_DECLARE_FIELD(dtype).set_default({}).describe("By default that of `out`, else 32-bit.")

void ArrayShape(const ArrayFields& p, Shapes& s) { s.SetOut(0, ZeroAsUnknown(p.shape)); }

template <DType kDefault>
void ArrayType(const ArrayFields& p, Types& t) {
  if (p.dtype || t.out(0) == DType::kUnknown) t.SetOut(0, p.dtype.value_or(kDefault));
}

template <typename D>
struct NewParams : ValueFields, ArrayFields, dmlc::Parameter<NewParams<D>> {
  PLAIT_PARAMS(NewParams) {
    PLAIT_DECLARE_VALUE_FIELDS(D);
    PLAIT_DECLARE_ARRAY_FIELDS();
  }
};

template <typename D>
struct LikeParams : ValueFields, dmlc::Parameter<LikeParams<D>> {
  PLAIT_PARAMS(LikeParams) { PLAIT_DECLARE_VALUE_FIELDS(D); }
};

// The form that takes arrays.

struct SampleParams : ArrayFields, dmlc::Parameter<SampleParams> {
  PLAIT_PARAMS(SampleParams) {
    DMLC_DECLARE_FIELD(shape).set_default({}).describe("The shape to draw from each distribution.");
    DMLC_DECLARE_FIELD(dtype).set_default({}).describe("By default that of `out`, else float32.");
  }
};

void SampleShape(const SampleParams& p, Shapes& s) {
  CheckShapeAttr(p.shape);
  const int last = s.num_inputs() - 1;
  s.SetIn(last, s.in(0));
  s.SetIn(0, s.in(last));
  if (!s.in(0).has_rank()) return;
  Shape y = s.in(0);
  for (const int64_t extent : p.shape) y.push_back(extent);
  s.SetOut(0, y);
}

void SampleType(const SampleParams& p, Types& t) {
  ArrayType<DType::kFloat32>(p, t);
  PLAIT_CHECK(Contains(kFloats, t.out(0)), "the result's dtype must be ", kFloats, ", got ",
              t.out(0));
  const int last = t.num_inputs() - 1;
  if (t.in(last) == DType::kUnknown) t.SetIn(last, t.in(0));
}

template <typename D>
void DrawByArrays(const SampleParams&, const KernelCall& k) {
  Argument arguments[2];
  for (size_t i = 0; i < k.in.size(); ++i) {
    arguments[i].rows = Converted(k, k.in[i], DType::kFloat64).data<double>();
  }
  Draw<D>(k, k.in[0].size(), arguments[0], arguments[1]);
}

template <typename D>
bool Register() {
  const KernelTraits traits = D::kKernelTypes == kFloats ? kTakesHalves : kPlainKernel;
  const std::string name = D::kName;
  const std::string doc = D::kDoc;

  PLAIT_OP_BUILDER<NewParams<D>> fresh(("_random_" + name).c_str());
  if (D::kShortAlias != nullptr) fresh.Alias(D::kShortAlias);
  fresh.Alias(("random_" + name).c_str())
      .Doc((doc + ".").c_str())
      .Check(CheckValues<D>)
      .DTypes(kFloats)
      .InferShape(ArrayShape)
      .InferType(ArrayType<DType::kFloat32>)
      .Random()
      .Dual(DrawByValues<D>, traits);

  PLAIT_OP_BUILDER<LikeParams<D>>(("_random_" + name + "_like").c_str())
      .Doc((doc + ", in the shape and dtype of an array.").c_str())
      .Input("data", "Gives the shape and the dtype.", Port::kShapeOnly)
      .Check(CheckValues<D>)
      .DTypes(kFloats)
      .ZeroGradient()
      .Random()
      .Dual(DrawByValues<D>, traits);

  PLAIT_OP_BUILDER<SampleParams> sample(("_sample_" + name).c_str());
  for (const Setting& setting : D::kSettings) sample.Input(setting.input, setting.doc);
  sample.Alias(("sample_" + name).c_str())
      .Doc((doc + ", for each element of the inputs. `shape` follows their axes.").c_str())
      .InferShape(SampleShape)
      .InferType(SampleType)
      .ZeroGradient()
      .Random()
      .Dual(DrawByArrays<D>, traits);
  return true;
}

const bool registered = Register<Uniform>() && Register<Normal>() && Register<Gamma>() &&
                        Register<Exponential>() && Register<Poisson>() &&
                        Register<NegativeBinomial>() && Register<GeneralizedNegativeBinomial>();

struct RandintParams : ArrayFields, dmlc::Parameter<RandintParams> {
  int64_t low;
  int64_t high;
  PLAIT_PARAMS(RandintParams) {
    DMLC_DECLARE_FIELD(low).describe("The least value.");
    DMLC_DECLARE_FIELD(high).describe("One more than the greatest value.");
    PLAIT_DECLARE_ARRAY_FIELDS();
  }
};

void CheckRandint(const RandintParams& p) {
  PLAIT_CHECK(p.low < p.high, "low must be less than high, got ", p.low, " and ", p.high);
}

void RandintType(const RandintParams& p, Types& t) {
  ArrayType<DType::kInt32>(p, t);
  Dispatch<kIntegers>(t.out(0), [&](auto tag) {
    using Limits = std::numeric_limits<PLAIT_TYPE(tag)>;
    PLAIT_CHECK(p.low >= Limits::min() && p.high - 1 <= Limits::max(), t.out(0),
                " cannot hold every value from ", p.low, " to ", p.high - 1);
  });
}

template <typename T>
void Randint(const RandintParams& p, const KernelCall& k) {
  const InEveryRow<RandintSampler<T>> sampler{{p.low, p.high}};
  Sample(k, k.out[0].data<T>(), {1, k.out[0].size()}, sampler);
}

PLAIT_OP(_random_randint, RandintParams)
    .Alias("random_randint")
    .Doc("Draws integers uniformly from low to high - 1.")
    .Check(CheckRandint)
    .DTypes(kIntegers)
    .InferShape(ArrayShape)
    .InferType(RandintType)
    .Random()
    .Dual(PLAIT_BY_TYPE(kIntegers, out[0], Randint));

}  // namespace
}  // namespace plait::op
