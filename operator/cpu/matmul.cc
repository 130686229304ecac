#include "operator/cpu/matmul.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "base/parallel.h"
#include "operator/clamp.h"
#include "operator/cpu/blas.h"
#include "operator/cpu/dot_kernel.h"
#include "operator/cpu/grid.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"

namespace plait::op {
namespace {

/// Part of a matrix. Its rows in memory are the matrix's columns if it is `transposed`.
template <typename T>
struct Block {
  Rows<T> stored;
  bool transposed;

  Block(Matrices<T> stack, int64_t index, int64_t rows, int64_t columns)
      : stored{stack.data + index * rows * columns, stack.transposed ? rows : columns},
        transposed(stack.transposed) {}

  int64_t row_step() const { return transposed ? 1 : stored.stride; }
  int64_t column_step() const { return transposed ? stored.stride : 1; }
  Block From(int64_t row, int64_t column) const {
    Block block = *this;
    block.stored.data += row * row_step() + column * column_step();
    return block;
  }
};

/// The part of a product that one thread computes.
template <typename T>
struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Block<const T> a;
  Block<const T> b;
  Rows<T> c;
  Epilogue<T> epilogue;
};

/// Runs a routine that can only overwrite `c` or add to it, as its argument says, with the
/// epilogue.
template <typename T>
void WithEpilogue(const Tile<T>& tile, FunctionRef<void(bool)> routine) {
  const auto& [bias, addend, low, high] = tile.epilogue;
  const bool accumulates = addend.data == tile.c.data;
  routine(accumulates);
  for (int64_t i = 0; i < tile.rows; ++i) {
    T* const first = tile.c[i];
    T* const last = first + tile.columns;
    if (bias != nullptr) std::transform(first, last, bias, first, std::plus());
    if (addend.data != nullptr && !accumulates)
      std::transform(first, last, addend[i], first, std::plus());
    if (tile.epilogue.clips()) std::transform(first, last, first, Clamp<T>{low, high});
  }
}

template <typename T>
void Clear(const Tile<T>& tile) {
  for (int64_t i = 0; i < tile.rows; ++i) std::fill_n(tile.c[i], tile.columns, T(0));
}

template <typename T>
void RunOnGemm(const Tile<T>& tile) {
  WithEpilogue(tile, [&](bool accumulates) {
    Routine<T>(cblas_sgemm, cblas_dgemm)(
        CblasRowMajor, Order(tile.a.transposed), Order(tile.b.transposed), tile.rows, tile.columns,
        tile.depth, 1, tile.a.stored.data, tile.a.stored.stride, tile.b.stored.data,
        tile.b.stored.stride, accumulates ? 1 : 0, tile.c.data, tile.c.stride);
  });
}

/// For a tile of one row, and a `b` that is stored by rows.
template <typename T>
void RunOnGemv(const Tile<T>& tile) {
  WithEpilogue(tile, [&](bool accumulates) {
    // Scaling by zero would keep any NaN in uninitialised memory.
    if (!accumulates) Clear(tile);
    Routine<T>(cblas_sgemv, cblas_dgemv)(CblasRowMajor, CblasTrans, tile.depth, tile.columns, 1,
                                         tile.b.stored.data, tile.b.stored.stride,
                                         tile.a.stored.data, 1, 1, tile.c.data, 1);
  });
}

/// For an `a` that is stored by rows and a `b` that is stored by columns, or for a depth of 0.
template <typename T>
void RunOnDotKernel(const Tile<T>& tile) {
  WithEpilogue(tile, [&](bool accumulates) {
    if (!accumulates) Clear(tile);
    if (tile.depth == 0) return;
    AddDots(tile.a.stored, tile.b.stored, tile.rows, tile.columns, tile.depth, tile.c);
  });
}

template <typename T>
void RunOnMicroKernel(const Tile<T>& tile) {
  const int64_t step = EvenPart(tile.depth, 256, 1);
  // Columns that lie far apart, and above all by a power of two, would not stay in the cache.
  const bool gathers = tile.a.column_step() > 2 * tile.rows && tile.columns > kPanelMultiple;
  const int64_t column_step = gathers ? tile.rows | 16 : tile.a.column_step();
  const ThreadScratch<T> gathered(gathers ? step * column_step : 0);
  const ThreadScratch<int64_t> rows(tile.rows);
  const ThreadScratch<int64_t> depths(step);
  Grid{{tile.rows, tile.a.row_step()}}.Offsets(0, tile.rows, rows.data());
  Grid{{step, column_step}}.Offsets(0, step, depths.data());

  const ThreadScratch<T> packed(Panels<T>::Size(step, tile.columns));
  for (int64_t k = 0; k < tile.depth; k += step) {
    const Panels<T> b{packed.data(), std::min(step, tile.depth - k), tile.columns};
    const Rows<const T> source = tile.b.From(k, 0).stored;
    tile.b.transposed ? b.PackTransposed(source) : b.Pack(source);
    const Rows<const T> stored = tile.a.From(0, k).stored;
    for (int64_t i = 0; gathers && i < b.depth; ++i) {
      std::copy_n(stored[i], tile.rows, &gathered[i * column_step]);
    }
    const Indexed<T> a{gathers ? gathered.data() : stored.data,
                       Span<const int64_t>(rows.data(), tile.rows),
                       Span<const int64_t>(depths.data(), b.depth)};
    // The first stretch adds, since it overwrites an addend that is `c`. The last one clips.
    Epilogue<T> part = Epilogue<T>::Adding(tile.c);
    if (k == 0) part = {tile.epilogue.bias, tile.epilogue.addend};
    if (k + step >= tile.depth)
      part = {part.bias, part.addend, tile.epilogue.low, tile.epilogue.high};
    Multiply(a, b, tile.c, part);
  }
}

template <typename T>
struct Plan {
  void (*run)(const Tile<T>&);
  int64_t tile_rows;
  int64_t tile_columns;
};

// OpenBLAS packs both operands and takes a lock. The micro-kernel packs one, which is faster while
// some extent is short and that operand is small enough to be read from cache.
template <typename T>
Plan<T> Choose(const MatMulShape& shape, bool a_transposed, bool b_transposed) {
  const auto [shortest, longest] = std::minmax({shape.rows, shape.columns, shape.depth});
  const int64_t rhs_size = shape.depth * shape.columns;
  const bool fits_blas = longest <= std::numeric_limits<blasint>::max();
  // Each dot product ends in a sum across lanes, which a short depth would not repay.
  const bool suits_dots = !a_transposed && b_transposed && shape.rows <= 128 &&
                          shape.depth >= std::min<int64_t>(16 * shape.rows, 256);
  if (suits_dots || shape.depth == 0) {
    return {RunOnDotKernel<T>, shape.rows,
            std::clamp<int64_t>(RoundUp(shape.columns / 32, 32), 32, 128)};
  }
  if (fits_blas && shape.rows == 1 && !b_transposed && rhs_size > 4096) {
    return {RunOnGemv<T>, 1, EvenPart(shape.columns, 256)};
  }
  if (!fits_blas || (shortest <= 100 && rhs_size <= 1 << 19)) {
    // A tile's panels are packed for it alone, and share the gathering of its rows.
    const int64_t rows = EvenPart(shape.rows, 128);
    const int64_t columns = shape.columns * CeilDiv(shape.rows, rows) / 16;
    return {RunOnMicroKernel<T>, rows,
            EvenPart(shape.columns, std::clamp<int64_t>(columns, kPanelMultiple, 256))};
  }
  // Each tile packs its operands again, so tiles shrink only until there are enough to share.
  const auto tiles = [&](int64_t side) {
    return shape.batch * CeilDiv(shape.rows, side) * CeilDiv(shape.columns, side);
  };
  const int64_t side = tiles(512) >= 64 ? 512 : tiles(256) >= 8 ? 256 : 128;
  return {RunOnGemm<T>, EvenPart(shape.rows, side), EvenPart(shape.columns, side)};
}

}  // namespace

