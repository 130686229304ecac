#include "operator/cpu/convolution/winograd_transforms.h"

#include <array>

#include "operator/cpu/simd.h"
#include "operator/cpu/thread_scratch.h"

#define HWY_TARGET_INCLUDE "operator/cpu/convolution/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "operator/cpu/epilogue_tile.h"
#include "operator/cpu/vec.h"

HWY_BEFORE_NAMESPACE();
namespace plait::op::HWY_NAMESPACE {

// Each transform along one axis. Opposite points share the even and the odd part of their sums.

template <typename V>
HWY_INLINE void Line(const V (&d)[6], V (&point)[6]) {
  const V even1 = MulAdd(V(-4), d[2], d[4]), odd1 = MulAdd(V(-4), d[1], d[3]);
  const V even2 = d[4] - d[2], odd2 = d[3] - d[1];
  point[0] = MulAdd(V(4), d[0], even1 - d[2]);
  point[1] = even1 + odd1;
  point[2] = even1 - odd1;
  point[3] = MulAdd(V(2), odd2, even2);
  point[4] = MulAdd(V(-2), odd2, even2);
  point[5] = MulAdd(V(-4), odd2, d[5] - d[3]);
}

template <typename V>
HWY_INLINE void Line(const V (&w)[3], V (&point)[6]) {
  const V even1 = (w[0] + w[2]) * V(-1. / 6), odd1 = w[1] * V(-1. / 6);
  const V even2 = MulAdd(V(4), w[2], w[0]) * V(1. / 24), odd2 = w[1] * V(1. / 12);
  point[0] = w[0] * V(0.25);
  point[1] = even1 + odd1;
  point[2] = even1 - odd1;
  point[3] = even2 + odd2;
  point[4] = even2 - odd2;
  point[5] = w[2];
}

template <typename V>
HWY_INLINE void Line(const V (&point)[6], V (&y)[4]) {
  const V even1 = point[1] + point[2], odd1 = point[1] - point[2];
  const V even2 = point[3] + point[4], odd2 = point[3] - point[4];
  y[0] = point[0] + even1 + even2;
  y[1] = MulAdd(V(2), odd2, odd1);
  y[2] = MulAdd(V(4), even2, even1);
  y[3] = MulAdd(V(8), odd2, odd1) + point[5];
}

template <typename V>
HWY_INLINE void Line(const V (&dy)[4], V (&point)[6]) {
  const V even1 = dy[0] + dy[2], odd1 = dy[1] + dy[3];
  const V even2 = MulAdd(V(4), dy[2], dy[0]), odd2 = MulAdd(V(4), dy[3], dy[1]);
  point[0] = dy[0];
  point[1] = even1 + odd1;
  point[2] = even1 - odd1;
  point[3] = MulAdd(V(2), odd2, even2);
  point[4] = MulAdd(V(-2), odd2, even2);
  point[5] = dy[3];
}

template <typename V>
HWY_INLINE void Line(const V (&point)[6], V (&dw)[3]) {
  const V even1 = (point[1] + point[2]) * V(-1. / 6), odd1 = (point[1] - point[2]) * V(-1. / 6);
  const V even2 = point[3] + point[4], odd2 = point[3] - point[4];
  dw[0] = MulAdd(V(0.25), point[0], MulAdd(V(1. / 24), even2, even1));
  dw[1] = MulAdd(V(1. / 12), odd2, odd1);
  dw[2] = MulAdd(V(1. / 6), even2, even1) + point[5];
}

template <typename V>
HWY_INLINE void Line(const V (&d)[4], V (&point)[4]) {
  point[0] = d[0] - d[2];
  point[1] = d[1] + d[2];
  point[2] = d[2] - d[1];
  point[3] = d[3] - d[1];
}

template <typename V>
HWY_INLINE void Line(const V (&w)[3], V (&point)[4]) {
  const V even = (w[0] + w[2]) * V(0.5), odd = w[1] * V(0.5);
  point[0] = w[0];
  point[1] = even + odd;
  point[2] = even - odd;
  point[3] = w[2];
}

template <typename V>
HWY_INLINE void Line(const V (&point)[4], V (&y)[2]) {
  y[0] = point[0] + point[1] + point[2];
  y[1] = point[1] - point[2] + point[3];
}

template <typename V>
HWY_INLINE void Line(const V (&d)[7], V (&point)[7]) {
  PLAIT_UNROLL for (int phase = 0; phase < 2; ++phase) {
    point[phase] = d[phase] - d[phase + 4];
    point[phase + 2] = d[phase + 2] + d[phase + 4];
    point[phase + 4] = d[phase + 4] - d[phase + 2];
  }
  point[6] = d[6] - d[2];
}

template <typename V>
HWY_INLINE void Line(const V (&w)[3], V (&point)[7]) {
  point[0] = w[0];
  point[1] = w[1];
  point[2] = (w[0] + w[2]) * V(0.5);
  point[4] = (w[0] - w[2]) * V(0.5);
  point[3] = point[5] = w[1] * V(0.5);
  point[6] = w[2];
}

template <typename V>
HWY_INLINE void Line(const V (&sum)[4], V (&y)[3]) {
  const V even = sum[1] + sum[2];
  y[0] = sum[0] + even;
  y[1] = sum[1] - sum[2];
  y[2] = even + sum[3];
}

/// Applies the `Line` from `kIn` to `kOut` items down the columns of the square that `load(i, j)`
/// gives, then along the first `rows` rows, and calls `store(i, row)`.
template <int kIn, int kOut, typename V, typename Load, typename Store>
HWY_INLINE void Square(Load load, Store store, int64_t rows = kOut) {
  V halfway[kOut][kIn];
  V out[kOut];
  for (int64_t j = 0; j < kIn; ++j) {
    V in[kIn];
    PLAIT_UNROLL for (int64_t i = 0; i < kIn; ++i) in[i] = load(i, j);
    Line(in, out);
    PLAIT_UNROLL for (int64_t i = 0; i < kOut; ++i) halfway[i][j] = out[i];
  }
  for (int64_t i = 0; i < rows; ++i) {
    Line(halfway[i], out);
    store(i, out);
  }
}

/// The vector of one row that starts at a channel, with a row for each point.
template <typename T>
HWY_INLINE Rows<T> VectorAt(const PointMatrices<T>& matrices, int64_t row, uint64_t channel) {
  constexpr uint64_t kPair = 2 * Vec<T>::kLanes;
  return {matrices.data + row * matrices.row_step + channel / kPair * matrices.pair_step +
              channel % kPair,
          matrices.point_step};
}

/// Transforms the square whose channels start at `cell(i, j)` into one row of `to`.
template <int kIn, int kOut, typename T, typename Cell>
HWY_INLINE void ToPoints(Cell cell, int64_t channels, const PointMatrices<T>& to, int64_t row) {
  using V = Vec<T>;
  ForEachVector<T>(channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
    const Rows<T> points = VectorAt(to, row, c);
    Square<kIn, kOut, V>(
        [&](int64_t i, int64_t j) HWY_ATTR { return V::Load(cell(i, j) + c, lanes); },
        [&](int64_t i, const V(&line)[kOut]) HWY_ATTR {
          PLAIT_UNROLL for (int j = 0; j < kOut; ++j) line[j].Store(points[kOut * i + j]);
        });
  });
}

