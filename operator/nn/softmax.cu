#include <limits>

#include "operator/nn/cuda/softmax.h"
#include "operator/nn/lines.cuh"
#include "operator/primitives.h"
#include "operator/scalar_math.h"

namespace plait::cuda {
namespace {

template <typename T>
void Forward(Stream& stream, const op::Softmax& how, const T* x, T* y) {
  using Real = Widened<T>;
  const auto scale = static_cast<Real>(std::abs(how.scale));
  const Real sign = how.scale < 0 ? -1 : 1;
  ForEachLine(stream, how.shape, [=] __device__(const Team& team, int64_t line) {
    constexpr Real kMasked = -std::numeric_limits<Real>::infinity();
    const auto each_score = [&](auto body) {
      ShareLine(team, how.shape, line, [&](int64_t at, int64_t i) {
        body(at, i < how.Kept(line) ? Convert<Real>(x[at]) * sign : Real(kMasked));
      });
    };
    Real largest = kMasked;
    each_score([&](int64_t, Real score) { largest = op::Max(largest, score); });
    largest = team.Reduce(largest, [](Real a, Real b) { return op::Max(a, b); });
    const Real shift = largest == kMasked ? 0 : largest;

    Real total = 0;
    each_score([&](int64_t, Real score) { total += std::exp((score - shift) * scale); });
    // The largest value contributes 1, so only a wholly masked line has less.
    total = op::Max(team.Sum(total), Real(1));

    const Real log_total = std::log(total);
    const Real factor = 1 / total;
    each_score([&](int64_t at, Real score) {
      const Real shifted = (score - shift) * scale;
      y[at] = Convert<T>(how.log ? shifted - log_total : std::exp(shifted) * factor);
    });
  });
}

template <typename T>
void Backward(Stream& stream, const op::Softmax& how, const T* dy, const T* y, T* dx) {
  using Real = Widened<T>;
  const auto scale = static_cast<Real>(how.scale);
  ForEachLine(stream, how.shape, [=] __device__(const Team& team, int64_t line) {
    Real total = 0;
    ShareLine(team, how.shape, line, [&](int64_t at, int64_t) {
      total += Convert<Real>(dy[at]) * (how.log ? 1 : Convert<Real>(y[at]));
    });
    total = team.Sum(total);
    ShareLine(team, how.shape, line, [&](int64_t at, int64_t) {
      const auto grad = Convert<Real>(dy[at]);
      const auto result = Convert<Real>(y[at]);
      dx[at] =
          Convert<T>((how.log ? grad - std::exp(result) * total : (grad - total) * result) * scale);
    });
  });
}

template <typename T, typename Real>
void GradFromProbabilities(Stream& stream, Real scale, int64_t size, const T* y, const Real* label,
                           T* dx) {
  ForEach(stream, size, [=] __device__(int64_t i) {
    dx[i] = Convert<T>((Convert<Real>(y[i]) - label[i]) * scale);
  });
}

/// The count stays on the GPU.
template <typename Real>
const int64_t* CountValid(const KernelCall& k, const Real* label, int64_t labels, Real ignored) {
  const Tensor flags = k.Scratch({labels}, DType::kInt64);
  const Tensor count = k.Scratch({1}, DType::kInt64);
  auto* is_valid = flags.data<int64_t>();
  ForEach(*k.stream, labels, [=] __device__(int64_t i) { is_valid[i] = label[i] != ignored; });
  op::Reduce(k, op::Reduction::kSum, flags, count);
  return count.data<int64_t>();
}

// A label that is no class matches none.
template <typename T, typename Real>
void GradFromClasses(const KernelCall& k, const CrossEntropy& loss, const T* y, const Real* labels,
                     T* dx) {
  const op::AxisSplit shape = loss.shape;
  const auto ignored = static_cast<Real>(loss.ignored_label);
  const auto scale = static_cast<Real>(loss.scale);
  const Real moved = shape.length > 1 ? static_cast<Real>(loss.smoothing) : 0;
  const Real elsewhere = moved / static_cast<Real>(std::max<int64_t>(shape.length - 1, 1));
  const int64_t count = shape.outer * shape.inner;
  const int64_t* valid = loss.averages_valid ? CountValid(k, labels, count, ignored) : nullptr;
  ForEach(*k.stream, count * shape.length, [=] __device__(int64_t i) {
    const int64_t slice = i / shape.inner;
    const Real label = labels[slice / shape.length * shape.inner + i % shape.inner];
    const Real target = Convert<int64_t>(label) == slice % shape.length ? 1 - moved : elsewhere;
    const Real factor = valid != nullptr ? scale / Real(op::Max<int64_t>(*valid, 1)) : scale;
    const bool skips = loss.uses_ignore && label == ignored;
    dx[i] = Convert<T>(skips ? 0 : (Convert<Real>(y[i]) - target) * factor);
  });
}

}  // namespace

void SoftmaxForward(const KernelCall& k, const op::Softmax& how, const Tensor& x, const Tensor& y) {
  Dispatch<kFloats>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    Forward<T>(*k.stream, how, x.data<T>(), y.data<T>());
  });
}

void SoftmaxBackward(const KernelCall& k, const op::Softmax& how, const Tensor& dy, const Tensor& y,
                     const Tensor& dx) {
  Dispatch<kFloats>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    Backward<T>(*k.stream, how, dy.data<T>(), y.data<T>(), dx.data<T>());
  });
}

void CrossEntropyGrad(const KernelCall& k, const CrossEntropy& loss, const Tensor& y,
                      const Tensor& label, const Tensor& dx) {
  Dispatch<kFloats>(y.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    using Real = Widened<T>;
    if (label.shape == y.shape) {
      GradFromProbabilities<T, Real>(*k.stream, static_cast<Real>(loss.scale), y.size(),
                                     y.data<T>(), label.data<Real>(), dx.data<T>());
    } else {
      GradFromClasses<T, Real>(k, loss, y.data<T>(), label.data<Real>(), dx.data<T>());
    }
  });
}

}  // namespace plait::cuda
