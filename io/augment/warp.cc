#include "io/augment/warp.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plait::io {
namespace {

constexpr int kBits = 8;
constexpr int kOne = 1 << kBits;

/// The pixel whose centre is before a position, and the weight of the next, out of `kOne`.
[[gnu::always_inline]] inline std::pair<int64_t, int> Split(double position, int64_t size,
                                                            Filter filter) {
  const auto rounded = static_cast<int64_t>(position * kOne - (kOne - 1) / 2.0);
  int64_t fixed = std::clamp<int64_t>(rounded, 0, (size - 1) * kOne);
  if (filter == Filter::kNearest) fixed = (fixed + kOne / 2) & -kOne;
  const int64_t before = std::min(fixed >> kBits, size - 2);
  return {before, static_cast<int>(fixed - before * kOne)};
}

int Mix(int first, int second, int weight) { return first * kOne + (second - first) * weight; }

}  // namespace

Region Footprint(const Affine& map, Size source, Size target) {
  const auto width = static_cast<double>(target.width);
  const auto height = static_cast<double>(target.height);
  const Point corners[] = {map({0, 0}), map({width, 0}), map({0, height}), map({width, height})};
  const auto span = [&](double Point::*axis, int64_t size) {
    const auto [low, high] =
        std::minmax({corners[0].*axis, corners[1].*axis, corners[2].*axis, corners[3].*axis});
    const double first = std::clamp(std::floor(low) - 1, -1.0, size - 1.0);
    const double last = std::clamp(std::ceil(high) + 1, first + 2, size + 1.0);
    return std::pair(static_cast<int64_t>(first), static_cast<int64_t>(last - first));
  };
  const auto [left, columns] = span(&Point::x, source.width);
  const auto [top, rows] = span(&Point::y, source.height);
  return {left, top, columns, rows};
}

void Warp(Planes source, const Affine& map, Filter filter, Planes target) {
  const Affine local = map;  // Stores to bytes might change what a reference leads to.
  const int64_t below = source.size.width;
  for (int64_t y = 0; y < target.size.height; ++y) {
    for (int64_t x = 0; x < target.size.width; ++x) {
      const Point from = local({x + 0.5, y + 0.5});
      const auto [column, right] = Split(from.x, source.size.width, filter);
      const auto [row, down] = Split(from.y, source.size.height, filter);
      const uint8_t* in = source.bytes + row * below + column;
      uint8_t* out = target.bytes + y * target.size.width + x;
      for (int c = 0; c < target.channels; ++c) {
        const int sum = Mix(Mix(in[0], in[1], right), Mix(in[below], in[below + 1], right), down);
        *out = (sum + kOne * kOne / 2) >> (2 * kBits);
        in += source.pixel_count();
        out += target.pixel_count();
      }
    }
  }
}

}  // namespace plait::io