template <typename T>
void MatMul(const MatMulShape& shape, Matrices<const T> a, Matrices<const T> b, Matrices<T> c,
            bool accumulate) {
  // One column lies in memory as one row does, and only rows are wide enough for vectors.
  if (shape.columns == 1 || shape.rows == 1) c.transposed = shape.rows > 1;
  if (c.transposed) {
    return MatMul<T>({shape.batch, shape.columns, shape.rows, shape.depth}, b.Transposed(),
                     a.Transposed(), c.Transposed(), accumulate);
  }
  const Rows<const T> addend{accumulate ? c.data : nullptr, shape.columns};
  MatMul(shape, a, b, c.data, Epilogue<T>::Adding(addend));
}

template <typename T>
void MatMul(const MatMulShape& shape, Matrices<const T> a, Matrices<const T> b, T* c,
            const Epilogue<T>& epilogue) {
  const int64_t size = shape.batch * shape.rows * shape.columns;
  if (size == 0) return;
  if (shape.rows == 1) a.transposed = false;

  const Plan<T> plan = Choose<T>(shape, a.transposed, b.transposed);
  const int64_t down = CeilDiv(shape.rows, plan.tile_rows);
  const int64_t across = CeilDiv(shape.columns, plan.tile_columns);
  const int64_t tiles = shape.batch * down * across;
  // A multiply-add in a product costs about a sixteenth of an element of light work.
  const int64_t grain = GrainFor(size / tiles * CeilDiv(shape.depth, 16));
  ParallelFor(tiles, grain, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const int64_t index = i / (down * across);
      const int64_t row = i / across % down * plan.tile_rows;
      const int64_t column = i % across * plan.tile_columns;
      const Tile<T> tile{std::min(plan.tile_rows, shape.rows - row),
                         std::min(plan.tile_columns, shape.columns - column),
                         shape.depth,
                         Block(a, index, shape.rows, shape.depth).From(row, 0),
                         Block(b, index, shape.depth, shape.columns).From(0, column),
                         Rows<T>{c, shape.columns}.From(index * shape.rows + row, column),
                         epilogue.From(index * shape.rows + row, column)};
      plan.run(tile);
    }
  });
}

template void MatMul(const MatMulShape&, Matrices<const float>, Matrices<const float>,
                     Matrices<float>, bool);
template void MatMul(const MatMulShape&, Matrices<const double>, Matrices<const double>,
                     Matrices<double>, bool);
template void MatMul(const MatMulShape&, Matrices<const float>, Matrices<const float>, float*,
                     const Epilogue<float>&);
template void MatMul(const MatMulShape&, Matrices<const double>, Matrices<const double>, double*,
                     const Epilogue<double>&);

}  // namespace plait::op
