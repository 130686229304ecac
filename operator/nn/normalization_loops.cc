// Each line is read twice: once for all its sums, and again, from the cache, for its results. The
// gradient finds the statistics anew in its own first pass, which costs less than the loads beside
// it and is exact where a 16-bit copy of them would not be.

#include "operator/cpu/simd.h"
#include "operator/nn/normalization.h"
#include "operator/primitives.h"

#define HWY_TARGET_INCLUDE "operator/nn/normalization_loops.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/lines.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {
namespace {

template <typename T, int kCount>
struct Sums {
  HWY_INLINE Sums() { PLAIT_UNROLL for (Vec<T>& sum : of) sum = T(0); }
  HWY_INLINE void Add(const Sums& other) {
    PLAIT_UNROLL for (int j = 0; j < kCount; ++j) of[j] += other.of[j];
  }

  Vec<T> of[kCount];
};

/// Has `add(place, lanes, i, sums)` add each vector's terms. Two sets of sums hide the latency of
/// an addition, and starting them again for each block keeps a long line's rounding errors small.
template <typename T, int kCount, typename Line, typename Add>
HWY_INLINE Sums<T, kCount> SumLine(const Line& line, Add add) {
  constexpr int64_t kPair = 2 * Line::kStep;
  const auto into = [&](Sums<T, kCount>& sums) HWY_ATTR {
    return [&](int64_t at, int64_t lanes, int64_t i) HWY_ATTR { add(at, lanes, i, sums.of); };
  };
  Sums<T, kCount> totals;
  const int64_t paired = line.length / kPair * kPair;
  for (int64_t i = 0; i < paired;) {
    Sums<T, kCount> even, odd;
    for (const int64_t end = std::min(paired, i + 128 * kPair); i < end; i += kPair) {
      line.Visit(i, into(even));
      line.Visit(i + Line::kStep, into(odd));
    }
    even.Add(odd);
    totals.Add(even);
  }
  line.ForEach(into(totals), paired);
  PLAIT_UNROLL for (Vec<T>& total : totals.of) total = Line::Sum(total);
  return totals;
}

template <typename T>
HWY_INLINE Vec<T> ZeroBeyond(int64_t lanes, Vec<T> x) {
  if (HWY_LIKELY(lanes == Vec<T>::kLanes)) return x;
  return hn::IfThenElseZero(hn::FirstN(typename Vec<T>::Tag(), lanes), x.raw);
}

/// What is the same for every line of a call.
template <typename T>
struct Setting {
  explicit Setting(const Normalization& how)
      : centers(how.centers()),
        sample(how.sample()),
        sample_share(T(1) / T(sample)),
        share(T(how.share())),
        eps(T(how.eps)) {}

  bool centers;
  int64_t sample;
  T sample_share;
  T share;
  T eps;
};

/// A line's mean is `center + offset`. Apart, the two keep digits that their sum would lose.
template <typename T>
struct Statistics {
  using V = Vec<T>;

  template <typename Line>
  HWY_INLINE Statistics(const Setting<T>& setting, Line line, const T* data) : x(data), center(0) {
    if (!setting.centers) return;
    line.length = setting.sample;
    const auto add = [&](int64_t at, int64_t lanes, int64_t, V* sums)
                         HWY_ATTR { sums[0] += V::Load(x + at, lanes); };
    center = SumLine<T, 1>(line, add).of[0] * setting.sample_share;
  }

  /// Adds to the two sums that `Finish` takes, and returns the items less the center.
  HWY_INLINE V Add(int64_t at, int64_t lanes, V* sums) const {
    const V distance = ZeroBeyond(lanes, V::Load(x + at, lanes) - center);
    sums[0] += distance;
    sums[1] = MulAdd(distance, distance, sums[1]);
    return distance;
  }

