// The formulas of `normalization_loops.cc`, with a team of threads for each line.

#include "operator/gpu_kernel.h"
#include "operator/nn/lines.cuh"
#include "operator/nn/normalization.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"

namespace plait::cuda {
namespace {

using op::ElementsIfAny;
using op::Normalization;
using op::NormalizationFields;

/// A sum of terms, and of those times the items' distances from the center.
template <typename Real>
struct Sums {
  __device__ void Add(Real term, Real distance) {
    plain += term;
    weighted += term * distance;
  }
  __device__ Sums operator+(Sums other) const {
    return {plain + other.plain, weighted + other.weighted};
  }

  Real plain;
  Real weighted;
};

template <typename Real>
struct Statistics {
  template <typename T>
  __device__ Real Normalized(T item) const {
    return (Convert<Real>(item) - center - offset) * inverse;
  }

  Real center;
  Real offset;
  Real inverse;
};

/// The data of a call, and what is the same for all its lines.
template <typename T, typename Real = Widened<T>>
struct Data {
  Data(const Normalization& given, const Tensor& data)
      : how(given), x(data.data<T>()), sample(how.sample()), share(Real(how.share())) {}

  /// The item of gamma or beta for place `i` of a line.
  __device__ Real Parameter(const T* items, int64_t line, int64_t i, Real otherwise) const {
    if (!how.centers()) return otherwise;
    return Convert<Real>(items[how.scaling == Normalization::kByPlace ? i : line % how.period]);
  }

  /// Measures a line, and meanwhile calls `also(offset, place, distance from the center)`.
  template <typename Also>
  __device__ Statistics<Real> Measure(const Team& team, int64_t line, Also also) const {
    Real center = 0;
    if (how.centers()) {
      const int64_t start = StartOfLine(how.shape, line);
      team.Share(sample,
                 [&](int64_t i) { center += Convert<Real>(x[start + i * how.shape.inner]); });
      center = team.Sum(center) / Real(sample);
    }
    Sums<Real> sums{0, 0};
    ShareLine(team, how.shape, line, [&](int64_t at, int64_t i) {
      const Real distance = Convert<Real>(x[at]) - center;
      sums.Add(distance, distance);
      also(at, i, distance);
    });
    sums = team.Sum(sums);
    const Real offset = how.centers() ? sums.plain * share : 0;
    const Real variance = op::Max(sums.weighted * share - offset * offset, Real(0));
    return {center, offset, 1 / std::sqrt(variance + Real(how.eps))};
  }

