#include <algorithm>
#include <cmath>

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/reals.h"

namespace plait::op {
namespace {

struct HistogramParams : dmlc::Parameter<HistogramParams> {
  std::optional<int64_t> bin_cnt;
  std::optional<Reals> range;
  PLAIT_PARAMS(HistogramParams) {
    DMLC_DECLARE_FIELD(bin_cnt).set_default({}).describe("The number of equal bins, if no `bins`.");
    DMLC_DECLARE_FIELD(range).set_default({}).describe("Their first and last edges.");
  }
};

void CheckHistogram(const HistogramParams& p) {
  PLAIT_CHECK(p.bin_cnt.has_value() == p.range.has_value(), "bin_cnt and range go together");
  if (!p.bin_cnt) return;
  PLAIT_CHECK(*p.bin_cnt > 0 && *p.bin_cnt <= INT32_MAX, "bin_cnt must be from 1 to ", INT32_MAX,
              ", got ", *p.bin_cnt);
  const Reals& range = *p.range;
  PLAIT_CHECK(range.size() == 2 && range[0] <= range[1] && std::isfinite(range[1] - range[0]),
              "range must be two finite numbers, the lower first, got ", FormatAttr(range));
}

void HistogramShape(const HistogramParams& p, Shapes& s) {
  if (p.bin_cnt) {
    s.SetOut(1, {*p.bin_cnt + 1});
  } else {
    s.SetIn(1, {Shape::kUnknown});
    s.Tie(1, 1);
  }
  const int64_t edges = s.out(1)[0];
  if (edges == Shape::kUnknown) return;
  PLAIT_CHECK(edges >= 2, "there must be at least 2 edges, got ", edges);
  s.SetOut(0, {edges - 1});
}

void HistogramType(const HistogramParams& p, Types& t) {
  t.SetOut(0, DType::kInt64);
  t.Tie(0, 1);
  if (!p.bin_cnt) t.Tie(1, 1);
}

template <typename T>
void WriteEqualEdges(const Reals& range, const KernelCall& k) {
  const double margin = range[0] == range[1] ? 0.5 : 0;
  const double low = range[0] - margin;
  const double high = range[1] + margin;
  const int64_t bins = k.out[0].size();
  const double width = (high - low) / static_cast<double>(bins);
  T* edges = k.out[1].data<T>();
  ForEach(
      k, bins + 1, PLAIT_BODY(int64_t i) {
        edges[i] = Convert<T>(i == bins ? high : low + static_cast<double>(i) * width);
      });
}

// The last bin that starts at or below `x`, or -1 if `x` is outside them all.
template <typename T>
PLAIT_HOST_DEVICE int64_t FindBin(Widened<T> x, const T* edges, int64_t bins) {
  const auto edge = [&](int64_t i) { return Convert<Widened<T>>(edges[i]); };
  if (!(x >= edge(0) && x <= edge(bins))) return -1;

  // Bins are mostly equal, and then this guess saves the search.
  const auto low = static_cast<double>(edge(0));
  const double part = (static_cast<double>(x) - low) / (static_cast<double>(edge(bins)) - low);
  const auto guess = Convert<int64_t>(part * static_cast<double>(bins));
  if (guess >= 0 && guess < bins && edge(guess) <= x && x < edge(guess + 1)) return guess;

  int64_t bin = 0;
  for (int64_t left = bins; left > 1; left -= left / 2) {
    bin += edge(bin + left / 2) <= x ? left / 2 : 0;
  }
  return bin;
}

// Each part of the input has counts of its own, so that threads can share the work.
template <typename T>
void Histogram(const HistogramParams& p, const KernelCall& k) {
  p.range ? WriteEqualEdges<T>(*p.range, k) : Store(k, k.in[1], k.out[1]);
  const int64_t size = k.in[0].size();
  const int64_t bins = k.out[0].size();
  const int64_t parts = std::clamp<int64_t>(size / std::max(kGrain, 8 * bins), 1, 64);
  const int64_t length = CeilDiv(size, parts);
  const Tensor partial = k.Scratch({parts, bins}, DType::kInt64);
  Fill(k, partial, 0);

  const T* x = k.in[0].data<T>();
  const T* edges = k.out[1].data<T>();
  int64_t* counts = partial.data<int64_t>();
  Scatter(
      k, {parts, length}, PLAIT_BODY(int64_t part, int64_t i) {
        if (part * length + i >= size) return;
        const int64_t bin = FindBin(Convert<Widened<T>>(x[part * length + i]), edges, bins);
        if (bin >= 0) AddTo(counts[part * bins + bin], int64_t{1});
      });
  Reduce(k, Reduction::kSum, partial, k.out[0]);
}

PLAIT_OP(_histogram, HistogramParams)
    .Doc("Counts the values in each bin. A bin holds its lower edge, and the last holds both.")
    .Input("data", "An array of any shape. NaN and values beyond the edges are not counted.")
    .OptionalInput("bins", "The edges, in rising order.",
                   [](const HistogramParams& p) { return !p.bin_cnt; })
    .Output("output0", "The counts, in int64.")
    .Output("output1", "The edges, in the data's dtype.")
    .Check(CheckHistogram)
    .DTypes(kNumbers)
    .InferShape(HistogramShape)
    .InferType(HistogramType)
    .ZeroGradient()
    .Dual(PLAIT_BY_TYPE(kNumbers, in[0], Histogram), kTakesHalves);

}  // namespace
}  // namespace plait::op
