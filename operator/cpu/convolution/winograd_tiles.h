#pragma once

// Moves tiles between planes and the 36 matrices, one for each point, that Winograd multiplies.

#include <algorithm>
#include <cstdint>

#include "operator/cpu/convolution/winograd_transforms.h"
#include "operator/cpu/micro_kernel.h"
#include "operator/cpu/thread_scratch.h"
#include "operator/cpu/transpose.h"

namespace plait::op {

constexpr int64_t kWinogradPoints = 36;
/// The side of a tile of outputs.
constexpr int64_t kWinogradTile = 4;

/// Some consecutive channels of a batch of images.
template <typename T>
struct Images {
  T* data;
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t image_step = channels * height * width;

  Images Channels(int64_t first, int64_t most) const {
    return {data + first * height * width, std::min(most, channels - first), height, width,
            image_step};
  }
  /// One line of each channel, from a column on.
  Rows<T> Lines(int64_t image, int64_t y, int64_t x) const {
    return {data + image * image_step + y * width + x, height * width};
  }
};

/// Rows of whole vectors, or `Panels`.
enum class PointLayout { kPlain, kPacked };

/// A view of one matrix for each point.
template <typename T>
class PointMatrices {
 public:
  PointMatrices(T* data, int64_t rows, int64_t columns, PointLayout layout)
      : data_(data),
        rows_(rows),
        columns_(columns),
        point_step_(Size(rows, columns) / kWinogradPoints),
        row_step_(layout == PointLayout::kPacked ? Panels<T>::Width()
                                                 : RoundUp(columns, Lanes<T>())),
        panel_step_(layout == PointLayout::kPacked ? rows * row_step_ : 0) {}

  /// The items that they take. A spare cache line after each keeps the points in different sets.
  static int64_t Size(int64_t rows, int64_t columns) {
    return kWinogradPoints * (Panels<T>::Size(rows, columns) + int64_t{64 / sizeof(T)});
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Rows<T> Plain(int64_t point) const { return {data_ + point * point_step_, row_step_}; }
  Panels<T> Packed(int64_t point) const { return {data_ + point * point_step_, rows_, columns_}; }

  /// Fills one row of every matrix.
  void TransformIn(WinogradTransform transform, Cells<const T> from, int64_t row) const {
    Transform<T>(transform, from, columns_, {data_ + row * row_step_, 6 * point_step_, point_step_},
                 panel_step_);
  }
  /// Reads one row of every matrix, which must be plain.
  void TransformOut(WinogradTransform transform, int64_t row, Cells<T> to) const {
    Transform<T>(transform, {data_ + row * row_step_, 6 * point_step_, point_step_}, columns_, to);
  }

 private:
  T* data_;
  int64_t rows_;
  int64_t columns_;
  int64_t point_step_;
  int64_t row_step_;
  int64_t panel_step_;
};

/// Consecutive tiles, numbered by image, row and column.
struct Tiles {
  int64_t down;
  int64_t across;
  int64_t first;
  int64_t count;

  Tiles Part(int64_t start, int64_t most) const {
    return {down, across, first + start, std::min(most, count - start)};
  }

  /// Calls `body(image, y, x, length, done)` for each run of tiles side by side, whose first output
  /// is at (y, x).
  template <typename Body>
  void ForEachBand(Body body) const {
    ForEachRun(first, first + count, across,
               [&](int64_t row, int64_t column, int64_t length, int64_t done) {
                 body(row / down, row % down * kWinogradTile, column * kWinogradTile, length, done);
               });
  }
};

/// Transforms each tile of the images, as if zero-padded by `top` and `left`, into a row of `to`.
template <typename T>
void ReadTiles(WinogradTransform transform, const Images<const T>& from, int64_t top, int64_t left,
               const Tiles& tiles, const PointMatrices<T>& to) {
  const int64_t halo = transform == WinogradTransform::kData ? 2 : 0;
  const int64_t pixel = RoundUp(from.channels, Lanes<T>());
  tiles.ForEachBand([&](int64_t image, int64_t y, int64_t x, int64_t length, int64_t done) {
    y -= top;
    x -= left;
    const int64_t height = kWinogradTile + halo;
    const int64_t width = length * kWinogradTile + halo;
    const ThreadScratch<T> memory(height * width * pixel);
    const Rows<T> band{memory.data(), width * pixel};
    std::fill(band[0], band[height], T(0));
    const int64_t first = std::max<int64_t>(x, 0);
    const int64_t count = std::min(x + width, from.width) - first;
    for (int64_t i = 0; i < height; ++i) {
      if (y + i < 0 || y + i >= from.height || count <= 0) continue;
      Transpose<T>(from.Lines(image, y + i, first), from.channels, count,
                   {band[i] + (first - x) * pixel, pixel});
    }
    for (int64_t i = 0; i < length; ++i) {
      to.TransformIn(transform, {band.data + i * kWinogradTile * pixel, band.stride, pixel},
                     done + i);
    }
  });
}

/// Transforms each row of `from` into a tile of the images.
template <typename T>
void WriteTiles(const PointMatrices<T>& from, const Tiles& tiles, const Images<T>& to) {
  const int64_t pixel = RoundUp(to.channels, Lanes<T>());
  tiles.ForEachBand([&](int64_t image, int64_t y, int64_t x, int64_t length, int64_t done) {
    const int64_t width = length * kWinogradTile;
    const ThreadScratch<T> memory(kWinogradTile * width * pixel);
    const Rows<T> band{memory.data(), width * pixel};
    for (int64_t i = 0; i < length; ++i) {
      from.TransformOut(WinogradTransform::kOutput, done + i,
                        {band.data + i * kWinogradTile * pixel, band.stride, pixel});
    }
    for (int64_t i = 0; i < std::min(kWinogradTile, to.height - y); ++i) {
      Transpose<T>({band[i], pixel}, std::min(width, to.width - x), to.channels,
                   to.Lines(image, y + i, x));
    }
  });
}

}  // namespace plait::op
