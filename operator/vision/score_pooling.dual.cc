// Position-sensitive region pooling (Dai et al., 2016), and its deformable form (Dai et al., 2017).
// Each channel of the result has a square of score maps in the data, and a bin averages the one
// that lies at its own place in that square.

#include "operator/vision/regions.h"

namespace plait::op::vision {
namespace {

constexpr auto kScoreMapsDoc = "Of shape (batch, output_dim * group_size^2, height, width).";
constexpr auto kChannelsDoc = "The result's channels.";
constexpr auto kSideDoc = "The bins along each side of a region.";
constexpr auto kGroupDoc = "The score maps along each side of a region; pooled_size if 0.";

struct ScoreFields {
  Scalar spatial_scale;
  int output_dim;
  int pooled_size;
  int group_size;

  int64_t groups() const { return group_size > 0 ? group_size : pooled_size; }
  Shape ResultShape(Span<const Shape> in) const {
    CheckRegions(in[0], in[1]);
    PLAIT_CHECK(in[0][1] / groups() / groups() >= output_dim, "the data needs ", groups(), " x ",
                groups(), " channels for each of output_dim=", output_dim, ", but has ", in[0][1]);
    return {in[1][0], output_dim, pooled_size, pooled_size};
  }
};

/// One bin of one region, in the data's coordinates.
template <typename T>
struct Cell {
  /// Where its score map starts, or -1 if there is none.
  int64_t start;
  int64_t row;
  int64_t column;
  /// The region's.
  Point<T> corner;
  Point<T> size;
  /// The bin's own size.
  Point<T> side;
};

template <typename T>
struct Cells {
  /// The result's channels are in `sets`.
  Cells(const ScoreFields& p, const Shape& data, const Tensor& regions, int64_t sets = 1)
      : batch(data),
        bins(p.pooled_size),
        groups(p.groups()),
        sites{regions.shape[0], sets, p.output_dim / sets, bins * bins,
              groups * groups * batch.plane.area()},
        scale(p.spatial_scale.As<T>()),
        rois(regions.data<T>()) {}

  PLAIT_HOST_DEVICE Cell<T> At(Site site) const {
    const T* roi = rois + 5 * site.outer;
    const int64_t row = site.inner / bins, column = site.inner % bins, image = batch.Find(roi[0]);
    const int64_t map = row * groups / bins * groups + column * groups / bins;
    const Point<T> corner{std::round(roi[2]) * scale, std::round(roi[1]) * scale};
    const Point<T> size{Max((std::round(roi[4]) + 1) * scale - corner.y, T(0.1)),
                        Max((std::round(roi[3]) + 1) * scale - corner.x, T(0.1))};
    const int64_t start = image < 0 ? -1 : image + map * batch.plane.area();
    return {start, row, column, corner, size, {size.y / T(bins), size.x / T(bins)}};
  }

  Batch batch;
  int64_t bins;
  int64_t groups;
  Sites sites;
  T scale;
  const T* rois;
};

struct PlainParams : dmlc::Parameter<PlainParams>, ScoreFields {
  PLAIT_PARAMS(PlainParams) {
    DMLC_DECLARE_FIELD(spatial_scale).describe(kScaleDoc);
    DMLC_DECLARE_FIELD(output_dim).set_lower_bound(1).describe(kChannelsDoc);
    DMLC_DECLARE_FIELD(pooled_size).set_lower_bound(1).describe(kSideDoc);
    DMLC_DECLARE_FIELD(group_size).set_default(0).set_lower_bound(0).describe(kGroupDoc);
  }
};

template <typename T>
struct PlainMap : Cells<T> {
  using Cells<T>::Cells;

