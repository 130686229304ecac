#include "operator/cpu/micro_kernel.h"

#include "operator/cpu/prefetcher.h"
#include "operator/cpu/simd.h"
#include "operator/cpu/transpose.h"

#define HWY_TARGET_INCLUDE "operator/cpu/micro_kernel.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/epilogue_tile.h"
#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

template <typename T>
constexpr int64_t kWidth = 2 * Vec<T>::kLanes;

// This much of a panel stays in the first-level cache while all the rows pass over it.
constexpr int64_t kPanelBytes = 20 << 10;

/// A stretch of the depth, for one to three vectors of columns.
template <typename T>
struct Strip {
  Indexed<T> a;
  Rows<const T> panels;  // One row for each panel.
  Rows<T> c;
  Epilogue<T> epilogue;
  int64_t last_lanes;  // The columns in the last vector.
  const T* next;       // The stretch of panel that is needed after this one.
  Prefetcher* upcoming;
};

/// A walk through memory that is needed soon. Weights that serve few rows come from main memory,
/// and would keep the first tile waiting if the tiles before it had not asked for them.
struct Lookahead {
  HWY_INLINE void Step() {
    __builtin_prefetch(at, 0, 2);
    at += step;
  }

  const char* at;
  int64_t step;
};

/// Computes `kRows` rows from `first` on, with every sum in a register.
template <int kRows, int kVectors, typename T>
HWY_INLINE void MultiplyTile(const Strip<T>& strip, int64_t first, Lookahead& ahead) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  const T* rows[kRows];
  Vec<T> sums[kRows][kVectors];
  PLAIT_UNROLL for (int i = 0; i < kRows; ++i) {
    rows[i] = strip.a.data + strip.a.rows[first + i];
    PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = T(0);
    PLAIT_UNROLL for (int j = 0; j < kVectors * kLanes; j += 64 / sizeof(T)) {
      PrefetchToWrite(strip.c[first + i] + j);
    }
  }

  Rows<const T> panels = strip.panels;
  const auto add_products = [&](int64_t offset) HWY_ATTR {
    Vec<T> b[kVectors];
    PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) {
      b[j] = Vec<T>::Load(panels[j / 2] + j % 2 * kLanes);
    }
    PLAIT_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec<T> a = rows[i][offset];
      PLAIT_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = MulAdd(a, b[j], sums[i][j]);
    }
    panels.data += kWidth<T>;
  };
  // Two at a time, since the loop's own instructions count when a core is shared. Three vectors
  // leave no register to spare, and in a longer loop the compiler would load them for each row.
  constexpr int kSteps = kVectors == 3 ? 1 : 2;
  const int64_t* offset = strip.a.depths.data();
  const int64_t* const end = offset + strip.a.depths.size();
  if (strip.a.depths.size() % kSteps != 0) add_products(*offset++);
  for (; offset != end; offset += kSteps) {
    PLAIT_UNROLL for (int k = 0; k < kSteps; ++k) add_products(offset[k]);
    ahead.Step();
  }

  FinishTile(sums, strip.epilogue, strip.c, first, 0, strip.last_lanes);
}

/// Covers the rows from `first` on with as few tiles as `kRows` allows, of nearly one height: a
/// very low tile would wait on its own sums.
template <int kRows, int kVectors, typename T>
[[gnu::flatten, gnu::noinline]] void MultiplyRows(const Strip<T>& strip, int64_t first,
                                                  Lookahead ahead) {
  const auto rows = static_cast<int64_t>(strip.a.rows.size());
  const auto work = static_cast<int64_t>(kRows * kVectors * Vec<T>::kLanes * strip.a.depths.size());
  const int64_t share = strip.upcoming != nullptr ? strip.upcoming->Share(work) : 0;
  for (int64_t tiles = rows - first - (kRows - 1) * CeilDiv(rows - first, kRows); tiles > 0;
       --tiles, first += kRows) {
    if (share > 0) strip.upcoming->Fetch(share);
    MultiplyTile<kRows, kVectors>(strip, first, ahead);
  }
  if constexpr (kRows > 1) {
    if (first < rows) MultiplyRows<kRows - 1, kVectors>(strip, first, ahead);
  }
}

template <int kRows, int kVectors, typename T>
void MultiplyStrip(const Strip<T>& strip) {
  // Between them, the tiles walk over one stretch of panel.
  constexpr uint32_t kBytes = 2 * kWidth<T> * sizeof(T);
  const uint32_t tiles = std::max<uint32_t>(strip.a.rows.size() / kRows, 2);
  const Lookahead ahead{reinterpret_cast<const char*>(strip.next), (kBytes + tiles - 1) / tiles};
  MultiplyRows<kRows, kVectors>(strip, 0, ahead);
}

