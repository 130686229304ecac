// The primitive that sorts rows, as a merge sort with one thread for each element. An element's
// place in a merged run is its place in its own run plus the number that precede it in the other.
// Runs keep no more than is wanted, so a search for a few gets cheaper with every pass.

#include <algorithm>
#include <utility>

#include "operator/cuda/walk.cuh"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/sort_keys.h"

namespace plait::cuda {
namespace {

// The first runs are ranked by counting.
constexpr int64_t kFirstWidth = 32;

// Each `width` elements of a row make one sorted run, of which `kept` are stored.
struct Runs {
  Runs(int64_t length, int64_t wanted, int64_t width)
      : length(length),
        width(width),
        kept(std::min(width, wanted)),
        per_row(CeilDiv(length, width)) {}

  bool is_last() const { return per_row.value() == 1; }
  int64_t slots_per_row() const { return per_row.value() * kept.value(); }

  __device__ int64_t Start(int64_t row, int64_t run) const {
    return (row * per_row.value() + run) * kept.value();
  }
  // Not positive for a run past the end.
  __device__ int64_t Size(int64_t run) const { return op::Min(kept.value(), length - run * width); }

  int64_t length;
  int64_t width;
  Divisor kept;
  Divisor per_row;
};

template <typename Bits>
struct Entries {
  __device__ void Put(int64_t slot, Bits key, int64_t position) const {
    keys[slot] = key;
    positions[slot] = position;
  }

  Bits* keys;
  int64_t* positions;
};

template <typename Bits>
void Rank(Stream& stream, const Tensor& x, const op::SortKeys<Bits> key, const Runs runs,
          const Entries<Bits> to) {
  const Bits* elements = x.data<Bits>();
  const Divisor length(runs.length);
  ForEach(stream, x.size(), [=] __device__(int64_t i) {
    const Divisor::Result at = length.Divide(i);
    const int64_t own = at.remainder % kFirstWidth;
    const int64_t size = op::Min(kFirstWidth, runs.length - (at.remainder - own));
    const Bits mine = key(elements[i]);
    int64_t place = 0;
    for (int64_t j = 0; j < size; ++j) {
      const Bits other = key(elements[i - own + j]);
      place += other < mine || (other == mine && j < own) ? 1 : 0;
    }
    if (place >= runs.kept.value()) return;
    to.Put(runs.Start(at.quotient, at.remainder / kFirstWidth) + place, mine, at.remainder);
  });
}

template <typename Bits>
void Merge(Stream& stream, int64_t rows, const Runs runs, const Entries<Bits> from,
           const Runs merged, const Entries<Bits> to) {
  ForEach(stream, rows * runs.slots_per_row(), [=] __device__(int64_t slot) {
    const Divisor::Result in_run = runs.kept.Divide(slot);
    const Divisor::Result in_row = runs.per_row.Divide(in_run.quotient);
    const int64_t run = in_row.remainder;
    if (in_run.remainder >= runs.Size(run)) return;

    const Bits mine = from.keys[slot];
    const int64_t others = runs.Start(in_row.quotient, run ^ 1);
    int64_t preceding = 0;
    for (int64_t most = runs.Size(run ^ 1); preceding < most;) {
      const int64_t middle = (preceding + most) / 2;
      const Bits other = from.keys[others + middle];
      if (other < mine || (other == mine && run % 2 == 1)) {
        preceding = middle + 1;
      } else {
        most = middle;
      }
    }
    const int64_t place = in_run.remainder + preceding;
    if (place >= merged.kept.value()) return;
    to.Put(merged.Start(in_row.quotient, run / 2) + place, mine, from.positions[slot]);
  });
}

template <typename Bits>
void SortRowsOf(const KernelCall& k, const Tensor& x, bool descending, const Tensor& positions) {
  const int64_t rows = x.shape[0];
  SmallVector<Runs, 8> passes;
  int64_t slots = 0;
  for (int64_t width = kFirstWidth; passes.empty() || !passes.back().is_last(); width *= 2) {
    passes.emplace_back(x.shape[1], positions.shape[1], width);
    slots = std::max(slots, rows * passes.back().slots_per_row());
  }

  Entries<Bits> from{k.Scratch<Bits>(slots), k.Scratch<int64_t>(slots)};
  Entries<Bits> to{k.Scratch<Bits>(slots), k.Scratch<int64_t>(slots)};
  for (size_t i = 0; i < passes.size(); ++i, std::swap(from, to)) {
    if (passes[i].is_last()) to.positions = positions.data<int64_t>();
    if (i == 0) {
      Rank(*k.stream, x, op::SortKeys<Bits>(x.dtype, descending), passes[0], to);
    } else {
      Merge(*k.stream, rows, passes[i - 1], from, passes[i], to);
    }
  }
}

void SortRowsGpu(const KernelCall& k, const Tensor& x, bool descending, const Tensor& positions) {
  DispatchWidth(SizeOf(x.dtype),
                [&](auto tag) { SortRowsOf<PLAIT_TYPE(tag)>(k, x, descending, positions); });
}
PLAIT_GPU_PRIMITIVE(sort_rows, SortRowsGpu);

}  // namespace
}  // namespace plait::cuda