  PLAIT_HOST_DEVICE static Pixels Cut(T start, T side, int64_t index, int64_t extent) {
    return Pixels::Between(std::floor(T(index) * side + start),
                           std::ceil(T(index + 1) * side + start), extent);
  }
  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Site site, Add add) const {
    const Plane plane = this->batch.plane;
    const Cell<T> cell = this->At(site);
    const Bin bin{cell.start, Cut(cell.corner.y, cell.side.y, cell.row, plane.height),
                  Cut(cell.corner.x, cell.side.x, cell.column, plane.width)};
    const T share = 1 / T(bin.area());
    bin.ForEachPixel(plane, [&](int64_t offset) { add(Terms<T, 1>{{offset}, {share}}); });
  }
};

template <typename T>
void PoolPlain(const PlainParams& p, const KernelCall& k) {
  Gather<T>(k, PlainMap<T>(p, k.in[0].shape, k.in[1]), k.in[0], k.out[0]);
}

template <typename T>
void PoolPlainGrad(const PlainParams& p, const KernelCall& k) {
  Spread<T>(k, PlainMap<T>(p, k.in[1].shape, k.in[2]), k.in[0], k.out[0]);
}

PLAIT_OP(_contrib_PSROIPooling, PlainParams)
    .Doc("Cuts each region into bins, and averages in each the score map for its position.")
    .Input("data", kScoreMapsDoc)
    .Input("rois", kRegionsDoc)
    .DTypes(kFloats)
    .InferShape(InferResult<PlainParams>)
    .Gradient([](const PlainParams&, Backward& b) {
      return ApplyGradient("_ps_roi_pooling_grad", b);
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], PoolPlain));

PLAIT_OP(_ps_roi_pooling_grad, PlainParams)
    .Doc("The gradient of PSROIPooling's data.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.", Port::kShapeOnly)
    .Input("rois", "The regions.")
    .DTypes(kFloats)
    .InferShape(InferGradients<PlainParams, 1>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], PoolPlainGrad));

struct MovedParams : dmlc::Parameter<MovedParams>, ScoreFields {
  int part_size;
  int sample_per_part;
  Scalar trans_std;
  bool no_trans;
  PLAIT_PARAMS(MovedParams) {
    DMLC_DECLARE_FIELD(spatial_scale).describe(kScaleDoc);
    DMLC_DECLARE_FIELD(output_dim).set_lower_bound(1).describe(kChannelsDoc);
    DMLC_DECLARE_FIELD(group_size).set_lower_bound(0).describe(kGroupDoc);
    DMLC_DECLARE_FIELD(pooled_size).set_lower_bound(1).describe(kSideDoc);
    DMLC_DECLARE_FIELD(part_size).set_default(0).set_lower_bound(0).describe(
        "The parts that move on their own, along each side of a region; pooled_size if 0.");
    DMLC_DECLARE_FIELD(sample_per_part)
        .set_default(1)
        .set_range(1, kMostSamples)
        .describe("The samples along each side of a bin.");
    DMLC_DECLARE_FIELD(trans_std).set_default(0).describe("Multiplies trans.");
    DMLC_DECLARE_FIELD(no_trans).set_default(false).describe("Leaves out trans: nothing moves.");
  }

  int64_t parts() const { return part_size > 0 ? part_size : pooled_size; }
  Shape ResultShape(Span<const Shape> in) const {
    Shape result = ScoreFields::ResultShape(in);
    if (no_trans) return result;
    const Shape& trans = in[2];
    CheckFits("trans", trans, {result[0], kAny, parts(), parts()},
              "regions, 2 * classes, part_size, part_size");
    PLAIT_CHECK(trans[1] > 0 && trans[1] % 2 == 0 && output_dim % (trans[1] / 2) == 0, "the ",
                trans[1], " channels of trans must be twice a divisor of output_dim=", output_dim);
    return result;
  }
};

// Each class is a set of channels.
template <typename T>
struct MovedMap : Cells<T> {
  /// `in` points to the forward operator's inputs.
  MovedMap(const MovedParams& p, const Tensor* in)
      : Cells<T>(p, in[0].shape, in[1], p.no_trans ? 1 : in[2].shape[1] / 2),
        parts(p.parts()),
        samples(p.sample_per_part),
        gain(p.trans_std.As<T>()),
        trans(p.no_trans ? nullptr : in[2].data<T>()) {}

  /// Where the move in x of a cell's part is in `trans`. That in y is a plane further.
  PLAIT_HOST_DEVICE int64_t Place(Site site, const Cell<T>& cell) const {
    const int64_t plane = 2 * (site.outer * this->sites.sets + site.set);
    return (plane * parts + cell.row * parts / this->bins) * parts +
           cell.column * parts / this->bins;
  }

