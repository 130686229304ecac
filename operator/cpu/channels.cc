#include "operator/cpu/channels.h"

#include "base/arithmetic.h"
#include "base/parallel.h"
#include "operator/cpu/past_cache.h"
#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/channels.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/channel_walks.h"
#include "operator/cpu/epilogue_tile.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

/// The places of the coefficients in a walk.
enum Place { kCenter, kScale, kShift, kSlope, kOffset };

template <typename T>
void SumDeviationsOf(const Channels& block, int64_t first, int64_t last, const T* x,
                     const T* centers, Moments* moments) {
  Sum<T, 1>(block, first, last, {centers}, moments,
            [x](int64_t at, int64_t lanes, auto coefficient) HWY_ATTR {
              const Vec<T> deviation = Vec<T>::Load(x + at, lanes) - coefficient(kCenter);
              return Term<T>{deviation, deviation};
            });
}

/// That needs whole, aligned vectors.
template <typename T>
bool GoesPastCache(const Channels& block, const MapCall<T>& call) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  return block.inner == 1 && block.total % kLanes == 0 && block.first % kLanes == 0 &&
         block.count % kLanes == 0 &&
         block.outer * block.total * int64_t{sizeof(T)} >= kPastCacheBytes &&
         reinterpret_cast<uintptr_t>(call.y) % sizeof(Vec<T>) == 0 && call.y != call.x &&
         call.y != call.residual;
}

template <typename T>
void MapSlice(const Channels& block, int64_t first, int64_t last, const MapCall<T>& call) {
  using V = Vec<T>;
  const V low = call.clamp.low, high = call.clamp.high;
  const bool streams = GoesPastCache(block, call);
  Walk<T, 3>(block, first, last, {call.map.centers, call.map.scales, call.map.shifts},
             [=](int64_t at, int64_t lanes, auto coefficient) HWY_ATTR {
               const V deviation = V::Load(call.x + at, lanes) - coefficient(kCenter);
               V y = MulAdd(deviation, coefficient(kScale), coefficient(kShift));
               if (call.residual != nullptr) y += V::Load(call.residual + at, lanes);
               y = Bounded(y, low, high);
               streams ? hn::Stream(y.raw, typename V::Tag(), call.y + at)
                       : y.Store(call.y + at, lanes);
             });
  if (streams) FinishStoresPastCache();
}

/// The gradient as the weight. The map rounds as in `MapSlice`, so the two clamp the same items.
template <typename T, typename Coefficient>
HWY_INLINE Term<T> Load(const MapGradient<T>& from, int64_t at, int64_t lanes,
                        const Coefficient& coefficient) {
  using V = Vec<T>;
  const V deviation = V::Load(from.x + at, lanes) - coefficient(kCenter);
  V dy = V::Load(from.dy + at, lanes);
  if (from.other_dy != nullptr) dy += V::Load(from.other_dy + at, lanes);
  const V y = from.y != nullptr ? V::Load(from.y + at, lanes)
                                : MulAdd(deviation, coefficient(kScale), coefficient(kShift));
  if (from.clamp.is_relu) return {hn::IfThenElseZero(y > T(0), dy.raw), deviation};
  const auto is_below = y < from.clamp.low;
  return {hn::IfThenZeroElse(hn::Or(is_below, y > from.clamp.high), dy.raw), deviation};
}

template <typename T>
void SumGradientOf(const Channels& block, int64_t first, int64_t last,
                   const MapGradient<T>& gradient, T* kept, Moments* moments) {
  const ChannelMap<T>& map = gradient.map;
  Sum<T, 3>(block, first, last, {map.centers, map.scales, map.shifts}, moments,
            [=](int64_t at, int64_t lanes, auto coefficient) HWY_ATTR {
              const Term<T> term = Load(gradient, at, lanes, coefficient);
              if (kept != nullptr) term.weight.Store(kept + at, lanes);
              return term;
            });
}

