// The operators `_random_pdf_x`, which evaluate a distribution at samples, and their gradients.

#include <vector>

#include "operator/common_rules.h"
#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/random/densities.h"

namespace plait::op {
namespace {

/// One evaluation costs about as much as this many elements of light work.
constexpr int64_t kWork = 32;

struct DensityParams : dmlc::Parameter<DensityParams> {
  bool is_log;
  PLAIT_PARAMS(DensityParams) {
    DMLC_DECLARE_FIELD(is_log).set_default(false).describe("Gives the logarithm.");
  }
};

/// The factor that turns slopes of the logarithm into gradients.
PLAIT_HOST_DEVICE double Outer(double dy, double log_density, bool is_log) {
  return is_log ? dy : dy * Exp(log_density);
}

void CheckLeads(const Shape& parameters, const Shape& samples) {
  const int rank = parameters.rank();
  PLAIT_CHECK(rank <= samples.rank() && parameters == Extents(samples, 0, rank),
              "the samples' shape must start with the distributions', ", parameters, ", got ",
              samples);
}

/// A distribution of numbers, with one or two parameters.
template <typename Density>
struct OfNumbers {
  static Shape ResultShape(const Shape& sample, const Shape& parameter) {
    CheckLeads(parameter, sample);
    return sample;
  }

  template <typename T>
  static void Evaluate(const DensityParams& p, const KernelCall& k) {
    const int64_t rows = k.in[1].size();
    const int64_t columns = k.in[0].size() / rows;
    const T* x = k.in[0].data<T>();
    const T* first = k.in[1].data<T>();
    const T* second = k.in[k.in.size() - 1].data<T>();
    T* y = k.out[0].data<T>();
    const bool is_log = p.is_log;
    const auto body = PLAIT_BODY(int64_t row, int64_t column) {
      const int64_t i = row * columns + column;
      const double log_density = Density::LogAt(x[i], first[row], second[row]);
      y[i] = static_cast<T>(is_log ? log_density : Exp(log_density));
    };
    ForEach(k, {rows, columns}, body, kWork);
  }

  template <typename T>
  static void Differentiate(const DensityParams& p, const KernelCall& k) {
    const int64_t rows = k.in[2].size();
    const int64_t size = k.in[1].size();
    const int64_t columns = size / rows;
    const T* dy = k.in[0].data<T>();
    const T* x = k.in[1].data<T>();
    const T* first = k.in[2].data<T>();
    const T* second = k.in[k.in.size() - 1].data<T>();
    T* dx = k.out[0].data<T>();
    T* terms = k.Scratch<T>(2 * size);
    const bool is_log = p.is_log;
    const auto body = PLAIT_BODY(int64_t row, int64_t column) {
      const int64_t i = row * columns + column;
      const double log_density = Density::LogAt(x[i], first[row], second[row]);
      const double outer = Outer(dy[i], log_density, is_log);
      Slopes slopes{0, 0, 0};
      if (log_density != kImpossible) slopes = Density::SlopesAt(x[i], first[row], second[row]);
      dx[i] = static_cast<T>(outer * slopes.sample);
      terms[i] = static_cast<T>(outer * slopes.first);
      terms[size + i] = static_cast<T>(outer * slopes.second);
    };
    ForEach(k, {rows, columns}, body, kWork);
    for (size_t i = 1; i < k.out.size(); ++i) {
      const Tensor& sums = k.out[i];
      Reduce(k, Reduction::kSum, {terms + (i - 1) * size, {rows, columns}, sums.dtype},
             {sums.address, {rows, 1}, sums.dtype});
    }
  }
};

/// The distribution whose samples, like its parameter, are vectors along the last axis.
struct Dirichlet {
  static Shape ResultShape(const Shape& sample, const Shape& alpha) {
    const auto length = [](const Shape& x) { return x.rank() > 0 ? x[x.rank() - 1] : 0; };
    PLAIT_CHECK(length(alpha) > 0 && length(alpha) == length(sample),
                "the last axes must have one length, of at least 1");
    const Shape points = Extents(sample, 0, sample.rank() - 1);
    CheckLeads(Extents(alpha, 0, alpha.rank() - 1), points);
    return points.rank() == 0 ? Shape{1} : points;
  }

  template <typename T>
  static void Evaluate(const DensityParams& p, const KernelCall& k) {
    const AxisSplit split = SplitAt(k.in[1].shape, -1);
    const int64_t length = split.length;
    const int64_t points = k.out[0].size() / split.outer;
    const T* x = k.in[0].data<T>();
    const T* alpha = k.in[1].data<T>();
    T* y = k.out[0].data<T>();
    const bool is_log = p.is_log;
    const auto body = PLAIT_BODY(int64_t row, int64_t point) {
      const int64_t i = row * points + point;
      const double log_density = LogDirichletDensity(x + i * length, alpha + row * length, length);
      y[i] = static_cast<T>(is_log ? log_density : Exp(log_density));
    };
    ForEach(k, {split.outer, points}, body, kWork * length);
  }

