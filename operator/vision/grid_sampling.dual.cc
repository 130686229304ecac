// Spatial transformer networks (Jaderberg et al., 2015): making a grid of points, and reading
// images there. A grid has shape (batch, 2, height, width). It holds x and then y, which run from
// -1 at an image's first pixel to 1 at its last.

#include "operator/vision/rules.h"
#include "operator/vision/sampling.h"

namespace plait::op::vision {
namespace {

constexpr auto kImagesDoc = "Of shape (batch, channels, height, width).";
constexpr auto kHintDoc = "A hint that has no effect.";

struct SamplerParams : dmlc::Parameter<SamplerParams> {
  std::optional<bool> cudnn_off;
  PLAIT_PARAMS(SamplerParams) {
    DMLC_DECLARE_FIELD(cudnn_off).set_default(std::nullopt).describe(kHintDoc);
  }

  static Shape ResultShape(Span<const Shape> in) {
    const Shape &data = in[0], &grid = in[1];
    CheckImages("data", data);
    CheckFits("grid", grid, {data[0], 2, kAny, kAny}, "batch, x and y, height, width");
    return {data[0], data[1], grid[2], grid[3]};
  }
};

// Each image is a set of channels.
template <typename T>
struct GridMap {
  GridMap(const Shape& data, const Tensor& points)
      : plane(Plane::Of(data)),
        sites{1, data[0], data[1], Plane::Of(points.shape).area(), plane.area()},
        grid(points.data<T>()) {}

  /// Where a site's x is in the grid.
  PLAIT_HOST_DEVICE int64_t Place(Site site) const {
    return 2 * site.set * sites.inner + site.inner;
  }
  PLAIT_HOST_DEVICE Sample<T> SampleAt(Site site) const {
    const Point<T> half{T(plane.height - 1) / 2, T(plane.width - 1) / 2};
    const T* x = grid + Place(site);
    return {{(x[sites.inner] + 1) * half.y, (x[0] + 1) * half.x}, half};
  }
  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Site site, Add add) const {
    SampleAt(site).AddTerms(plane, 0, 1, add);
  }

  Plane plane;
  Sites sites;
  const T* grid;
};

template <typename T>
void Sampler(const SamplerParams&, const KernelCall& k) {
  Gather<T>(k, GridMap<T>(k.in[0].shape, k.in[1]), k.in[0], k.out[0]);
}

template <typename T>
void SamplerGrad(const SamplerParams&, const KernelCall& k) {
  const GridMap<T> map(k.in[1].shape, k.in[2]);
  if (k.req[0] != Req::kNull) Spread<T>(k, map, k.in[0], k.out[0]);
  if (k.req[1] == Req::kNull) return;

  const T *dy = k.in[0].data<T>(), *x = k.in[1].data<T>();
  T* grid_grad = k.out[1].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t point) {
    const Site site{0, image, point};
    const Point<T> grad = GradOf(map.SampleAt(site), map.plane, map.sites, site, x, dy).point;
    grid_grad[map.Place(site)] = grad.x;
    grid_grad[map.Place(site) + map.sites.inner] = grad.y;
  };
  ForEach(k, {map.sites.sets, map.sites.inner}, body, 4 * map.sites.channels);
}

PLAIT_OP(BilinearSampler, SamplerParams)
    .Doc("Reads each image at the points of a grid, by bilinear interpolation. Zeros surround it.")
    .Input("data", kImagesDoc)
    .Input("grid",
           "Of shape (batch, 2, output height, output width): x and then y, from -1 at the first "
           "pixel to 1 at the last.")
    .DTypes(kFloats)
    .InferShape(InferResult<SamplerParams>)
    .Gradient([](const SamplerParams&, Backward& b) {
      return ApplyGradient("_bilinear_sampler_grad", b);
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Sampler));

