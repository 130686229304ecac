// Windows that slide across the channels: channel_pool, and the normalisation LRN.

#include <cmath>
#include <limits>

#include "operator/for_each_place.h"
#include "operator/layout.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"

namespace plait::op {
namespace {

enum PoolType { kSum, kMax, kMin };

// Low enough that no sum or product of an attribute and a channel's number overflows.
constexpr int64_t kWidest = std::numeric_limits<int32_t>::max();

template <typename T>
struct ChannelWindows {
  /// The channels of one window at one pixel: those from `first` to before `end`, `step` apart.
  struct Items {
    int64_t first;
    int64_t end;
    int64_t step;
  };

  PLAIT_HOST_DEVICE Items At(int64_t outer, int64_t window, int64_t inner) const {
    const int64_t start = window * stride - pad;
    return {Offset(shape, outer, Max<int64_t>(start, 0), inner),
            Offset(shape, outer, Min(start + size, shape.length), inner), shape.inner};
  }

  template <typename Term>
  PLAIT_HOST_DEVICE T Sum(Items items, Term term) const {
    T sum = 0;
    for (int64_t at = items.first; at < items.end; at += items.step) sum += term(x[at]);
    return sum;
  }

  /// Where the first largest, or smallest, is. NaN beats both.
  PLAIT_HOST_DEVICE int64_t Winner(Items items, bool largest) const {
    int64_t best = items.first;
    for (int64_t at = best; at < items.end && x[best] == x[best]; at += items.step) {
      if (!(largest ? x[at] <= x[best] : x[at] >= x[best])) best = at;
    }
    return best;
  }

  const T* x;
  AxisSplit shape;
  int64_t size;
  int64_t stride;
  int64_t pad;
};

struct Plain {
  template <typename T>
  PLAIT_HOST_DEVICE T operator()(T x) const {
    return x;
  }
};

struct Squared {
  template <typename T>
  PLAIT_HOST_DEVICE T operator()(T x) const {
    return x * x;
  }
};

struct ChannelPoolParams : dmlc::Parameter<ChannelPoolParams> {
  int64_t nsize;
  int64_t stride;
  std::optional<int64_t> pad;
  int pool_type;
  int64_t axis;
  PLAIT_PARAMS(ChannelPoolParams) {
    DMLC_DECLARE_FIELD(nsize).set_range(1, kWidest).describe("The channels in a window.");
    DMLC_DECLARE_FIELD(stride)
        .set_default(1)
        .set_range(1, kWidest)
        .describe("The step between windows.");
    DMLC_DECLARE_FIELD(pad)
        .set_default(std::nullopt)
        .describe("How far windows overhang each end: less than nsize, and nsize // 2 by default.");
    DMLC_DECLARE_FIELD(pool_type)
        .add_enum("sum", kSum)
        .add_enum("max", kMax)
        .add_enum("min", kMin)
        .set_default(kSum)
        .describe("What a window becomes.");
    DMLC_DECLARE_FIELD(axis).set_default(-3).describe("The axis of the channels.");
  }

  int64_t overhang() const { return pad.value_or(nsize / 2); }