  Normalization how;
  const T* x;
  int64_t sample;
  Real share;
};

template <typename T>
void Normalize(const Normalization& how, const KernelCall& k) {
  using Real = Widened<T>;
  const Data<T> data(how, k.in[0]);
  const T* gamma = ElementsIfAny<T>(k.in, 1);
  const T* beta = ElementsIfAny<T>(k.in, 2);
  T* y = k.out[0].data<T>();
  T* mean = ElementsIfAny<T>(k.out, 1);
  T* deviation = ElementsIfAny<T>(k.out, 2);
  ForEachLine(*k.stream, how.shape, [=] __device__(const Team& team, int64_t line) {
    const Statistics<Real> s = data.Measure(team, line, [](int64_t, int64_t, Real) {});
    if (mean != nullptr && team.leads()) {
      mean[line] = Convert<T>(s.center + s.offset);
      deviation[line] = Convert<T>(1 / s.inverse);
    }
    ShareLine(team, data.how.shape, line, [&](int64_t at, int64_t i) {
      y[at] = Convert<T>(s.Normalized(data.x[at]) * data.Parameter(gamma, line, i, 1) +
                         data.Parameter(beta, line, i, 0));
    });
  });
}

/// Each thread sums one place of a run of lines, so that neighbours read neighbouring items.
template <typename T, typename Real>
void SumByPlace(Stream& stream, const Data<T>& data, const T* dy, const Statistics<Real>* measured,
                int64_t run, const Tensor& gamma_sums, const Tensor& beta_sums) {
  const op::AxisSplit shape = data.how.shape;
  const int64_t lines = data.how.lines();
  const T* x = data.x;
  Real* gamma_terms = gamma_sums.data<Real>();
  Real* beta_terms = beta_sums.data<Real>();
  ForEach(stream, gamma_sums.size(), [=] __device__(int64_t job) {
    const int64_t first = job / shape.length * run;
    Sums<Real> sums{0, 0};
    for (int64_t line = first; line < op::Min(first + run, lines); ++line) {
      const int64_t at = StartOfLine(shape, line) + job % shape.length * shape.inner;
      sums.Add(Convert<Real>(dy[at]), measured[line].Normalized(x[at]));
    }
    gamma_terms[job] = sums.weighted;
    beta_terms[job] = sums.plain;
  });
}

template <typename T>
void NormalizeGrad(const Normalization& how, const KernelCall& k) {
  using Real = Widened<T>;
  constexpr int64_t kRun = 32;
  const bool by_place = how.scaling == Normalization::kByPlace;
  const bool by_line = how.scaling == Normalization::kByLine;
  const int64_t rows = by_place ? CeilDiv(how.lines(), kRun) : how.lines() / how.period;
  const Shape terms{how.centers() ? rows : 0, how.period};
  const DType real = kIsHalf<T> ? DType::kFloat32 : k.in[0].dtype;
  const Tensor gamma_sums = k.Scratch(terms, real);
  const Tensor beta_sums = k.Scratch(terms, real);
  auto* measured = k.Scratch<Statistics<Real>>(by_place ? how.lines() : 0);

  const Data<T> data(how, k.in[1]);
  const T* dy = k.in[0].data<T>();
  const T* gamma = ElementsIfAny<T>(k.in, 2);
  T* dx = k.out[0].data<T>();
  Real* gamma_terms = gamma_sums.data<Real>();
  Real* beta_terms = beta_sums.data<Real>();
  ForEachLine(*k.stream, how.shape, [=] __device__(const Team& team, int64_t line) {
    // A gamma that the whole line shares is applied last.
    const auto scaled = [&](int64_t at, int64_t i) {
      return Convert<Real>(dy[at]) * (by_place ? Convert<Real>(gamma[i]) : Real(1));
    };
    Sums<Real> sums{0, 0};
    const Statistics<Real> s = data.Measure(team, line, [&](int64_t at, int64_t i, Real distance) {
      sums.Add(scaled(at, i), distance);
    });
    sums = team.Sum(sums);
    const Real sum_g = data.how.centers() ? sums.plain : 0;
    const Real sum_gz = (sums.weighted - s.offset * sum_g) * s.inverse;
    if (by_place && team.leads()) measured[line] = s;
    if (by_line && team.leads()) {
      gamma_terms[line] = sum_gz;
      beta_terms[line] = sum_g;
    }
    const Real factor = by_line ? s.inverse * data.Parameter(gamma, line, 0, 1) : s.inverse;
    ShareLine(team, data.how.shape, line, [&](int64_t at, int64_t i) {
      const Real shared = (sum_g + s.Normalized(data.x[at]) * sum_gz) * data.share;
      dx[at] = Convert<T>((scaled(at, i) - shared) * factor);
    });
  });
  if (!how.centers()) return;
  if (by_place) SumByPlace(*k.stream, data, dy, measured, kRun, gamma_sums, beta_sums);
  op::Reduce(k, op::Reduction::kSum, gamma_sums, k.out[1]);
  op::Reduce(k, op::Reduction::kSum, beta_sums, k.out[2]);
}

void NormalizeGpu(const NormalizationFields& p, const KernelCall& k) {
  Dispatch<kFloats>(k.in[0].dtype,
                    [&](auto tag) { Normalize<PLAIT_TYPE(tag)>(p.Over(k.in[0].shape), k); });
}

void NormalizeGradGpu(const NormalizationFields& p, const KernelCall& k) {
  if (k.in[0].size() == 0) {
    for (const Tensor& gradient : k.out) op::Fill(k, gradient, 0);
    return;
  }
  Dispatch<kFloats>(k.in[0].dtype,
                    [&](auto tag) { NormalizeGrad<PLAIT_TYPE(tag)>(p.Over(k.in[0].shape), k); });
}

PLAIT_GPU_KERNEL(LayerNorm, NormalizationFields, NormalizeGpu, kTakesHalves);
PLAIT_GPU_KERNEL(GroupNorm, NormalizationFields, NormalizeGpu, kTakesHalves);
PLAIT_GPU_KERNEL(InstanceNorm, NormalizationFields, NormalizeGpu, kTakesHalves);
PLAIT_GPU_KERNEL(L2Normalization, NormalizationFields, NormalizeGpu, kTakesHalves);
PLAIT_GPU_KERNEL(_normalization_grad, NormalizationFields, NormalizeGradGpu, kTakesHalves);

}  // namespace
}  // namespace plait::cuda
