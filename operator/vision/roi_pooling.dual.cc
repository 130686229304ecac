// The region pooling of Fast R-CNN (Girshick, 2015).

#include <limits>

#include "operator/vision/regions.h"

namespace plait::op::vision {
namespace {

struct MaxParams : dmlc::Parameter<MaxParams> {
  Ints pooled_size;
  Scalar spatial_scale;
  PLAIT_PARAMS(MaxParams) {
    DMLC_DECLARE_FIELD(pooled_size).describe(kBinsDoc);
    DMLC_DECLARE_FIELD(spatial_scale).describe(kScaleDoc);
  }

  void Check() const { CheckSize("pooled_size", pooled_size); }
  Shape ResultShape(Span<const Shape> in) const {
    CheckRegions(in[0], in[1]);
    return {in[1][0], in[0][1], pooled_size[0], pooled_size[1]};
  }
};

template <typename T>
struct MaxBins {
  MaxBins(const MaxParams& p, const Shape& data, const Tensor& regions)
      : batch(data),
        bins{p.pooled_size[0], p.pooled_size[1]},
        sites{regions.shape[0], 1, data[1], bins.area(), batch.plane.area()},
        scale(p.spatial_scale.As<T>()),
        rois(regions.data<T>()) {}

  PLAIT_HOST_DEVICE Pixels Cut(T first, T last, int64_t index, int64_t count,
                               int64_t extent) const {
    const T start = std::round(first * scale);
    const T side = Max(std::round(last * scale) - start + 1, T(1)) / T(count);
    return Pixels::Between(start + std::floor(T(index) * side),
                           start + std::ceil(T(index + 1) * side), extent);
  }
  PLAIT_HOST_DEVICE Bin At(Site site) const {
    const T* roi = rois + 5 * site.outer;
    return {batch.Find(roi[0]),
            Cut(roi[2], roi[4], site.inner / bins.width, bins.height, batch.plane.height),
            Cut(roi[1], roi[3], site.inner % bins.width, bins.width, batch.plane.width)};
  }

  Batch batch;
  Plane bins;
  Sites sites;
  T scale;
  const T* rois;
};

template <typename T>
void MaxPool(const MaxParams& p, const KernelCall& k) {
  const MaxBins<T> bins(p, k.in[0].shape, k.in[1]);
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t column) {
    const Block block = bins.sites.BlockAt(row, column);
    const Bin bin = bins.At(block.site);
    T most[kLanes];
    for (T& value : most) value = bin.area() > 0 ? -std::numeric_limits<T>::infinity() : 0;
    bin.ForEachPixel(bins.batch.plane, [&](int64_t offset) {
      block.ForEachLane(
          [&](int lane, int64_t in, int64_t) { most[lane] = Max(x[in + offset], most[lane]); });
    });
    block.ForEachLane([&](int lane, int64_t, int64_t out) { y[out] = most[lane]; });
  };
  ForEach(k, bins.sites.blocks(), body, bins.sites.block_work());
}

// Finding each maximum again costs less than keeping its place from the forward pass would.
template <typename T>
void MaxPoolGrad(const MaxParams& p, const KernelCall& k) {
  Fill(k, k.out[0], 0);
  const MaxBins<T> bins(p, k.in[1].shape, k.in[2]);
  const T *dy = k.in[0].data<T>(), *x = k.in[1].data<T>();
  T* dx = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t column) {
    const Block block = bins.sites.BlockAt(row, column);
    const Bin bin = bins.At(block.site);
    if (bin.area() == 0) return;
    block.ForEachLane([&](int, int64_t in, int64_t out) {
      int64_t place = bin.start + bin.rows.begin * bins.batch.plane.width + bin.columns.begin;
      T most = x[in + place];
      bin.ForEachPixel(bins.batch.plane, [&](int64_t offset) {
        const T value = x[in + offset];
        const int64_t wins = (value > most) | (value != value);
        place += wins * (offset - place);  // A branch here would often be mispredicted.
        most = Max(value, most);
      });
      AddTo(dx[in + place], dy[out]);
    });
  };
  Scatter(k, bins.sites.blocks(), body, bins.sites.block_work());
}

PLAIT_OP(ROIPooling, MaxParams)
    .Doc("Rounds each region to whole pixels, cuts it into bins, and takes the maximum of each.")
    .Input("data", kFeaturesDoc)
    .Input("rois", kRegionsDoc)
    .Check(std::mem_fn(&MaxParams::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<MaxParams>)
    .Gradient([](const MaxParams&, Backward& b) { return ApplyGradient("_roi_pooling_grad", b); })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], MaxPool));

PLAIT_OP(_roi_pooling_grad, MaxParams)
    .Doc("The gradient of ROIPooling's data.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .Input("rois", "The regions.")
    .Check(std::mem_fn(&MaxParams::Check))
    .DTypes(kFloats)
    .InferShape(InferGradients<MaxParams, 1>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], MaxPoolGrad));

}  // namespace
}  // namespace plait::op::vision
