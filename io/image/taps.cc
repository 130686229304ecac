#include "io/image/taps.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/per_thread.h"

namespace plait::io {
namespace {

// Keeps an edge that should fall on a whole number from rounding to just below it.
constexpr double kNudge = 1e-7;

int64_t Floor(double x) {
  const auto whole = static_cast<int64_t>(x);
  return whole - (x < static_cast<double>(whole) ? 1 : 0);
}

double Sinc(double x) { return x == 0 ? 1 : std::sin(M_PI * x) / (M_PI * x); }

int64_t KernelWidth(Filter filter, double step) {
  constexpr int64_t kWidths[] = {1, 2, 4, 0, 8};
  return filter == Filter::kArea ? 1 - Floor(-step) : kWidths[static_cast<int>(filter)];
}

/// The weight, up to a factor, of a source pixel whose centre is `x` >= 0 from the target's.
double Weigh(Filter filter, double x, double step) {
  constexpr double kA = -0.75;
  switch (filter) {
    case Filter::kLinear:
      return 1 - x;
    case Filter::kCubic:
      return x <= 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : kA * (((x - 5) * x + 8) * x - 4);
    case Filter::kArea:
      return std::clamp((step + 1) / 2 - x, 0.0, std::min(step, 1.0));
    case Filter::kLanczos:
      return Sinc(x) * Sinc(x / 4);
    default:
      return 1;
  }
}

struct Scratch {
  std::vector<double> weights;
};

}  // namespace

void Taps::Plan(Filter filter, Stride stride, int64_t source_size, int64_t target_size,
                bool reverses) {
  const double step = stride.step;
  if (step == 1 && stride.origin == std::floor(stride.origin)) filter = Filter::kNearest;
  const auto first_centre_from = [&](double position) {
    const double i = std::ceil((position - stride.origin) / step - 0.5);
    return static_cast<int64_t>(std::clamp(i, 0.0, static_cast<double>(target_size)));
  };
  const int64_t begin = first_centre_from(0);
  const int64_t end = first_centre_from(static_cast<double>(source_size));
  first = reverses ? target_size - end : begin;
  count = end - begin;

  // Taps beyond the source's ends fall on its outermost pixels.
  const int64_t reach = KernelWidth(filter, step);
  width = std::min(reach, source_size);
  const auto centre_of = [&](int64_t i) { return stride.origin + (begin + i + 0.5) * step; };
  const auto lowest_tap = [&](int64_t i) {
    const bool is_box = filter == Filter::kNearest || filter == Filter::kArea;
    return is_box ? Floor(centre_of(i) - step / 2 + kNudge) : Floor(centre_of(i) + 0.5) - reach / 2;
  };
  const auto start_of = [&](int64_t i) {
    return std::clamp<int64_t>(lowest_tap(i), 0, source_size - width);
  };
  source_first = count > 0 ? start_of(0) : 0;
  source_count = count > 0 ? start_of(count - 1) + width - source_first : 1;

  const int64_t padded = RoundUp(count, kPadding);
  starts.assign(padded, 0);
  weights.assign(padded * width, 0);
  std::vector<double>& sums = PerThread<Scratch>().weights;
  sums.resize(count > 0 ? reach : 0);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t lowest = lowest_tap(i);
    const int64_t start = start_of(i);
    const int64_t place = reverses ? count - 1 - i : i;
    starts[place] = static_cast<int32_t>(start - source_first);
    double sum = 0;
    for (int64_t k = 0; k < reach; ++k) {
      sums[k] = sum += Weigh(filter, std::abs(lowest + k + 0.5 - centre_of(i)), step);
    }
    // Rounding the running sums, and not each weight, keeps the total exact.
    const double scale = (1 << kWeightBits) / sum;
    for (int64_t k = 0, before = 0; k < reach; ++k) {
      const int64_t tap = std::clamp<int64_t>(lowest + k, 0, source_size - 1) - start;
      const int64_t through = Floor(sums[k] * scale + 0.5);
      weights[tap * padded + place] += static_cast<int16_t>(through - before);
      before = through;
    }
  }
}

}  // namespace plait::io
