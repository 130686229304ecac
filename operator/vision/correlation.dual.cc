// The correlation layer of FlowNet (Dosovitskiy et al., 2015).

#include "operator/for_each.h"
#include "operator/primitives.h"
#include "operator/scalar_math.h"
#include "operator/vision/rules.h"
#include "operator/vision/unroll.h"

namespace plait::op::vision {
namespace {

// These keep products of attributes from overflowing, and a patch that is all padding from taking
// hours.
constexpr int kFarthest = 1 << 20;
constexpr int kWidestPatch = 255;

struct Geometry {
  int kernel_size;
  int max_displacement;
  int stride1;
  int stride2;
  int pad_size;

  /// The displacements along one axis.
  PLAIT_HOST_DEVICE int64_t side() const { return max_displacement / stride2 * 2 + 1; }
  PLAIT_HOST_DEVICE int64_t Displacement(int64_t index) const {
    return (index - max_displacement / stride2) * stride2;
  }
  /// The first pixel of the patch for an output's coordinate.
  PLAIT_HOST_DEVICE int64_t PatchStart(int64_t output) const {
    return output * stride1 + max_displacement - pad_size;
  }
};

struct CorrelationParams : dmlc::Parameter<CorrelationParams>, Geometry {
  bool is_multiply;
  PLAIT_PARAMS(CorrelationParams) {
    DMLC_DECLARE_FIELD(kernel_size)
        .set_default(1)
        .set_range(1, kWidestPatch)
        .describe("The side of a patch, which is odd.");
    DMLC_DECLARE_FIELD(max_displacement)
        .set_default(1)
        .set_range(0, kFarthest)
        .describe("How far the second patch moves from the first, along each axis.");
    DMLC_DECLARE_FIELD(stride1).set_default(1).set_lower_bound(1).describe(
        "The step between the patches of data1.");
    DMLC_DECLARE_FIELD(stride2).set_default(1).set_lower_bound(1).describe(
        "The step between displacements.");
    DMLC_DECLARE_FIELD(pad_size)
        .set_default(0)
        .set_range(0, kFarthest)
        .describe("Zeros added on every side.");
    DMLC_DECLARE_FIELD(is_multiply)
        .set_default(true)
        .describe("Compares by products, and not by absolute differences.");
  }

  void Check() const {
    PLAIT_CHECK(kernel_size % 2 == 1, "kernel_size must be odd, got ", kernel_size);
  }
  int64_t CountPatches(int64_t extent) const {
    const int64_t padded = extent + int64_t{2} * pad_size;
    const int64_t reach = kernel_size + int64_t{2} * max_displacement;
    PLAIT_CHECK(padded >= reach, "a patch and its displacements span ", reach,
                ", where the padded data has only ", padded);
    return (padded - reach) / stride1 + 1;
  }
  Shape ResultShape(Span<const Shape> in) const {
    const Shape& x = in[0];
    CheckImages("data1", x);
    PLAIT_CHECK(in[1] == x, "data1 and data2 must have one shape");
    return {x[0], side() * side(), CountPatches(x[2]), CountPatches(x[3])};
  }
};

/// Channels are summed in this many independent lanes, which the compiler makes into vectors.
constexpr int kRun = 16;

/// Images with their channels last and padded with zeros to whole runs. A pixel of zeros follows.
template <typename T>
struct PixelRows {
  PixelRows(const KernelCall& k, const Tensor& images)
      : count(images.shape[0]),
        height(images.shape[2]),
        width(images.shape[3]),
        depth(RoundUp(images.shape[1], kRun)) {
    const Tensor all = k.Scratch({count * height * width + 1, depth}, images.dtype);
    Fill(k, all, 0);
    const Tensor pixels{all.address, {count, height, width, depth}, all.dtype};
    Copy(k, Strided(images).Permute({0, 2, 3, 1}), Strided(pixels).Slice(3, 0, images.shape[1]));
    values = all.data<T>();
  }