  /// Calls `visit(sample, its share of the mean)` for each of a cell's that falls on the image.
  template <typename Visit>
  PLAIT_HOST_DEVICE void ForEachSample(Site site, const Cell<T>& cell, Visit visit) const {
    if (cell.start < 0) return;
    const Plane plane = this->batch.plane;
    constexpr T kHalf = 0.5;
    Point<T> first{T(cell.row) * cell.side.y + (cell.corner.y - kHalf),
                   T(cell.column) * cell.side.x + (cell.corner.x - kHalf)};
    if (trans != nullptr) {
      const T* move = trans + Place(site, cell);
      first.y += move[parts * parts] * gain * cell.size.y;
      first.x += move[0] * gain * cell.size.x;
    }
    const Point<T> step{cell.side.y / T(samples), cell.side.x / T(samples)};
    int rows = 0, columns = 0;
    for (int i = 0; i < samples; ++i) {
      rows += IsNear(first.y + T(i) * step.y, plane.height, kHalf);
      columns += IsNear(first.x + T(i) * step.x, plane.width, kHalf);
    }
    for (int i = 0; i < samples; ++i) {
      for (int j = 0; j < samples; ++j) {
        const Point<T> at{first.y + T(i) * step.y, first.x + T(j) * step.x};
        if (!IsNear(at.y, plane.height, kHalf) || !IsNear(at.x, plane.width, kHalf)) continue;
        visit(Sample<T>::Clamped(plane, at), 1 / T(rows * columns));
      }
    }
  }

  template <typename Add>
  PLAIT_HOST_DEVICE void AddTerms(Site site, Add add) const {
    const Cell<T> cell = this->At(site);
    ForEachSample(site, cell, [&](const Sample<T>& sample, T share) {
      sample.AddTerms(this->batch.plane, cell.start, share, add);
    });
  }

  int64_t parts;
  int samples;
  T gain;
  const T* trans;
};

template <typename T>
void PoolMoved(const MovedParams& p, const KernelCall& k) {
  Gather<T>(k, MovedMap<T>(p, &k.in[0]), k.in[0], k.out[0]);
}

template <typename T>
void PoolMovedGrad(const MovedParams& p, const KernelCall& k) {
  const MovedMap<T> map(p, &k.in[1]);
  if (k.req[0] != Req::kNull) Spread<T>(k, map, k.in[0], k.out[0]);
  if (p.no_trans || k.req[1] == Req::kNull) return;

  Fill(k, k.out[1], 0);
  const T *dy = k.in[0].data<T>(), *x = k.in[1].data<T>();
  T* trans_grad = k.out[1].data<T>();
  const Sites sites = map.sites;
  const auto body = PLAIT_BODY(int64_t row, int64_t bin) {
    const Site site{row / sites.sets, row % sites.sets, bin};
    const Cell<T> cell = map.At(site);
    T* move = trans_grad + map.Place(site, cell);
    map.ForEachSample(site, cell, [&](const Sample<T>& sample, T share) {
      const Point<T> grad = GradOf(sample, map.batch.plane, sites, site, x + cell.start, dy).point;
      AddTo(move[0], grad.x * share * map.gain * cell.size.x);
      AddTo(move[map.parts * map.parts], grad.y * share * map.gain * cell.size.y);
    });
  };
  Scatter(k, {sites.outer * sites.sets, sites.inner}, body, 16 * sites.channels);
}

bool Moves(const MovedParams& p) { return !p.no_trans; }

PLAIT_OP(_contrib_DeformablePSROIPooling, MovedParams)
    .Doc("PSROIPooling over bilinear samples, with each part of a region moved by a learnt amount.")
    .Input("data", kScoreMapsDoc)
    .Input("rois", kRegionsDoc)
    .OptionalInput("trans",
                   "Of shape (regions, 2 * classes, part_size, part_size): moves in x and y, as "
                   "fractions of the region. The classes share out the result's channels.",
                   Moves)
    .DTypes(kFloats)
    .InferShape(InferResult<MovedParams>)
    .Gradient([](const MovedParams& p, Backward& b) {
      const Exprs grads = ApplyGradient("_deformable_ps_roi_pooling_grad", b);
      return Moves(p) ? Exprs{grads[0], Expr(), grads[1]} : grads;
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], PoolMoved));

PLAIT_OP(_deformable_ps_roi_pooling_grad, MovedParams)
    .Doc("The gradients of DeformablePSROIPooling.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .Input("rois", "The regions.")
    .OptionalInput("trans", "The moves.", Moves)
    .OutputList("Like the data, and like trans.", [](const MovedParams& p) { return 1 + Moves(p); })
    .DTypes(kFloats)
    .InferShape(InferGradients<MovedParams, 1, 3>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], PoolMovedGrad), kSkipsNull);

}  // namespace
}  // namespace plait::op::vision
