#pragma once

// The two sides of Winograd's changes of basis: tiles of images, and a matrix for each point.

#include <algorithm>
#include <cstdint>

#include "operator/cpu/micro_kernel.h"

namespace plait::op {

/// The points of a tile whose products make one sum: `down` x `across` of them, from `first` on.
struct Stack {
  int64_t first;
  int64_t down;
  int64_t across;
  /// The points in the stacks before this one.
  int64_t earlier;

  int64_t size() const { return down * across; }
};

/// One axis of a tile, under a kernel of 3. It has 2 or 4 outputs at a stride of 1, or 3 at 2.
///
/// At a stride of 2, the even inputs meet a kernel of 2, which takes 4 points, and the odd ones a
/// kernel of 1, which takes the first 3 of those. The two alternate, and each pair makes one sum.
struct TileForm {
  int64_t side;

  constexpr int64_t stride() const { return side == 3 ? 2 : 1; }
  /// The inputs that it reads, which become as many points.
  constexpr int64_t points() const { return (side - 1) * stride() + 3; }
  constexpr int64_t sums() const { return CeilDiv(points(), stride()); }

  /// What makes sum (i, j) of the square tile.
  constexpr Stack StackAt(int64_t i, int64_t j) const {
    const int64_t row = i * stride(), column = j * stride();
    const int64_t down = std::min(stride(), points() - row);
    return {row * points() + column, down, std::min(stride(), points() - column),
            row * points() + column * down};
  }
};

/// Some consecutive channels of a batch of images.
template <typename T>
struct Images {
  T* data;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t pixel = channels;

  Images Channels(int64_t first, int64_t most) const {
    return {data + first, std::min(most, channels - first), height, width, pixel};
  }
};

/// Consecutive tiles of outputs, numbered by image, row and column.
struct Tiles {
  TileForm form;
  int64_t down;
  int64_t across;
  int64_t first;
  int64_t count;

  template <typename T>
  static Tiles Covering(TileForm form, int64_t batch, const Images<T>& images) {
    const int64_t down = CeilDiv(images.height, form.side);
    const int64_t across = CeilDiv(images.width, form.side);
    return {form, down, across, 0, batch * down * across};
  }

  Tiles Part(int64_t start, int64_t most) const {
    return {form, down, across, first + start, std::min(most, count - start)};
  }

  /// Calls `body(i, image, y, x)` for tile number `first + i`, whose first output is at (y, x).
  template <typename Body>
  [[gnu::always_inline]] void ForEach(Body body) const {
    int64_t image = first / (down * across);
    int64_t row = first / across % down;
    int64_t column = first % across;
    for (int64_t i = 0; i < count; ++i) {
      body(i, image, row * form.side, column * form.side);
      if (++column < across) continue;
      column = 0;
      if (++row < down) continue;
      row = 0;
      ++image;
    }
  }
};

/// Rows of whole vectors, or `Panels`.
enum class PointLayout { kPlain, kPacked };

/// A view of one matrix for each of `side` x `side` points. A row comes in pairs of whole vectors.
template <typename T>
struct PointMatrices {
  PointMatrices(T* memory, int64_t point_side, int64_t row_count, int64_t columns,
                PointLayout layout)
      : data(memory),
        side(point_side),
        rows(row_count),
        width(RoundUp(columns, Lanes<T>())),
        point_step(Size(side, rows, columns) / points()),
        row_step(layout == PointLayout::kPacked ? Panels<T>::Width() : width),
        pair_step(Panels<T>::Width() * (layout == PointLayout::kPacked ? rows : 1)) {}

  /// The items that they take. A spare cache line after each keeps the points in different sets.
  static int64_t Size(int64_t side, int64_t rows, int64_t columns) {
    return side * side * (Panels<T>::Size(rows, columns) + int64_t{64 / sizeof(T)});
  }

  int64_t points() const { return side * side; }
  Rows<T> Plain(int64_t point) const { return {data + point * point_step, row_step}; }
  Panels<T> Packed(int64_t point) const { return {data + point * point_step, rows, width}; }
  /// The matrices of a stack as one, each under the last, in the memory that they would take apart.
  Panels<T> Packed(const Stack& stack) const {
    return {data + stack.earlier * point_step, stack.size() * rows, width};
  }

  /// For a transform: with this row as the first.
  PointMatrices From(int64_t row) const {
    PointMatrices rest = *this;
    rest.data += row * row_step;
    return rest;
  }

  T* data;
  int64_t side;
  int64_t rows;
  int64_t width;
  int64_t point_step;
  int64_t row_step;
  int64_t pair_step;
};

}  // namespace plait::op
