#include "operator/cpu/matmul.h"

#include <cblas.h>

#include <algorithm>
#include <limits>
#include <type_traits>

#include "base/parallel.h"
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
  bool accumulate;
};

template <typename T>
void RunOnBlas(const Tile<T>& tile) {
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
  const auto order = [](const Block<const T>& x) {
    return x.transposed ? CblasTrans : CblasNoTrans;
  };
  const auto run = [&](auto gemm) {
    gemm(CblasRowMajor, order(tile.a), order(tile.b), tile.rows, tile.columns, tile.depth, 1,
         tile.a.stored.data, tile.a.stored.stride, tile.b.stored.data, tile.b.stored.stride,
         tile.accumulate ? 1 : 0, tile.c.data, tile.c.stride);
  };
  if constexpr (std::is_same_v<T, float>) {
    run(cblas_sgemm);
  } else {
    run(cblas_dgemm);
  }
}

template <typename T>
void RunOnMicroKernel(const Tile<T>& tile) {
  const int64_t step = std::min<int64_t>(tile.depth, 256);
  const ThreadScratch<int64_t> rows(tile.rows);
  const ThreadScratch<int64_t> depths(step);
  Grid{{tile.rows, tile.a.row_step()}}.Offsets(0, tile.rows, rows.data());
  Grid{{step, tile.a.column_step()}}.Offsets(0, step, depths.data());

  const ThreadScratch<T> packed(Panels<T>::Size(step, tile.columns));
  for (int64_t k = 0; k < tile.depth; k += step) {
    const Panels<T> b{packed.data(), std::min(step, tile.depth - k), tile.columns};
    const Rows<const T> source = tile.b.From(k, 0).stored;
    tile.b.transposed ? b.PackTransposed(source, 0, b.depth) : b.Pack(source, 0, b.depth);
    const Indexed<T> a{tile.a.From(0, k).stored.data, Span<const int64_t>(rows.data(), tile.rows),
                       Span<const int64_t>(depths.data(), b.depth)};
    MultiplyExactly(a, b, tile.c,
                    k > 0 || tile.accumulate ? Addend<T>::Matrix(tile.c) : Addend<T>());
  }
}

struct Plan {
  bool on_blas;
  int64_t tile_rows;
  int64_t tile_columns;
};

/// Cuts `extent` into equal parts of at most about `most`.
int64_t EvenPart(int64_t extent, int64_t most) {
  return RoundUp(CeilDiv(extent, CeilDiv(extent, most)), kPanelMultiple);
}

Plan Choose(const MatMulShape& shape) {
  const auto [shortest, longest] = std::minmax({shape.rows, shape.columns, shape.depth});
  const bool fits_blas = longest <= std::numeric_limits<blasint>::max();
  if (shortest > 128 && fits_blas) {
    return {true, EvenPart(shape.rows, 256), EvenPart(shape.columns, 256)};
  }
  return {false, EvenPart(shape.rows, 128), shape.columns > 512 ? 64 : kPanelMultiple};
}

}  // namespace

template <typename T>
void MatMul(const MatMulShape& shape, Matrices<const T> a, Matrices<const T> b, Matrices<T> c,
            bool accumulate) {
  if (c.transposed) {
    return MatMul<T>({shape.batch, shape.columns, shape.rows, shape.depth}, b.Transposed(),
                     a.Transposed(), c.Transposed(), accumulate);
  }
  const int64_t size = shape.batch * shape.rows * shape.columns;
  if (size == 0 || shape.depth == 0) {
    if (!accumulate) std::fill_n(c.data, size, T(0));
    return;
  }

  const Plan plan = Choose(shape);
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
                         Block(c, index, shape.rows, shape.columns).From(row, column).stored,
                         accumulate};
      plan.on_blas ? RunOnBlas(tile) : RunOnMicroKernel(tile);
    }
  });
}

template void MatMul(const MatMulShape&, Matrices<const float>, Matrices<const float>,
                     Matrices<float>, bool);
template void MatMul(const MatMulShape&, Matrices<const double>, Matrices<const double>,
                     Matrices<double>, bool);

}  // namespace plait::op