  template <typename T>
  ChannelWindows<T> Over(const Tensor& x) const {
    return {x.data<T>(), SplitAt(x.shape, axis), nsize, stride, overhang()};
  }
};

void CheckChannelPool(const ChannelPoolParams& p) {
  PLAIT_CHECK(p.overhang() >= 0 && p.overhang() < p.nsize, "pad must be from 0 to ", p.nsize - 1,
              ", got ", p.overhang());
}

Shape PooledShape(const ChannelPoolParams& p, const Shape& x) {
  const int axis = NormalizeAxis(p.axis, x.rank());
  const int64_t room = x[axis] - p.nsize + 2 * p.overhang();
  PLAIT_CHECK(x[axis] > 0 && room >= 0, "a window of ", p.nsize, " does not fit ", x[axis],
              " channels with a pad of ", p.overhang());
  return WithExtent(x, axis, room / p.stride + 1);
}

template <typename T>
void ChannelPool(const ChannelPoolParams& p, const KernelCall& k) {
  const ChannelWindows<T> windows = p.Over<T>(k.in[0]);
  const AxisSplit pooled = SplitAt(k.out[0].shape, p.axis);
  const int type = p.pool_type;
  T* y = k.out[0].data<T>();
  ForEachPlace(
      k, pooled,
      PLAIT_BODY(int64_t outer, int64_t window, int64_t inner) {
        const auto items = windows.At(outer, window, inner);
        y[Offset(pooled, outer, window, inner)] =
            type == kSum ? windows.Sum(items, Plain())
                         : windows.x[windows.Winner(items, type == kMax)];
      },
      p.nsize);
}

template <typename T>
void ChannelPoolGrad(const ChannelPoolParams& p, const KernelCall& k) {
  const ChannelWindows<T> windows = p.Over<T>(k.in[1]);
  const AxisSplit pooled = SplitAt(k.in[0].shape, p.axis);
  const int type = p.pool_type;
  const T* dy = k.in[0].data<T>();
  T* dx = k.out[0].data<T>();
  Fill(k, k.out[0], 0);
  Scatter(
      k, LoopBounds{pooled.outer, pooled.length * pooled.inner},
      PLAIT_BODY(int64_t outer, int64_t place) {
        const auto items = windows.At(outer, place / pooled.inner, place % pooled.inner);
        const T share = dy[Offset(pooled, outer, 0, place)];
        if (type != kSum) return AddTo(dx[windows.Winner(items, type == kMax)], share);
        for (int64_t at = items.first; at < items.end; at += items.step) AddTo(dx[at], share);
      },
      p.nsize);
}

template <typename Params>
Attrs MoveChannels(const Params& p, int rank) {
  return MoveAxisAttr("axis", p.axis, rank);
}

PLAIT_OP(channel_pool, ChannelPoolParams)
    .Doc(
        "Reduces each window of adjacent channels to one, skipping what lies beyond their ends. Of "
        "n channels it makes (n + 2 pad - nsize) // stride + 1. NaN wins a maximum or a minimum, "
        "and of equal winners the first takes the gradient.")
    .Input("data", "Of shape (..., channels, height, width), unless axis says otherwise.")
    .Check(CheckChannelPool)
    .DTypes(kFloats)
    .OutputShape(PooledShape)
    .Gradient([](const ChannelPoolParams&, Backward& b) -> Exprs {
      return {Call("_channel_pool_grad", {b.dy(), b.x()}, b.attrs())};
    })
    .ChannelsLast(MoveChannels<ChannelPoolParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ChannelPool));

PLAIT_OP(_channel_pool_grad, ChannelPoolParams)
    .Doc("The gradient of channel_pool's input.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The input.")
    .Check(CheckChannelPool)
    .DTypes(kFloats)
    .InferShape([](const ChannelPoolParams& p, Shapes& s) {
      s.Tie(1, 0);
      if (s.in(1).known()) s.SetIn(0, PooledShape(p, s.in(1)));
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], ChannelPoolGrad));

struct LrnParams : dmlc::Parameter<LrnParams> {
  enum Region { kAcrossChannels, kWithinChannel };

  Scalar alpha;
  Scalar beta;
  Scalar knorm;
  int64_t nsize;
  int64_t axis;
  int region;
  PLAIT_PARAMS(LrnParams) {
    DMLC_DECLARE_FIELD(alpha).set_default(1e-4).describe("Multiplies the mean of the squares.");
    DMLC_DECLARE_FIELD(beta).set_default(0.75).describe("The exponent.");
    DMLC_DECLARE_FIELD(knorm).set_default(2).describe("Is added before the power is taken.");
    DMLC_DECLARE_FIELD(nsize)
        .set_range(1, kWidest)
        .describe("The window's length. It starts nsize // 2 before the item that it is for.");
    DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis of the channels.");
    DMLC_DECLARE_FIELD(region)
        .add_enum("across_channels", kAcrossChannels)
        .add_enum("within_channel", kWithinChannel)
        .set_default(kAcrossChannels)
        .describe("Whether a window is a run of channels, or an odd square in one of an image's.");
  }

  /// The axes that a window lies along.
  Ints WindowAxes() const {
    if (region == kAcrossChannels) return {axis};
    const int channels = NormalizeAxis(axis, 4);
    return {channels == 1 ? 2 : 1, channels == 3 ? 2 : 3};
  }

  double weight() const {
    return alpha.As<double>() / std::pow(nsize, region == kAcrossChannels ? 1 : 2);
  }
};

