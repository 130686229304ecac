#include "operator/cpu/strided.h"

#include <algorithm>

#include "base/parallel.h"
#include "operator/cpu/past_cache.h"
#include "operator/cpu/transpose.h"

namespace plait::op {
namespace {

// Both sides of a transposed tile fit in the first-level cache.
constexpr int64_t kTransposedSide = 64;
// Below this, a call of memcpy costs more than a loop.
constexpr int64_t kShortRow = 8;
// A row of this many bytes is mostly whole cache lines.
constexpr int64_t kLongRowBytes = 1024;

template <typename Word>
void CopyTile(const std::byte* source, std::byte* target, CopyAxis columns, CopyAxis rows) {
  if (columns.extent < kShortRow && columns.extent < rows.extent) std::swap(columns, rows);
  const bool in_runs = columns.to == 1 && columns.extent >= kShortRow;
  for (int64_t row = 0; row < rows.extent; ++row) {
    const Word* from = reinterpret_cast<const Word*>(source) + row * rows.from;
    Word* to = reinterpret_cast<Word*>(target) + row * rows.to;
    if (in_runs && columns.from == 1) {
      std::copy_n(from, columns.extent, to);
    } else if (in_runs && columns.from == 0) {
      std::fill_n(to, columns.extent, *from);
    } else if (in_runs && columns.from == -1) {
      std::reverse_copy(from + 1 - columns.extent, from + 1, to);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns.extent; ++i) to[i * columns.to] = from[i * columns.from];
    }
  }
}

void CopyRowsPastCache(const std::byte* source, std::byte* target, CopyAxis columns, CopyAxis rows,
                       int64_t width) {
  for (int64_t row = 0; row < rows.extent; ++row) {
    CopyPastCache(source + row * rows.from * width, target + row * rows.to * width,
                  columns.extent * width);
  }
  FinishStoresPastCache();
}

// The vector shuffles keep every bit, so floats can stand for any type of their width.
template <typename Word>
void TransposeTile(const std::byte* source, std::byte* target, CopyAxis columns, CopyAxis rows) {
  Transpose<Word>({reinterpret_cast<const Word*>(source), columns.from}, columns.extent,
                  rows.extent, {reinterpret_cast<Word*>(target), rows.to});
}

auto TileCopier(int64_t width, bool transposes) {
  if (width == 1) return CopyTile<uint8_t>;
  if (width == 2) return CopyTile<uint16_t>;
  if (width == 4) return transposes ? TransposeTile<float> : CopyTile<uint32_t>;
  return transposes ? TransposeTile<double> : CopyTile<uint64_t>;
}

}  // namespace

void Copy(const Strided& from, const Strided& to) {
  if (to.shape.size() == 0) return;
  CopyAxes axes = SimplifyCopy(from, to);

  // A tile spans two axes. In a transposition, they are those along which each side is contiguous.
  CopyAxis* const contiguous =
      std::find_if(axes.begin() + 1, axes.end(), [](CopyAxis axis) { return axis.from == 1; });
  const bool transposes = axes[0].from > 1 && axes[0].to == 1 && contiguous != axes.end();
  if (transposes) std::swap(axes[1], *contiguous);
  const int64_t area = transposes ? kTransposedSide * kTransposedSide : kGrain;
  const int64_t widest = transposes ? area / std::min(axes[1].extent, kTransposedSide) : area;
  const int64_t columns = std::min(axes[0].extent, widest);
  const int64_t rows = std::min(axes[1].extent, area / columns);

  CopyAxes grid = axes;
  grid[0] = {CeilDiv(axes[0].extent, columns), axes[0].from * columns, axes[0].to * columns};
  grid[1] = {CeilDiv(axes[1].extent, rows), axes[1].from * rows, axes[1].to * rows};
  int64_t tiles = 1;
  for (const CopyAxis& axis : grid) tiles *= axis.extent;

  const auto copy_tile = TileCopier(to.width, transposes);
  const bool past_cache = axes[0].from == 1 && axes[0].to == 1 &&
                          columns * to.width >= kLongRowBytes &&
                          to.shape.size() * to.width >= kPastCacheBytes;
  ParallelFor(tiles, GrainFor(columns * rows), [&](int64_t first, int64_t last) {
    for (int64_t tile = first; tile < last; ++tile) {
      int64_t from_at = 0;
      int64_t to_at = 0;
      for (int64_t rest = tile, i = 0; rest != 0; rest /= grid[i++].extent) {
        from_at += rest % grid[i].extent * grid[i].from;
        to_at += rest % grid[i].extent * grid[i].to;
      }
      CopyAxis across = axes[0];
      CopyAxis down = axes[1];
      across.extent = std::min(columns, across.extent - tile % grid[0].extent * columns);
      down.extent = std::min(rows, down.extent - tile / grid[0].extent % grid[1].extent * rows);
      const std::byte* source = from.base + from_at * to.width;
      std::byte* target = to.base + to_at * to.width;
      past_cache ? CopyRowsPastCache(source, target, across, down, to.width)
                 : copy_tile(source, target, across, down);
    }
  });
}

}  // namespace plait::op
