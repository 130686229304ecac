// RoIAlign (He et al., 2017), for upright and for rotated regions: each bin is the mean of a
// lattice of bilinear samples.

#include "operator/vision/regions.h"

namespace plait::op::vision {
namespace {

constexpr auto kRatioDoc =
    "The samples along each side of a bin. If not positive, one for each pixel that it spans.";

struct AlignFields {
  Ints pooled_size;
  Scalar spatial_scale;
  int sample_ratio;
  bool position_sensitive = false;
  bool aligned = false;

  void Check() const {
    CheckSize("pooled_size", pooled_size);
    PLAIT_CHECK(sample_ratio <= kMostSamples, "a bin's side may have at most ", kMostSamples,
                " samples, got ", sample_ratio);
  }
  int64_t bins() const { return pooled_size[0] * pooled_size[1]; }
  /// The data's channels that make one of the result's.
  int64_t maps() const { return position_sensitive ? bins() : 1; }

  Shape Pooled(const Shape& data, const Shape& rois) const {
    PLAIT_CHECK(data[1] % maps() == 0, "with position_sensitive, the ", bins(),
                " bins must divide the data's ", data[1], " channels");
    return {rois[0], data[1] / maps(), pooled_size[0], pooled_size[1]};
  }
};

struct UprightParams : dmlc::Parameter<UprightParams>, AlignFields {
  PLAIT_PARAMS(UprightParams) {
    DMLC_DECLARE_FIELD(pooled_size).describe(kBinsDoc);
    DMLC_DECLARE_FIELD(spatial_scale).describe(kScaleDoc);
    DMLC_DECLARE_FIELD(sample_ratio).set_default(-1).describe(kRatioDoc);
    DMLC_DECLARE_FIELD(position_sensitive)
        .set_default(false)
        .describe("Gives each bin a channel of its own to read, as R-FCN does.");
    DMLC_DECLARE_FIELD(aligned).set_default(false).describe(
        "Puts pixels at half coordinates, and lets a region be smaller than one.");
  }

  Shape ResultShape(Span<const Shape> in) const {
    CheckRegions(in[0], in[1]);
    return Pooled(in[0], in[1]);
  }
};

struct RotatedParams : dmlc::Parameter<RotatedParams>, AlignFields {
  PLAIT_PARAMS(RotatedParams) {
    DMLC_DECLARE_FIELD(pooled_size).describe(kBinsDoc);
    DMLC_DECLARE_FIELD(spatial_scale).describe(kScaleDoc);
    DECLARE(manager, "sampling_ratio", sample_ratio).set_default(-1).describe(kRatioDoc);
  }

  Shape ResultShape(Span<const Shape> in) const {
    CheckImages("data", in[0]);
    CheckFits("rois", in[1], {kAny, 6}, "regions, an index, a centre, a size and an angle");
    return Pooled(in[0], in[1]);
  }
};

/// The samples along one side of a region, as distances from its corner.
template <typename T>
struct Side {
  struct Run {
    T first;
    int64_t count;
  };

  PLAIT_HOST_DEVICE static Side Cut(T length, int64_t bins, int ratio, T to_centre) {
    const T bin = length / T(bins);
    const T samples = ratio > 0 ? T(ratio) : std::ceil(bin);
    return {bin, samples, bin / samples, to_centre};
  }

  /// The samples of a bin. Of a long one, only those within `radius` of the image's centre, so that
  /// the image bounds the work however large the region is.
  PLAIT_HOST_DEVICE Run InBin(int64_t index, T radius) const {
    const T first = T(index) * bin + step / 2;
    if (samples <= kMostSamples) return {first, Convert<int64_t>(samples)};
    const T begin = Max(T(0), std::floor((to_centre - radius - first) / step));
    const T end = Min(samples, std::ceil((to_centre + radius - first) / step));
    // Steps are longer than a half. The second bound holds even where rounding swamps the first.
    return {first + begin * step, Convert<int64_t>(Min(end - begin, 4 * radius + 2))};
  }

  T bin;
  T samples;
  T step;
  T to_centre;
};

/// A region in the data's coordinates.
template <typename T>
struct Frame {
  PLAIT_HOST_DEVICE Point<T> At(T down_by, T across_by) const {
    return {corner.y + down_by * cos - across_by * sin, corner.x + down_by * sin + across_by * cos};
  }