void CheckLrn(const LrnParams& p) {
  if (p.region == LrnParams::kAcrossChannels) return;
  PLAIT_CHECK(p.nsize % 2 == 1, "within a channel, nsize must be odd, got ", p.nsize);
  PLAIT_CHECK(NormalizeAxis(p.axis, 4) != 0, "within a channel, axis cannot be that of the batch");
}

void LrnShape(const LrnParams& p, Shapes& s) {
  s.TieAll();
  if (!s.in(0).has_rank()) return;
  PLAIT_CHECK(p.region == LrnParams::kAcrossChannels || s.in(0).rank() == 4,
              "within a channel, the data must have 4 axes, got ", s.in(0).rank());
  NormalizeAxis(p.axis, s.in(0).rank());
}

template <typename T>
ChannelWindows<T> LrnWindows(const LrnParams& p, const Tensor& x, int64_t axis) {
  return {x.data<T>(), SplitAt(x.shape, axis), p.nsize, 1, p.nsize / 2};
}

/// Divides the data by a power of the sum of `Term` over each of its windows.
template <typename Term, typename T>
void Normalize(const LrnParams& p, const KernelCall& k, ChannelWindows<T> windows) {
  const auto weight = static_cast<T>(p.weight());
  const T beta = p.beta.As<T>();
  const T knorm = p.knorm.As<T>();
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  ForEachPlace(
      k, windows.shape,
      PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
        const T base = knorm + weight * windows.Sum(windows.At(outer, along, inner), Term());
        // Nearly every network has this exponent, and two roots cost far less than a power.
        const T root = Sqrt(base);
        const int64_t at = Offset(windows.shape, outer, along, inner);
        y[at] = x[at] / (beta == T(0.75) ? root * Sqrt(root) : Pow(base, beta));
      },
      p.nsize);
}

template <typename T>
void Lrn(const LrnParams& p, const KernelCall& k) {
  const Ints axes = p.WindowAxes();
  const ChannelWindows<T> windows = LrnWindows<T>(p, k.in[0], axes[0]);
  if (axes.size() == 1) return Normalize<Squared>(p, k, windows);

  // A square's sum is the sum of those of its columns.
  const Tensor columns = k.Scratch(k.in[0].shape, k.in[0].dtype);
  T* sums = columns.data<T>();
  ForEachPlace(
      k, windows.shape,
      PLAIT_BODY(int64_t outer, int64_t along, int64_t inner) {
        sums[Offset(windows.shape, outer, along, inner)] =
            windows.Sum(windows.At(outer, along, inner), Squared());
      },
      p.nsize);
  Normalize<Plain>(p, k, LrnWindows<T>(p, columns, axes[1]));
}

Exprs LrnGrad(const LrnParams& p, Backward& b) {
  // A centred window is its own transpose. Of an even one, channel_pool makes one sum too many:
  // all but the last are the forward pass's, and all but the first those of the transpose.
  const auto pooled = [&](Expr x, bool transposed) {
    for (const int64_t number : p.WindowAxes()) {
      const std::string axis = FormatAttr(number);
      x = Call("channel_pool", {x}, {{"nsize", FormatAttr(p.nsize)}, {"axis", axis}});
      if (p.nsize % 2 == 1) continue;
      x = Call(
          "slice_axis", {x},
          {{"axis", axis}, {"begin", transposed ? "1" : "0"}, {"end", transposed ? "None" : "-1"}});
    }
    return x;
  };
  const auto beta = p.beta.As<double>();
  const Expr squares = pooled(Call("square", {b.x()}), /*transposed=*/false);
  const Expr base = squares * p.weight() + p.knorm.As<double>();
  const Expr direct = b.dy() * Call("exp", {Call("log", {base}) * -beta});
  const Expr through_base = pooled(b.dy() * b.y() / base, /*transposed=*/true);
  return {direct - b.x() * through_base * (2 * beta * p.weight())};
}

PLAIT_OP(LRN, LrnParams)
    .Doc(
        "Local response normalisation: data / (knorm + alpha m) ** beta, where m is the mean of "
        "the squares in a window around each item. What lies beyond the data counts as 0.")
    .Input("data", "Of shape (batch, channels, ...).")
    .Check(CheckLrn)
    .DTypes(kFloats)
    .InferShape(LrnShape)
    .Gradient(LrnGrad)
    .ChannelsLast(MoveChannels<LrnParams>)
    .Dual(PLAIT_BY_TYPE(kReals, out[0], Lrn));

}  // namespace
}  // namespace plait::op