  HWY_INLINE void Finish(const Setting<T>& setting, const V* sums) {
    offset = setting.centers ? sums[0] * setting.share : V(0);
    deviation = Sqrt(Max(sums[1] * setting.share - offset * offset, V(0)) + setting.eps);
    inverse = V(1) / deviation;
  }

  HWY_INLINE V Normalized(int64_t at, int64_t lanes) const {
    return (V::Load(x + at, lanes) - center - offset) * inverse;
  }

  const T* x;
  V center;
  V offset;
  V deviation;
  V inverse;
};

template <typename T>
struct ForwardArrays {
  const T* x;
  const T* gamma;
  const T* beta;
  T* y;
  T* mean;
  T* deviation;
};

template <typename T, typename Line>
[[gnu::flatten]] void ForwardLine(const Normalization& how, const Setting<T> setting,
                                  const ForwardArrays<T> a, const Line line) {
  using V = Vec<T>;
  Statistics<T> s(setting, line, a.x);
  const auto add = [&](int64_t at, int64_t lanes, int64_t, V* sums)
                       HWY_ATTR { s.Add(at, lanes, sums); };
  s.Finish(setting, SumLine<T, 2>(line, add).of);
  if (a.mean != nullptr) {
    line.StoreByLine(s.center + s.offset, a.mean + line.number);
    line.StoreByLine(s.deviation, a.deviation + line.number);
  }

  if (how.scaling == Normalization::kByPlace) {
    return line.ForEach([&](int64_t at, int64_t lanes, int64_t i) HWY_ATTR {
      line.PrefetchNext(a.x + at);
      const V gamma = Line::LoadByPlace(a.gamma + i, lanes);
      const V beta = Line::LoadByPlace(a.beta + i, lanes);
      MulAdd(s.Normalized(at, lanes), gamma, beta).Store(a.y + at, lanes);
    });
  }
  const V gamma = setting.centers ? line.LoadByLine(a.gamma + line.number % how.period) : V(1);
  const V beta = setting.centers ? line.LoadByLine(a.beta + line.number % how.period) : V(0);
  line.ForEach([&](int64_t at, int64_t lanes, int64_t) HWY_ATTR {
    MulAdd(s.Normalized(at, lanes), gamma, beta).Store(a.y + at, lanes);
  });
}

template <typename T>
struct BackwardArrays {
  const T* dy;
  const T* x;
  const T* gamma;
  T* dx;
  /// Terms of the gradients of gamma and beta: one for each line, or sums for each place.
  T* gamma_terms;
  T* beta_terms;
};

// With z the normalised data and g = dy gamma, dx = (g - mean(g) - z mean(g z)) / deviation.
template <bool kByPlace, typename T, typename Line>
[[gnu::flatten]] void BackwardLine(const Normalization& how, const Setting<T> setting,
                                   const BackwardArrays<T> a, const Line line) {
  using V = Vec<T>;
  // A gamma that the whole line shares is applied last.
  const auto scaled = [&](V dy, int64_t lanes, int64_t i) HWY_ATTR {
    return kByPlace ? dy * Line::LoadByPlace(a.gamma + i, lanes) : dy;
  };
  Statistics<T> s(setting, line, a.x);
  const auto sums = SumLine<T, 4>(line, [&](int64_t at, int64_t lanes, int64_t i, V* to) HWY_ATTR {
    const V g = scaled(V::Load(a.dy + at, lanes), lanes, i);
    to[2] += g;
    to[3] = MulAdd(g, s.Add(at, lanes, to), to[3]);
  });
  s.Finish(setting, sums.of);
  const V sum_g = setting.centers ? sums.of[2] : V(0);
  const V sum_gz = (sums.of[3] - s.offset * sum_g) * s.inverse;

  V factor = s.inverse;
  if (how.scaling == Normalization::kByLine) {
    factor = factor * line.LoadByLine(a.gamma + line.number % how.period);
    line.StoreByLine(sum_gz, a.gamma_terms + line.number);
    line.StoreByLine(sum_g, a.beta_terms + line.number);
  }
  const V slope = -sum_gz * setting.share;
  const V mean_g = sum_g * setting.share;
  line.ForEach([&](int64_t at, int64_t lanes, int64_t i) HWY_ATTR {
    line.PrefetchNext(a.x + at);
    line.PrefetchNext(a.dy + at);
    const V dy = V::Load(a.dy + at, lanes);
    const V z = s.Normalized(at, lanes);
    (MulAdd(z, slope, scaled(dy, lanes, i) - mean_g) * factor).Store(a.dx + at, lanes);
    if (!kByPlace) return;
    Line::AddByPlace(ZeroBeyond(lanes, dy * z), a.gamma_terms + i, lanes);
    Line::AddByPlace(dy, a.beta_terms + i, lanes);
  });
}

template <typename T>
void Normalize(const Normalization& how, const KernelCall& k) {
  const Setting<T> setting(how);
  const ForwardArrays<T> arrays{k.in[0].data<T>(),          ElementsIfAny<T>(k.in, 1),
                                ElementsIfAny<T>(k.in, 2),  k.out[0].data<T>(),
                                ElementsIfAny<T>(k.out, 1), ElementsIfAny<T>(k.out, 2)};
  Lines<T>(how.shape).ForEachInParallel(
      1, [&](auto line) HWY_ATTR { ForwardLine(how, setting, arrays, line); });
}

template <typename T>
void NormalizeGrad(const Normalization& how, const KernelCall& k) {
  const Setting<T> setting(how);
  const Lines<T> lines(how.shape);
  const bool by_place = how.scaling == Normalization::kByPlace;
  // Each range of lines has sums by place of its own, so ranges are few, and not too short.
  const int64_t fewest = by_place ? std::max<int64_t>(CeilDiv(lines.count(), 128), 16) : 1;
  const int64_t grain = std::max(lines.Grain(2), fewest);
  const int64_t rows = by_place ? CeilDiv(lines.count(), grain) : how.lines() / how.period;
  const Shape terms{how.centers() ? rows : 0, how.period};
  const Tensor gamma_terms = k.Scratch(terms, k.in[0].dtype);
  const Tensor beta_terms = k.Scratch(terms, k.in[0].dtype);

  ParallelFor(lines.count(), grain, [&](int64_t first, int64_t last) HWY_ATTR {
    BackwardArrays<T> a{k.in[0].data<T>(),  k.in[1].data<T>(),     ElementsIfAny<T>(k.in, 2),
                        k.out[0].data<T>(), gamma_terms.data<T>(), beta_terms.data<T>()};
    if (!by_place) {
      return lines.ForEach(first, last,
                           [&](auto line) HWY_ATTR { BackwardLine<false>(how, setting, a, line); });
    }
    for (T** sums : {&a.gamma_terms, &a.beta_terms}) {
      *sums += first / grain * how.period;
      std::fill_n(*sums, how.period, T(0));
    }
    lines.ForEach(first, last,
                  [&](auto line) HWY_ATTR { BackwardLine<true>(how, setting, a, line); });
  });
  if (!how.centers()) return;
  Reduce(k, Reduction::kSum, gamma_terms, k.out[1]);
  Reduce(k, Reduction::kSum, beta_terms, k.out[2]);
}

}  // namespace
}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

void NormalizeCpu(const NormalizationFields& p, const KernelCall& k) {
  Dispatch<kReals>(k.in[0].dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(Normalize<T>)(p.Over(k.in[0].shape), k);
  });
}

void NormalizeGradCpu(const NormalizationFields& p, const KernelCall& k) {
  if (k.in[0].size() == 0) {
    for (const Tensor& gradient : k.out) Fill(k, gradient, 0);
    return;
  }
  Dispatch<kReals>(k.in[0].dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    PLAIT_SIMD(NormalizeGrad<T>)(p.Over(k.in[0].shape), k);
  });
}

}  // namespace plait::op
#endif