/// Transforms one row of `from`, and calls `store(i, line, channel, lanes)` for the first `lines`.
template <int kIn, int kOut, typename T, typename Store>
HWY_INLINE void FromPoints(const PointMatrices<T>& from, int64_t row, int64_t channels,
                           int64_t lines, Store store) {
  using V = Vec<T>;
  ForEachVector<T>(channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
    const Rows<T> points = VectorAt(from, row, c);
    Square<kIn, kOut, V>(
        [&](int64_t i, int64_t j) HWY_ATTR { return V::Load(points[kIn * i + j]); },
        [&](int64_t i, const V(&line)[kOut]) HWY_ATTR { store(i, line, c, lanes); }, lines);
  });
}

template <int kIn, int kOut, typename T>
[[gnu::flatten, gnu::noinline]] void ReadTiles(const Images<const T> from, int64_t top,
                                               int64_t left, const Tiles& tiles,
                                               const PointMatrices<T> to) {
  const ThreadScratch<T> zeros(from.channels);
  std::fill_n(zeros.data(), from.channels, T(0));
  const int64_t stride = tiles.form.stride();
  tiles.ForEach([&](int64_t tile, int64_t image, int64_t first_y, int64_t first_x) HWY_ATTR {
    const T* cells[kIn][kIn];
    for (int64_t i = 0, y = first_y * stride - top; i < kIn; ++i, ++y) {
      const int64_t line = (image * from.height + y) * from.width;
      const uint64_t width = y >= 0 && y < from.height ? from.width : 0;
      PLAIT_UNROLL for (int64_t j = 0; j < kIn; ++j) {
        const int64_t x = first_x * stride - left + j;
        cells[i][j] =
            static_cast<uint64_t>(x) < width ? from.data + (line + x) * from.pixel : zeros.data();
      }
    }
    ToPoints<kIn, kOut>([&](int64_t i, int64_t j) { return cells[i][j]; }, from.channels, to, tile);
  });
}

