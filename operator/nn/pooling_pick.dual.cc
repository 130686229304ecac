// The transpose of max pooling's gradient, which second derivatives need.

#include "operator/for_each_place.h"
#include "operator/nn/pooling_params.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

/// The part of a window that lies in the data, along one axis.
struct Extent {
  PLAIT_HOST_DEVICE Extent(const WindowAxis& axis, int64_t window)
      : first(Max<int64_t>(window * axis.stride - axis.pad, 0)),
        end(Min(window * axis.stride - axis.pad + axis.kernel, axis.input)) {}

  int64_t first;
  int64_t end;
};

template <typename T>
void PickByMaxima(const PoolingParams& p, const KernelCall& k) {
  const PoolShape shape = p.ShapeOver(k.in[1].shape);
  const Window w = shape.window;
  const int64_t inner = shape.channels_last ? shape.channels : 1;
  const AxisSplit image{shape.batch * shape.channels / inner, w.inputs(), inner};
  const AxisSplit pooled{image.outer, w.outputs(), inner};
  const T* values = k.in[0].data<T>();
  const T* x = k.in[1].data<T>();
  T* y = k.out[0].data<T>();
  ForEachPlace(
      k, pooled,
      PLAIT_BODY(int64_t plane, int64_t window, int64_t channel) {
        const Extent depth(w.depth, window / w.width.output / w.height.output);
        const Extent height(w.height, window / w.width.output % w.height.output);
        const Extent width(w.width, window % w.width.output);
        int64_t best = -1;
        for (int64_t d = depth.first; d < depth.end; ++d) {
          for (int64_t h = height.first; h < height.end; ++h) {
            for (int64_t i = width.first; i < width.end; ++i) {
              const int64_t pixel = (d * w.height.input + h) * w.width.input + i;
              const int64_t at = Offset(image, plane, pixel, channel);
              if (best < 0 || (x[best] == x[best] && !(x[at] <= x[best]))) best = at;
            }
          }
        }
        y[Offset(pooled, plane, window, channel)] = best < 0 ? T(0) : values[best];
      },
      /*work=*/64);
}

PLAIT_OP(_pick_by_maxima, PoolingParams)
    .Doc("For each of Pooling's windows, the value at the place of the data's first maximum.")
    .Input("values", "Of the data's shape.")
    .Input("data", "What was pooled.")
    .Check(CheckPooling)
    .DTypes(kFloats)
    .InferShape([](const PoolingParams& p, Shapes& s) {
      s.SetIn(0, s.in(1));
      if (s.in(0).has_rank()) s.SetOut(0, p.ResultShape(s.in(0)));
    })
    .Gradient([](const PoolingParams&, Backward& b) -> Exprs {
      const Expr x = b.x(1);
      return {Call("_pooling_grad", {b.dy(), x, x, Call("Pooling", {x}, b.attrs())}, b.attrs())};
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], PickByMaxima));

}  // namespace
}  // namespace plait::op
