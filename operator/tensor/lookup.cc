#include "operator/tensor/lookup.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "operator/cpu/past_cache.h"
#include "operator/cpu/rows.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

// Further along a row, the processor's own prefetching has taken over.
constexpr int64_t kMostPrefetched = 256;
// A row of this many bytes is mostly whole cache lines, and is worth a decision of its own.
constexpr int64_t kLongRow = 1024;

void Foresee(const std::byte* row, int64_t bytes) {
  Prefetch(row, std::min(bytes, kMostPrefetched));
}

// Calls `body` with a row's bytes: as a constant if they are few, so that a copy is one
// instruction.
template <typename Body>
void WithRowBytes(const Lookup& lookup, DType dtype, Body body) {
  const int64_t bytes = lookup.table.inner * SizeOf(dtype);
  if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) return body(bytes);
  DispatchWidth(
      bytes, [&](auto tag) { body(std::integral_constant<int64_t, sizeof(PLAIT_TYPE(tag))>()); });
}

template <typename Bytes>
void Gather(const Lookup& lookup, const std::byte* table, std::byte* selection, Bytes bytes,
            bool past_cache) {
  const int64_t count = lookup.count;
  const auto gather_range = [&](int64_t first, int64_t last) {
    const int64_t* places = lookup.places;
    for (int64_t outer = first / count; outer * count < last; ++outer) {
      const std::byte* from = table + outer * lookup.table.length * bytes;
      std::byte* to = selection + outer * count * bytes;
      const int64_t end = std::min(count, last - outer * count);
      for (int64_t i = std::max<int64_t>(first - outer * count, 0); i < end; ++i) {
        if (std::is_integral_v<Bytes> && i + kRowsAhead < end) {
          Foresee(from + places[i + kRowsAhead] * bytes, bytes);
        }
        if (places[i] == kNowhere) {
          std::memset(to + i * bytes, 0, bytes);
        } else if (std::is_integral_v<Bytes> && past_cache) {
          CopyPastCache(from + places[i] * bytes, to + i * bytes, bytes);
        } else {
          std::memcpy(to + i * bytes, from + places[i] * bytes, bytes);
        }
      }
    }
    if (past_cache) FinishStoresPastCache();
  };
  ParallelFor(lookup.table.outer * count, GrainFor(lookup.table.inner), gather_range);
}

// Into how many shares to deal the places of one table, a power of two. Whoever takes a share reads
// every index, so the rows must be long enough to pay for that.
int64_t CountShares(const Lookup& lookup) {
  constexpr int64_t kMostShares = 16;
  constexpr int64_t kElementsPerShare = 16;
  const auto [outer, length, inner] = lookup.table;
  const int64_t most = std::min({CeilDiv(kMostShares, outer), inner / kElementsPerShare + 1,
                                 lookup.count * inner / kGrain, length});
  int64_t shares = 1;
  while (shares * 2 <= most) shares *= 2;
  return shares;
}

// Calls `write(row of the table, row of the selection, i)` for each index i. One thread has all the
// rows for a place, in their order, so the result is the same however the places are dealt. They
// are dealt in turn, because the frequent words of a vocabulary are neighbours.
template <typename Bytes, typename Write>
void Scatter(const Lookup& lookup, const Tensor& selection, const Tensor& table, Bytes bytes,
             Write write) {
  if (selection.size() == 0) return;
  const int64_t shares = CountShares(lookup);
  const int64_t mask = INT64_MIN | (shares - 1);  // The sign keeps `kNowhere` out of every share.
  const auto write_share = [&](int64_t outer, int64_t share) {
    constexpr int64_t kBatch = 1024;
    const int64_t* places = lookup.places;
    const std::byte* from = selection.bytes() + outer * lookup.count * bytes;
    std::byte* to = table.bytes() + outer * lookup.table.length * bytes;
    for (int64_t first = 0; first < lookup.count; first += kBatch) {
      int64_t own[kBatch];
      int64_t owned = 0;
      for (int64_t i = first; i < std::min(first + kBatch, lookup.count); ++i) {
        own[owned] = i;  // Without a branch, which would be a toss-up.
        owned += (places[i] & mask) == share ? 1 : 0;
      }
      for (int64_t j = 0; j < owned; ++j) {
        if (j + kRowsAhead < owned) Foresee(to + places[own[j + kRowsAhead]] * bytes, bytes);
        write(to + places[own[j]] * bytes, from + own[j] * bytes, own[j]);
      }
    }
  };
  const int64_t grain = GrainFor(lookup.count * lookup.table.inner / shares);
  ParallelFor(lookup.table.outer * shares, grain, [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) write_share(task / shares, task % shares);
  });
}

// Zeroes the rows that no index names, and flags the first index that names each of the others.
const bool* ClearUnnamedRows(const KernelCall& k, const Lookup& lookup, const Tensor& table,
                             int64_t bytes) {
  const int64_t length = lookup.table.length;
  bool* is_named = k.Scratch<bool>(length);
  bool* is_first = k.Scratch<bool>(lookup.count);
  std::fill_n(is_named, length, false);
  for (int64_t i = 0; i < lookup.count; ++i) {
    const int64_t place = lookup.places[i];
    is_first[i] = place != kNowhere && !std::exchange(is_named[place], true);
  }
  const auto clear = [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      if (!is_named[row % length]) std::memset(table.bytes() + row * bytes, 0, bytes);
    }
  };
  ParallelFor(lookup.table.outer * length, GrainFor(lookup.table.inner), clear);
  return is_first;
}

}  // namespace

void GatherRows(const KernelCall&, const Lookup& lookup, const Tensor& table,
                const Tensor& selection) {
  WithRowBytes(lookup, table.dtype, [&](auto bytes) {
    const bool past_cache = bytes >= kLongRow && GoesPastCache(selection, {});
    Gather(lookup, table.bytes(), selection.bytes(), bytes, past_cache);
  });
}

void SetRows(const KernelCall&, const Lookup& lookup, const Tensor& selection,
             const Tensor& table) {
  WithRowBytes(lookup, table.dtype, [&](auto bytes) {
    Scatter(
        lookup, selection, table, bytes,
        [bytes](std::byte* to, const std::byte* from, int64_t) { std::memcpy(to, from, bytes); });
  });
}

void SumRows(const KernelCall& k, const Lookup& lookup, const Tensor& selection,
             const Tensor& table, Req req) {
  const int64_t inner = lookup.table.inner;
  const int64_t bytes = inner * SizeOf(table.dtype);
  const bool* is_first = nullptr;
  if (req == Req::kWrite && bytes >= kLongRow) {
    is_first = ClearUnnamedRows(k, lookup, table, bytes);
  } else if (req == Req::kWrite) {
    Fill(k, table, 0);
  }
  Dispatch<kReals>(table.dtype, [&](auto tag) {
    using T = PLAIT_TYPE(tag);
    const auto add = [=](std::byte* to, const std::byte* from, int64_t index) {
      if (is_first != nullptr && is_first[index]) {
        std::memcpy(to, from, bytes);
        return;
      }
      T* __restrict sums = reinterpret_cast<T*>(to);
      const T* __restrict terms = reinterpret_cast<const T*>(from);
      for (int64_t i = 0; i < inner; ++i) sums[i] += terms[i];
    };
    Scatter(lookup, selection, table, bytes, add);
  });
}

}  // namespace plait::op