template <int kSide, typename T>
[[gnu::flatten, gnu::noinline]] void WriteTiles(const PointMatrices<T> from, const Tiles& tiles,
                                                const Epilogue<T> epilogue, const Images<T> to) {
  using V = Vec<T>;
  const Rows<T> pixels{to.data, to.pixel};
  tiles.ForEach([&](int64_t tile, int64_t image, int64_t y, int64_t x) HWY_ATTR {
    const int64_t first = (image * to.height + y) * to.width + x;
    const int64_t columns = to.width - x;
    const auto store = [&](int64_t i, const V(&line)[kSide], int64_t c, int64_t lanes) HWY_ATTR {
      const int64_t pixel = first + i * to.width;
      if (HWY_LIKELY(columns >= kSide)) {
        V sums[kSide][1];
        PLAIT_UNROLL for (int j = 0; j < kSide; ++j) sums[j][0] = line[j];
        return FinishTile(sums, epilogue, pixels, pixel, c, lanes);
      }
      PLAIT_UNROLL for (int j = 0; j < kSide - 1; ++j) {
        V sum[1][1] = {{line[j]}};
        if (j < columns) FinishTile(sum, epilogue, pixels, pixel + j, c, lanes);
      }
    };
    FromPoints<TileForm{kSide}.sums(), kSide>(from, tile, to.channels,
                                              std::min<int64_t>(kSide, to.height - y), store);
  });
}

template <int kOut, typename T>
[[gnu::flatten, gnu::noinline]] void ReadTaps(const KernelTaps<const T> from,
                                              const PointMatrices<T> to) {
  for (int64_t k = 0; k < from.count; ++k) {
    const Rows<const T> taps{from.first_taps[k], from.tap_step};
    ToPoints<3, kOut>([&](int64_t i, int64_t j) { return taps[3 * i + j]; }, from.channels, to, k);
  }
}

template <typename T>
[[gnu::flatten]] void ReadStridedTaps(const KernelTaps<const T> from, const PointMatrices<T> to) {
  using V = Vec<T>;
  static constexpr TileForm kForm{3};
  ForEachVector<T>(from.channels, [&](int64_t c, int64_t lanes) HWY_ATTR {
    constexpr int64_t kPair = 2 * V::kLanes;
    T* places[7][7];
    for (int64_t i = 0; i < 7; ++i) {
      for (int64_t j = 0; j < 7; ++j) {
        const Stack stack = kForm.StackAt(i / 2, j / 2);
        const int64_t row = (i % 2 * stack.across + j % 2) * to.rows;
        places[i][j] =
            to.Packed(stack).Columns(c - c % kPair, kPair).data + row * kPair + c % kPair;
      }
    }
    for (int64_t k = 0; k < from.count; ++k) {
      const Rows<const T> taps{from.first_taps[k] + c, from.tap_step};
      Square<3, 7, V>(
          [&](int64_t i, int64_t j) HWY_ATTR { return V::Load(taps[3 * i + j], lanes); },
          [&](int64_t i, const V(&line)[7]) HWY_ATTR {
            PLAIT_UNROLL for (int j = 0; j < 7; ++j) line[j].Store(places[i][j] + k * kPair);
          });
    }
  });
}