  /// What `Batch::Find` gives.
  int64_t image;
  Point<T> corner;
  T cos;
  T sin;
  Side<T> down;
  Side<T> across;
};

template <typename T>
const Frame<T>* MakeFrames(const AlignFields& p, const KernelCall& k, Batch batch,
                           const Tensor& rois) {
  constexpr T kDegree = T(3.14159265358979323846 / 180);
  const int64_t columns = rois.shape[1];
  const Plane bins{p.pooled_size[0], p.pooled_size[1]};
  const T scale = p.spatial_scale.As<T>();
  const bool is_rotated = columns == 6, aligned = p.aligned;
  const int ratio = p.sample_ratio;
  const T* rows = rois.data<T>();
  auto* frames = k.Scratch<Frame<T>>(rois.shape[0]);
  const auto body = PLAIT_BODY(int64_t i) {
    const T* roi = rows + i * columns;
    const T shift = aligned ? T(0.5) : T(0), angle = is_rotated ? roi[5] * kDegree : T(0);
    Frame<T> frame{batch.Find(roi[0]),
                   {roi[2] * scale - shift, roi[1] * scale - shift},
                   std::cos(angle),
                   std::sin(angle),
                   {},
                   {}};
    Point<T> size{roi[4] * scale, roi[3] * scale};
    if (!is_rotated) size = {size.y - shift - frame.corner.y, size.x - shift - frame.corner.x};
    if (!aligned) size = {Max(size.y, T(1)), Max(size.x, T(1))};
    if (is_rotated) frame.corner = frame.At(-size.y / 2, -size.x / 2);

    const Point<T> centre{T(batch.plane.height) / 2 - frame.corner.y,
                          T(batch.plane.width) / 2 - frame.corner.x};
    frame.down =
        Side<T>::Cut(size.y, bins.height, ratio, centre.y * frame.cos + centre.x * frame.sin);
    frame.across =
        Side<T>::Cut(size.x, bins.width, ratio, centre.x * frame.cos - centre.y * frame.sin);
    frames[i] = frame;
  };
  ForEach(k, rois.shape[0], body, 64);
  return frames;
}

template <typename T>
struct AlignMap {
  AlignMap(const AlignFields& p, const KernelCall& k, const Shape& data, const Tensor& rois)
      : plane(Plane::Of(data)),
        sites{rois.shape[0], 1, data[1] / p.maps(), p.bins(), p.maps() * plane.area()},
        columns(p.pooled_size[1]),
        bin_step(p.position_sensitive ? plane.area() : 0),
        frames(MakeFrames<T>(p, k, Batch(data), rois)) {}

  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Site site, Add add) const {
    const Frame<T> frame = frames[site.outer];
    if (frame.image < 0) return;
    const T radius = T(plane.height + plane.width) / 2 + 3;
    const auto down = frame.down.InBin(site.inner / columns, radius);
    const auto across = frame.across.InBin(site.inner % columns, radius);
    const T share = 1 / (frame.down.samples * frame.across.samples);
    for (int64_t i = 0; i < down.count; ++i) {
      for (int64_t j = 0; j < across.count; ++j) {
        const Point<T> at =
            frame.At(down.first + T(i) * frame.down.step, across.first + T(j) * frame.across.step);
        if (!IsNear(at.y, plane.height, T(1)) || !IsNear(at.x, plane.width, T(1))) continue;
        Sample<T>::Clamped(plane, at).AddTerms(plane, frame.image + site.inner * bin_step, share,
                                               add);
      }
    }
  }

  Plane plane;
  Sites sites;
  int64_t columns;
  /// The distance in the data from what one bin reads to what the next does.
  int64_t bin_step;
  const Frame<T>* frames;
};

template <typename T>
void Align(const AlignFields& p, const KernelCall& k) {
  Gather<T>(k, AlignMap<T>(p, k, k.in[0].shape, k.in[1]), k.in[0], k.out[0]);
}

template <typename T>
void AlignGrad(const AlignFields& p, const KernelCall& k) {
  Spread<T>(k, AlignMap<T>(p, k, k.in[1].shape, k.in[2]), k.in[0], k.out[0]);
}

PLAIT_OP(_contrib_ROIAlign, UprightParams)
    .Doc("Cuts each region into bins, and averages bilinear samples in each. Nothing is rounded.")
    .Input("data", kFeaturesDoc)
    .Input("rois", kRegionsDoc)
    .Check(std::mem_fn(&AlignFields::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<UprightParams>)
    .Gradient([](const UprightParams&, Backward& b) { return ApplyGradient("_roi_align_grad", b); })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Align));

PLAIT_OP(_roi_align_grad, UprightParams)
    .Doc("The gradient of ROIAlign's data.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.", Port::kShapeOnly)
    .Input("rois", "The regions.")
    .Check(std::mem_fn(&AlignFields::Check))
    .DTypes(kFloats)
    .InferShape(InferGradients<UprightParams, 1>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], AlignGrad));

PLAIT_OP(_contrib_RROIAlign, RotatedParams)
    .Doc("ROIAlign for regions that are turned about their centres.")
    .Input("data", kFeaturesDoc)
    .Input("rois",
           "Of shape (regions, 6): an index into the batch, the centre's x and y, width, height, "
           "and degrees anticlockwise. A region whose index is outside the batch gives zeros.")
    .Check(std::mem_fn(&AlignFields::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<RotatedParams>)
    .Gradient([](const RotatedParams&, Backward& b) {
      return ApplyGradient("_rotated_roi_align_grad", b);
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Align));

PLAIT_OP(_rotated_roi_align_grad, RotatedParams)
    .Doc("The gradient of RROIAlign's data.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.", Port::kShapeOnly)
    .Input("rois", "The regions.")
    .Check(std::mem_fn(&AlignFields::Check))
    .DTypes(kFloats)
    .InferShape(InferGradients<RotatedParams, 1>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], AlignGrad));

}  // namespace
}  // namespace plait::op::vision