PLAIT_OP(_bilinear_sampler_grad, SamplerParams)
    .Doc("The gradients of BilinearSampler.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .Input("grid", "The grid.")
    .Output("data_grad", "Like the data.")
    .Output("grid_grad", "Like the grid.")
    .DTypes(kFloats)
    .InferShape(InferGradients<SamplerParams, 1, 2>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], SamplerGrad), kSkipsNull);

enum Transform { kAffine, kWarp };

struct GridParams : dmlc::Parameter<GridParams> {
  int transform_type;
  Ints target_shape;
  PLAIT_PARAMS(GridParams) {
    DMLC_DECLARE_FIELD(transform_type)
        .add_enum("affine", kAffine)
        .add_enum("warp", kWarp)
        .describe("What the data describes.");
    DMLC_DECLARE_FIELD(target_shape)
        .set_default({0, 0})
        .describe("The grid's height and width, which an affine transform needs.");
  }

  void Check() const {
    if (transform_type == kAffine) CheckSize("target_shape", target_shape);
  }
  Shape ResultShape(Span<const Shape> in) const {
    if (transform_type == kWarp) {
      CheckFits("data", in[0], {kAny, 2, kAny, kAny}, "batch, x and y, height, width");
      return in[0];
    }
    CheckFits("data", in[0], {kAny, 6}, "batch, a 2 x 3 matrix");
    return {in[0][0], 2, target_shape[0], target_shape[1]};
  }
};

/// What one pixel adds to a coordinate. A line of one pixel is all at 0.
template <typename T>
Point<T> StepsOver(Plane plane) {
  const auto step = [](int64_t extent) { return extent > 1 ? T(2) / T(extent - 1) : T(0); };
  return {step(plane.height), step(plane.width)};
}

template <typename T>
PLAIT_HOST_DEVICE T Coordinate(T pixel, int64_t extent, T step) {
  return (pixel - T(extent - 1) / 2) * step;
}

/// The matrix whose columns are (x, y, 1) for each point of an unmoved grid.
template <typename T>
Tensor UnmovedPoints(const KernelCall& k, Plane plane) {
  const Tensor points = k.Scratch({3, plane.area()}, k.in[0].dtype);
  const Point<T> step = StepsOver<T>(plane);
  T* rows = points.data<T>();
  const auto body = PLAIT_BODY(int64_t y, int64_t x) {
    T* column = rows + y * plane.width + x;
    column[0] = Coordinate(T(x), plane.width, step.x);
    column[plane.area()] = Coordinate(T(y), plane.height, step.y);
    column[2 * plane.area()] = 1;
  };
  ForEach(k, {plane.height, plane.width}, body);
  return points;
}

template <typename T>
void MakeAffineGrid(const KernelCall& k, const Tensor& matrices, const Tensor& grid) {
  const Plane plane = Plane::Of(grid.shape);
  MatMul(k, {1, 2 * grid.shape[0], plane.area(), 3}, {matrices}, {UnmovedPoints<T>(k, plane)},
         {grid});
}

template <typename T>
void MakeGrid(const GridParams& p, const KernelCall& k) {
  if (p.transform_type == kAffine) return MakeAffineGrid<T>(k, k.in[0], k.out[0]);
  const Plane plane = Plane::Of(k.in[0].shape);
  const Point<T> step = StepsOver<T>(plane);
  const T* flow = k.in[0].data<T>();
  T* grid = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t line, int64_t x) {
    const int64_t i = line * plane.width + x, y = line % plane.height;
    grid[i] = line / plane.height % 2 == 0 ? Coordinate(T(x) + flow[i], plane.width, step.x)
                                           : Coordinate(T(y) + flow[i], plane.height, step.y);
  };
  ForEach(k, {k.in[0].shape.Product(0, 3), plane.width}, body);
}