template <typename T>
void ReadInputs(const Images<const T>& from, int64_t top, int64_t left, const Tiles& tiles,
                const PointMatrices<T>& to) {
  const std::array by_side{ReadTiles<4, 4, T>, ReadTiles<7, 7, T>, ReadTiles<6, 6, T>};
  by_side[tiles.form.side - 2](from, top, left, tiles, to);
}

template <typename T>
void ReadKernels(const KernelTaps<const T>& from, TileForm form, const PointMatrices<T>& to) {
  const std::array by_side{ReadTaps<4, T>, ReadStridedTaps<T>, ReadTaps<6, T>};
  by_side[form.side - 2](from, to);
}

template <typename T>
void WriteOutputs(const PointMatrices<T>& from, const Tiles& tiles, const Epilogue<T>& epilogue,
                  const Images<T>& to) {
  const std::array by_side{WriteTiles<2, T>, WriteTiles<3, T>, WriteTiles<4, T>};
  by_side[tiles.form.side - 2](from, tiles, epilogue, to);
}

template <typename T>
void ReadOutputGrads(const Images<const T>& from, const Tiles& tiles, const PointMatrices<T>& to) {
  ReadTiles<4, 6>(from, 0, 0, tiles, to);
}

template <typename T>
[[gnu::flatten]] void WriteKernelGrads(const PointMatrices<T>& from, const KernelTaps<T>& to) {
  for (int64_t k = 0; k < to.count; ++k) {
    const Rows<T> taps{to.first_taps[k], to.tap_step};
    const auto store = [&](int64_t i, const Vec<T>(&line)[3], int64_t c, int64_t lanes) HWY_ATTR {
      PLAIT_UNROLL for (int j = 0; j < 3; ++j) line[j].Store(taps[3 * i + j] + c, lanes);
    };
    FromPoints<6, 3>(from, k, to.channels, 3, store);
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
void WinogradTransforms<T>::ReadInputs(const Images<const T>& from, int64_t top, int64_t left,
                                       const Tiles& tiles, const PointMatrices<T>& to) {
  PLAIT_SIMD(ReadInputs<T>)(from, top, left, tiles, to);
}

template <typename T>
void WinogradTransforms<T>::ReadKernels(const KernelTaps<const T>& from, TileForm form,
                                        const PointMatrices<T>& to) {
  PLAIT_SIMD(ReadKernels<T>)(from, form, to);
}

template <typename T>
void WinogradTransforms<T>::WriteOutputs(const PointMatrices<T>& from, const Tiles& tiles,
                                         const Epilogue<T>& epilogue, const Images<T>& to) {
  PLAIT_SIMD(WriteOutputs<T>)(from, tiles, epilogue, to);
}

template <typename T>
void WinogradTransforms<T>::ReadOutputGrads(const Images<const T>& from, const Tiles& tiles,
                                            const PointMatrices<T>& to) {
  PLAIT_SIMD(ReadOutputGrads<T>)(from, tiles, to);
}

template <typename T>
void WinogradTransforms<T>::WriteKernelGrads(const PointMatrices<T>& from,
                                             const KernelTaps<T>& to) {
  PLAIT_SIMD(WriteKernelGrads<T>)(from, to);
}

template struct WinogradTransforms<float>;
template struct WinogradTransforms<double>;

}  // namespace plait::op
#endif