template <typename T>
void Multiply(const Indexed<T>& a, const Panels<T>& b, Rows<T> c, const Epilogue<T>& epilogue,
              Prefetcher* upcoming) {
  constexpr int64_t kMostDepth = kPanelBytes / (kWidth<T> * sizeof(T));
  const int64_t step =
      b.depth <= kMostDepth ? b.depth : CeilDiv(b.depth, CeilDiv(b.depth, kMostDepth));
  for (int64_t k = 0; k < b.depth; k += step) {
    const Span<const int64_t> depths(a.depths.data() + k, std::min(step, b.depth - k));
    // The first stretch adds, since it overwrites an addend that is `c`. The last one clips.
    const bool is_last = k + step >= b.depth;
    Epilogue<T> part =
        k == 0 ? Epilogue<T>{epilogue.bias, epilogue.addend} : Epilogue<T>::Adding(c);
    if (is_last) part = {part.bias, part.addend, epilogue.low, epilogue.high};
    const T* const next_stretch =
        b.data + (is_last ? RoundUp(b.columns, kWidth<T>) * b.depth : (k + step) * kWidth<T>);
    for (int64_t j = 0; j < b.columns; j += kWidth<T>) {
      // An odd vector at the end joins the panel before it: alone, it would wait on loads.
      const int64_t vectors = CeilDiv(b.columns - j, Vec<T>::kLanes);
      const int64_t last_lanes = b.columns - j - (vectors - 1) * Vec<T>::kLanes;
      const Rows<const T> panels{b.data + j * b.depth + k * kWidth<T>, b.depth * kWidth<T>};
      const Strip<T> strip{{a.data, a.rows, depths},
                           panels,
                           c.From(0, j),
                           part.From(0, j),
                           vectors <= 3 ? last_lanes : Vec<T>::kLanes,
                           vectors <= 3 ? next_stretch : panels[1],
                           upcoming};
      if (vectors == 1) {
        MultiplyStrip<8, 1>(strip);
      } else if (vectors == 3) {
        MultiplyStrip<4, 3>(strip);
        break;
      } else {
        MultiplyStrip<6, 2>(strip);
      }
    }
  }
}

template <typename T>
void Pack(const Panels<T>& panels, Rows<const T> from) {
  for (int64_t k = 0; k < panels.depth; ++k) {
    const T* row = from[k];
    if (k + kRowsAhead < panels.depth) Prefetch(from[k + kRowsAhead], panels.columns);
    T* const to = panels.data + k * kWidth<T>;
    ForEachVector<T>(panels.columns, [&, depth = panels.depth](int64_t j, int64_t lanes) HWY_ATTR {
      const int64_t within = j & (kWidth<T> - 1);
      Vec<T>::Load(row + j, lanes).Store(to + (j - within) * depth + within);
    });
  }
}

template <typename T>
void PackTransposed(const Panels<T>& panels, Rows<const T> from) {
  for (int64_t j = 0; j < panels.columns; j += kWidth<T>) {
    const Rows<T> to{panels.data + j * panels.depth, kWidth<T>};
    const int64_t columns = std::min(kWidth<T>, panels.columns - j);
    if (const int64_t ragged = columns % Vec<T>::kLanes; ragged != 0) {
      for (int64_t k = 0; k < panels.depth; ++k) Vec<T>(0).Store(to[k] + columns - ragged);
    }
    op::Transpose(from.From(j, 0), columns, panels.depth, to);
  }
}

template <typename T>
int64_t Lanes() {
  return Vec<T>::kLanes;
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
int64_t Lanes() {
  return PLAIT_SIMD(Lanes<T>)();
}

template <typename T>
void Panels<T>::Pack(Rows<const T> from) const {
  PLAIT_SIMD(Pack<T>)(*this, from);
}

template <typename T>
void Panels<T>::PackTransposed(Rows<const T> from) const {
  PLAIT_SIMD(PackTransposed<T>)(*this, from);
}

template <typename T>
void Multiply(const Indexed<T>& a, const Panels<T>& b, Rows<T> c, const Epilogue<T>& epilogue,
              Prefetcher* upcoming) {
  PLAIT_SIMD(Multiply<T>)(a, b, c, epilogue, upcoming);
}

template int64_t Lanes<float>();
template int64_t Lanes<double>();
template struct Panels<float>;
template struct Panels<double>;
template void Multiply(const Indexed<float>&, const Panels<float>&, Rows<float>,
                       const Epilogue<float>&, Prefetcher*);
template void Multiply(const Indexed<double>&, const Panels<double>&, Rows<double>,
                       const Epilogue<double>&, Prefetcher*);

}  // namespace plait::op
#endif