  template <typename T>
  static void Differentiate(const DensityParams& p, const KernelCall& k) {
    const AxisSplit split = SplitAt(k.in[2].shape, -1);
    const int64_t length = split.length;
    const int64_t points = k.in[0].size() / split.outer;
    const Tensor all_terms = k.Scratch({split.outer, points, length}, k.in[0].dtype);
    const T* dy = k.in[0].data<T>();
    const T* samples = k.in[1].data<T>();
    const T* alphas = k.in[2].data<T>();
    T* dx = k.out[0].data<T>();
    T* terms = all_terms.data<T>();
    const bool is_log = p.is_log;
    const auto body = PLAIT_BODY(int64_t row, int64_t point) {
      const int64_t start = (row * points + point) * length;
      const T* x = samples + start;
      const T* alpha = alphas + row * length;
      const double log_density = LogDirichletDensity(x, alpha, length);
      const double outer = Outer(dy[row * points + point], log_density, is_log);
      const bool possible = log_density != kImpossible;
      double total = 0;
      for (int64_t i = 0; i < length; ++i) total += alpha[i];
      const double shared = Digamma(total);
      for (int64_t i = 0; i < length; ++i) {
        const double of_alpha = shared + Log<double>(x[i]) - Digamma<double>(alpha[i]);
        dx[start + i] = static_cast<T>(possible ? outer * LogPowerSlope(x[i], alpha[i] - 1.0) : 0);
        terms[start + i] = static_cast<T>(possible ? outer * of_alpha : 0);
      }
    };
    ForEach(k, {split.outer, points}, body, kWork * length);
    Reduce(k, Reduction::kSum, all_terms,
           {k.out[1].address, {split.outer, 1, length}, k.out[1].dtype});
  }
};

/// The result's shape, as far as it is known, where the sample is input `sample` and the parameters
/// follow it.
template <typename Family>
Shape InferResult(Shapes& s, int sample) {
  const int last = s.num_inputs() - 1;
  s.SetIn(last, s.in(sample + 1));
  s.SetIn(sample + 1, s.in(last));
  if (!s.in(sample).known() || !s.in(last).known()) return Shape::Unknown();
  return Family::ResultShape(s.in(sample), s.in(last));
}

template <typename Family>
void GradShape(const DensityParams&, Shapes& s) {
  s.SetIn(0, InferResult<Family>(s, 1));
  for (int i = 0; i < s.num_outputs(); ++i) s.Tie(i + 1, i);
}

struct Named {
  const char* name;
  const char* doc;
};

template <typename Family>
bool Register(const std::string& name, const std::vector<Named>& parameters) {
  const std::string grad_name = "_" + name + "_pdf_grad";
  PLAIT_OP_BUILDER<DensityParams> density(("_random_pdf_" + name).c_str());
  PLAIT_OP_BUILDER<DensityParams> grad(grad_name.c_str());
  density.Input("sample", "Its leading axes choose the distribution. It may have more.");
  grad.Input("grad", "The gradient of the result.")
      .Input("sample", "The samples.")
      .Output("sample", "Their gradient.");
  for (const Named& parameter : parameters) {
    density.Input(parameter.name, parameter.doc);
    grad.Input(parameter.name, parameter.doc).Output(parameter.name, "Its gradient.");
  }

  density.Alias(("random_pdf_" + name).c_str())
      .Doc(("The density or mass of each " + name + " distribution at its samples.").c_str())
      .DTypes(kFloats)
      .InferShape([](const DensityParams&, Shapes& s) { s.SetOut(0, InferResult<Family>(s, 0)); })
      .Gradient(
          [grad_name](const DensityParams&, Backward& b) { return ApplyGradient(grad_name, b); })
      .Dual(PLAIT_BY_TYPE(kReals, in[0], Family::template Evaluate));
  grad.Doc(("The gradients of random_pdf_" + name + ". They are 0 outside the support.").c_str())
      .DTypes(kFloats)
      .InferShape(GradShape<Family>)
      .Dual(PLAIT_BY_TYPE(kReals, in[0], Family::template Differentiate));
  return true;
}

const bool registered =
    Register<OfNumbers<UniformDensity>>(
        "uniform", {{"low", "The least value."}, {"high", "The greatest value."}}) &&
    Register<OfNumbers<NormalDensity>>(
        "normal", {{"mu", "The mean."}, {"sigma", "The standard deviation."}}) &&
    Register<OfNumbers<GammaDensity>>(
        "gamma", {{"alpha", "The shape parameter."},
                  {"beta", "The rate: the reciprocal of what sample_gamma takes."}}) &&
    Register<OfNumbers<ExponentialDensity>>("exponential", {{"lam", "The rate."}}) &&
    Register<OfNumbers<PoissonDensity>>("poisson", {{"lam", "The mean."}}) &&
    Register<OfNumbers<NegativeBinomialDensity>>(
        "negative_binomial",
        {{"k", "The number of successes."}, {"p", "The chance of success in each trial."}}) &&
    Register<OfNumbers<GeneralizedNegativeBinomialDensity>>(
        "generalized_negative_binomial", {{"mu", "The mean."}, {"alpha", "The dispersion."}}) &&
    Register<Dirichlet>("dirichlet", {{"alpha", "The concentrations, along the last axis."}});

}  // namespace
}  // namespace plait::op
