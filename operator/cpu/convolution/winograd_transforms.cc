#include "operator/cpu/convolution/winograd_transforms.h"

#include "operator/cpu/simd.h"

#define HWY_TARGET_INCLUDE "operator/cpu/convolution/winograd_transforms.cc"
#include <hwy/foreach_target.h>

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

/// Applies the `Line` from `kIn` to `kOut` items down the columns, and then along the rows.
template <int kIn, int kOut, typename T>
void Square(Cells<const T> from, int64_t channels, Cells<T> to, int64_t panel_step) {
  using V = Vec<T>;
  for (int64_t vector = 0; vector * V::kLanes < channels; ++vector) {
    V halfway[kOut][kIn];
    V out[kOut];
    const T* column = from.data + vector * V::kLanes;
    for (int j = 0; j < kIn; ++j, column += from.column_step) {
      V in[kIn];
      PLAIT_UNROLL for (int i = 0; i < kIn; ++i) in[i] = V::Load(column + i * from.row_step);
      Line(in, out);
      PLAIT_UNROLL for (int i = 0; i < kOut; ++i) halfway[i][j] = out[i];
    }
    T* row = to.data + vector / 2 * panel_step + vector % 2 * V::kLanes;
    for (int i = 0; i < kOut; ++i, row += to.row_step) {
      Line(halfway[i], out);
      PLAIT_UNROLL for (int j = 0; j < kOut; ++j) out[j].Store(row + j * to.column_step);
    }
  }
}

template <typename T>
void Transform(WinogradTransform transform, Cells<const T> from, int64_t channels, Cells<T> to,
               int64_t panel_step) {
  if (panel_step == 0) panel_step = 2 * Vec<T>::kLanes;
  switch (transform) {
    case WinogradTransform::kData:
      return Square<6, 6>(from, channels, to, panel_step);
    case WinogradTransform::kWeight:
      return Square<3, 6>(from, channels, to, panel_step);
    case WinogradTransform::kOutput:
      return Square<6, 4>(from, channels, to, panel_step);
    case WinogradTransform::kOutputGrad:
      return Square<4, 6>(from, channels, to, panel_step);
    case WinogradTransform::kWeightGrad:
      return Square<6, 3>(from, channels, to, panel_step);
  }
}

}  // namespace plait::op::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::op {

template <typename T>
void Transform(WinogradTransform transform, Cells<const T> from, int64_t channels, Cells<T> to,
               int64_t panel_step) {
  PLAIT_SIMD(Transform<T>)(transform, from, channels, to, panel_step);
}

template void Transform(WinogradTransform, Cells<const float>, int64_t, Cells<float>, int64_t);
template void Transform(WinogradTransform, Cells<const double>, int64_t, Cells<double>, int64_t);

}  // namespace plait::op
#endif