template <typename T>
void GridGrad(const GridParams& p, const KernelCall& k) {
  const Plane plane = Plane::Of(k.in[0].shape);
  const int64_t planes = 2 * k.in[0].shape[0];
  if (p.transform_type == kAffine) {
    return MatMul(k, {1, planes, 3, plane.area()}, {k.in[0]}, {UnmovedPoints<T>(k, plane), true},
                  {k.out[0]});
  }
  const Point<T> step = StepsOver<T>(plane);
  const T* dy = k.in[0].data<T>();
  T* dx = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t which, int64_t pixel) {
    const int64_t i = which * plane.area() + pixel;
    dx[i] = dy[i] * (which % 2 == 0 ? step.x : step.y);
  };
  ForEach(k, {planes, plane.area()}, body);
}

PLAIT_OP(GridGenerator, GridParams)
    .Doc("Makes a grid for BilinearSampler from affine matrices, or from an optical flow.")
    .Input("data",
           "For affine, of shape (batch, 6): a 2 x 3 matrix that multiplies (x, y, 1). For warp, "
           "of shape (batch, 2, height, width): how many pixels each point moves, in x and in y.")
    .Check(std::mem_fn(&GridParams::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<GridParams>)
    .Gradient([](const GridParams&, Backward& b) {
      return ApplyGradient("_grid_generator_grad", b);
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], MakeGrid));

PLAIT_OP(_grid_generator_grad, GridParams)
    .Doc("The gradient of GridGenerator.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.", Port::kShapeOnly)
    .Check(std::mem_fn(&GridParams::Check))
    .DTypes(kFloats)
    .InferShape(InferGradients<GridParams, 1>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], GridGrad));

struct TransformerParams : dmlc::Parameter<TransformerParams> {
  Ints target_shape;
  int transform_type;
  int sampler_type;
  std::optional<bool> cudnn_off;
  PLAIT_PARAMS(TransformerParams) {
    DMLC_DECLARE_FIELD(target_shape).set_default({0, 0}).describe("The result's height and width.");
    DMLC_DECLARE_FIELD(transform_type).add_enum("affine", kAffine).describe("What loc describes.");
    DMLC_DECLARE_FIELD(sampler_type).add_enum("bilinear", 0).describe("How to interpolate.");
    DMLC_DECLARE_FIELD(cudnn_off).set_default(std::nullopt).describe(kHintDoc);
  }

  Shape ResultShape(Span<const Shape> in) const {
    const Shape& data = in[0];
    CheckImages("data", data);
    CheckFits("loc", in[1], {data[0], 6}, "batch, a 2 x 3 matrix");
    return {data[0], data[1], target_shape[0], target_shape[1]};
  }
};

template <typename T>
void Transformer(const TransformerParams&, const KernelCall& k) {
  const Shape& result = k.out[0].shape;
  const Tensor grid = k.Scratch({result[0], 2, result[2], result[3]}, k.in[0].dtype);
  MakeAffineGrid<T>(k, k.in[1], grid);
  Gather<T>(k, GridMap<T>(k.in[0].shape, grid), k.in[0], k.out[0]);
}

Exprs TransformerGrad(const TransformerParams& p, Backward& b) {
  const Attrs affine = {{"transform_type", "affine"}, {"target_shape", FormatAttr(p.target_shape)}};
  const Expr grid = Call("GridGenerator", {b.x(1)}, affine);
  const Exprs grads = b.Apply("_bilinear_sampler_grad", {b.dy(), b.x(0), grid}, {});
  return {grads[0], Call("_grid_generator_grad", {grads[1], b.x(1)}, affine)};
}

PLAIT_OP(SpatialTransformer, TransformerParams)
    .Doc("Resamples each image under an affine map: GridGenerator, then BilinearSampler.")
    .Input("data", kImagesDoc)
    .Input("loc", "Of shape (batch, 6): the 2 x 3 matrix that says where each result is read.")
    .Check([](const TransformerParams& p) { CheckSize("target_shape", p.target_shape); })
    .DTypes(kFloats)
    .InferShape(InferResult<TransformerParams>)
    .Gradient(TransformerGrad)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Transformer));

}  // namespace
}  // namespace plait::op::vision