  /// The channels at any place, which are zeros outside the image.
  PLAIT_HOST_DEVICE const T* At(int64_t n, int64_t y, int64_t x) const {
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    return values + (inside ? (n * height + y) * width + x : count * height * width) * depth;
  }

  int64_t count, height, width, depth;
  const T* values;
};

/// How two values compare, and the derivatives of that in each.
struct Product {
  template <typename T>
  PLAIT_HOST_DEVICE static T Of(T a, T b) {
    return a * b;
  }
  template <bool kOfFirst, typename T>
  PLAIT_HOST_DEVICE static T Slope(T /*own*/, T other) {
    return other;
  }
};

struct Distance {
  template <typename T>
  PLAIT_HOST_DEVICE static T Of(T a, T b) {
    return std::abs(a - b);
  }
  template <bool kOfFirst, typename T>
  PLAIT_HOST_DEVICE static T Slope(T own, T other) {
    return (kOfFirst ? own >= other : own > other) ? 1 : -1;
  }
};

/// What makes a sum over a patch its mean.
template <typename T>
T ShareOf(const Geometry& g, const Shape& data) {
  return 1 / T(data[1] * g.kernel_size * g.kernel_size);
}

template <typename T, typename Measure>
void Compare(const Geometry g, const KernelCall& k) {
  if (k.in[0].size() == 0) return Fill(k, k.out[0], 0);
  const PixelRows<T> first(k, k.in[0]), second(k, k.in[1]);
  const int64_t side = g.side(), height = k.out[0].shape[2], width = k.out[0].shape[3];
  const T share = ShareOf<T>(g, k.in[0].shape);
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t line, int64_t column) {
    const int64_t move = line % (side * side), row = line / (side * side) % height;
    const int64_t n = line / (side * side * height);
    const int64_t down = g.Displacement(move / side), right = g.Displacement(move % side);
    const int64_t top = g.PatchStart(row), left = g.PatchStart(column);
    T sums[kRun] = {};
    for (int64_t i = top; i < top + g.kernel_size; ++i) {
      for (int64_t j = left; j < left + g.kernel_size; ++j) {
        const T *a = first.At(n, i, j), *b = second.At(n, i + down, j + right);
        for (int64_t c = 0; c < first.depth; c += kRun) {
          PLAIT_DUAL_UNROLL
          for (int lane = 0; lane < kRun; ++lane)
            sums[lane] += Measure::Of(a[c + lane], b[c + lane]);
        }
      }
    }
    T sum = 0;
    PLAIT_DUAL_UNROLL
    for (const T part : sums) sum += part;
    y[((n * side * side + move) * height + row) * width + column] = sum * share;
  };
  ForEach(k, {first.count * height * side * side, width}, body,
          first.depth * g.kernel_size * g.kernel_size);
}

/// For each pixel of one input and each displacement, the gradient of its term: the sum of those of
/// the outputs whose patches hold it.
template <typename T, bool kOfFirst>
const T* TermGrads(const Geometry g, const KernelCall& k) {
  const Shape &data = k.in[1].shape, &result = k.in[0].shape;
  const int64_t side = g.side(), height = data[2], width = data[3];
  const int64_t rows = result[2], columns = result[3], pixels = data[0] * height * width;
  const T share = ShareOf<T>(g, data);
  const T* dy = k.in[0].data<T>();
  T* grads = k.Scratch<T>(pixels * side * side);
  const auto body = PLAIT_BODY(int64_t pixel, int64_t move) {
    int64_t y = pixel / width % height, x = pixel % width;
    if (!kOfFirst) y -= g.Displacement(move / side), x -= g.Displacement(move % side);
    const auto first_patch = [&](int64_t at) {
      return CeilDiv(Max<int64_t>(at - g.PatchStart(0) - g.kernel_size + 1, 0), g.stride1);
    };
    const T* map = dy + (pixel / (height * width) * side * side + move) * rows * columns;
    T sum = 0;
    for (int64_t i = first_patch(y); i < rows && g.PatchStart(i) <= y; ++i) {
      for (int64_t j = first_patch(x); j < columns && g.PatchStart(j) <= x; ++j) {
        sum += map[i * columns + j];
      }
    }
    grads[pixel * side * side + move] = sum * share;
  };
  ForEach(k, {pixels, side * side}, body, 16);
  return grads;
}

template <typename T, typename Measure, bool kOfFirst>
void OneGrad(const Geometry g, const KernelCall& k, const PixelRows<T>& own,
             const PixelRows<T>& other, const Tensor& result) {
  const T* grads = TermGrads<T, kOfFirst>(g, k);
  const int64_t side = g.side(), channels = result.shape[1], area = own.height * own.width;
  const int64_t direction = kOfFirst ? 1 : -1;
  T* dx = result.data<T>();
  const auto body = PLAIT_BODY(int64_t pixel, int64_t run) {
    const int64_t n = pixel / area, y = pixel % area / own.width, x = pixel % own.width;
    const int64_t c = run * kRun;
    const T *a = own.At(n, y, x) + c, *grad = grads + pixel * side * side;
    T sums[kRun] = {};
    for (int64_t i = 0; i < side; ++i) {
      for (int64_t j = 0; j < side; ++j) {
        const T* b =
            other.At(n, y + direction * g.Displacement(i), x + direction * g.Displacement(j)) + c;
        PLAIT_DUAL_UNROLL
        for (int lane = 0; lane < kRun; ++lane) {
          sums[lane] += grad[i * side + j] * Measure::template Slope<kOfFirst>(a[lane], b[lane]);
        }
      }
    }
    for (int lane = 0; lane < kRun && c + lane < channels; ++lane) {
      dx[(n * channels + c + lane) * area + pixel % area] = sums[lane];
    }
  };
  ForEach(k, {own.count * area, own.depth / kRun}, body, side * side * kRun);
}

template <typename T, typename Measure>
void BothGrads(const Geometry& g, const KernelCall& k) {
  const PixelRows<T> first(k, k.in[1]), second(k, k.in[2]);
  if (k.req[0] != Req::kNull) OneGrad<T, Measure, true>(g, k, first, second, k.out[0]);
  if (k.req[1] != Req::kNull) OneGrad<T, Measure, false>(g, k, second, first, k.out[1]);
}

template <typename T>
void Correlate(const CorrelationParams& p, const KernelCall& k) {
  p.is_multiply ? Compare<T, Product>(p, k) : Compare<T, Distance>(p, k);
}

template <typename T>
void CorrelateGrad(const CorrelationParams& p, const KernelCall& k) {
  p.is_multiply ? BothGrads<T, Product>(p, k) : BothGrads<T, Distance>(p, k);
}

PLAIT_OP(Correlation, CorrelationParams)
    .Doc(
        "Compares each patch of one image with the nearby patches of another, by a mean over "
        "their pixels and channels. The result has a channel for each displacement, by rows.")
    .Input("data1", "Of shape (batch, channels, height, width).")
    .Input("data2", "Of the same shape.")
    .Check(std::mem_fn(&CorrelationParams::Check))
    .DTypes(kFloats)
    .InferShape(InferResult<CorrelationParams>)
    .Gradient([](const CorrelationParams&, Backward& b) {
      return ApplyGradient("_correlation_grad", b);
    })
    .Dual(PLAIT_BY_TYPE(kReals, in[0], Correlate));

PLAIT_OP(_correlation_grad, CorrelationParams)
    .Doc("The gradients of Correlation.")
    .Input("grad", "The gradient of the output.")
    .Input("data1", "The first images.")
    .Input("data2", "The second images.")
    .Output("data1_grad", "Like the first images.")
    .Output("data2_grad", "Like the second images.")
    .Check(std::mem_fn(&CorrelationParams::Check))
    .DTypes(kFloats)
    .InferShape(InferGradients<CorrelationParams, 1, 2>)
    .Dual(PLAIT_BY_TYPE(kReals, in[0], CorrelateGrad), kSkipsNull);

}  // namespace
}  // namespace plait::op::vision