template <typename T>
void MapSliceBack(const Channels& block, int64_t first, int64_t last,
                  const MapGradient<T>& gradient, const T* slopes, const T* offsets, T* dx) {
  const ChannelMap<T>& map = gradient.map;
  Walk<T, 5>(block, first, last, {map.centers, map.scales, map.shifts, slopes, offsets},
             [=](int64_t at, int64_t lanes, auto coefficient) HWY_ATTR {
               const auto [weight, deviation] = Load(gradient, at, lanes, coefficient);
               const Vec<T> direct = MulAdd(weight, coefficient(kScale), coefficient(kOffset));
               MulAdd(deviation, coefficient(kSlope), direct).Store(dx + at, lanes);
             });
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {
namespace {

constexpr int64_t kSliceItems = 4 * kGrain;

/// How many items of each channel one thread takes.
int64_t SliceSize(const Channels& block) { return CeilDiv(kSliceItems, block.count); }

/// Calls `sum(first, last, moments)` on slices of the last `size` items, and adds them in order.
std::vector<Moments> SumSlices(const Channels& block, int64_t size,
                               FunctionRef<void(int64_t, int64_t, Moments*)> sum) {
  const int64_t slice = SliceSize(block);
  std::vector<Moments> moments(std::max<int64_t>(CeilDiv(size, slice), 1) * block.count);
  ParallelFor(size, slice, [&](int64_t first, int64_t last) {
    sum(block.size() - last, block.size() - first, &moments[first / slice * block.count]);
  });
  for (size_t start = block.count; start < moments.size(); start += block.count) {
    for (int64_t c = 0; c < block.count; ++c) {
      moments[c].first += moments[start + c].first;
      moments[c].second += moments[start + c].second;
    }
  }
  moments.resize(block.count);
  return moments;
}

}  // namespace

void ForEachChannelBlock(const Shape& shape, int axis, FunctionRef<void(const Channels&)> body) {
  const int64_t outer = shape.Product(0, axis);
  const int64_t inner = shape.Product(axis + 1, shape.rank());
  // Shorter stretches of memory than this would waste the prefetcher's work.
  const int64_t shortest_run = inner == 1 ? 2048 : 256;
  const int64_t grain =
      std::max(GrainFor(outer * inner), CeilDiv(shortest_run, std::max<int64_t>(inner, 1)));
  ParallelFor(shape[axis], grain, [&](int64_t first, int64_t last) {
    body({outer, shape[axis], inner, first, last - first});
  });
}

template <typename T>
std::vector<Moments> SumDeviations(const Channels& block, int64_t size, const T* x,
                                   const T* centers) {
  return SumSlices(block, size, [&](int64_t first, int64_t last, Moments* moments) {
    PLAIT_SIMD(SumDeviationsOf<T>)(block, first, last, x, centers, moments);
  });
}

template <typename T>
void MapChannels(const Channels& block, const MapCall<T>& call) {
  ParallelFor(block.size(), SliceSize(block), [&](int64_t first, int64_t last) {
    PLAIT_SIMD(MapSlice<T>)(block, first, last, call);
  });
}

template <typename T>
std::vector<Moments> SumGradient(const Channels& block, const MapGradient<T>& gradient, T* kept) {
  return SumSlices(block, block.size(), [&](int64_t first, int64_t last, Moments* moments) {
    PLAIT_SIMD(SumGradientOf<T>)(block, first, last, gradient, kept, moments);
  });
}

template <typename T>
void MapGradientBack(const Channels& block, const MapGradient<T>& gradient, const T* slopes,
                     const T* offsets, T* dx) {
  ParallelFor(block.size(), SliceSize(block), [&](int64_t first, int64_t last) {
    PLAIT_SIMD(MapSliceBack<T>)(block, first, last, gradient, slopes, offsets, dx);
  });
}

template std::vector<Moments> SumDeviations(const Channels&, int64_t, const float*, const float*);
template std::vector<Moments> SumDeviations(const Channels&, int64_t, const double*, const double*);
template void MapChannels(const Channels&, const MapCall<float>&);
template void MapChannels(const Channels&, const MapCall<double>&);
template std::vector<Moments> SumGradient(const Channels&, const MapGradient<float>&, float*);
template std::vector<Moments> SumGradient(const Channels&, const MapGradient<double>&, double*);
template void MapGradientBack(const Channels&, const MapGradient<float>&, const float*,
                              const float*, float*);
template void MapGradientBack(const Channels&, const MapGradient<double>&, const double*,
                              const double*, double*);

}  // namespace plait::op
#endif
