// Resizing images, with the sampling positions and the filters of OpenCV, which MXNet calls.

#include <cmath>

#include "operator/elementwise/scalar_functions.h"
#include "operator/for_each.h"
#include "operator/image/images.h"

namespace plait::op {
namespace {

enum Interpolation { kNearest, kLinear, kCubic, kArea, kLanczos };

struct ResizeParams : dmlc::Parameter<ResizeParams> {
  Ints size;
  bool keep_ratio;
  int interp;
  PLAIT_PARAMS(ResizeParams) {
    DMLC_DECLARE_FIELD(size).set_default({}).describe("(width, height), or one number for both.");
    DMLC_DECLARE_FIELD(keep_ratio)
        .set_default(false)
        .describe("With one number, that is the shorter side, and the longer is in proportion.");
    DMLC_DECLARE_FIELD(interp)
        .set_range(kNearest, kLanczos)
        .set_default(kLinear)
        .describe(
            "0 is nearest, 1 bilinear, 2 bicubic, 3 the mean over each pixel's area, and 4 "
            "Lanczos.");
  }
};

void CheckResize(const ResizeParams& p) {
  PLAIT_CHECK((p.size.size() == 1 || p.size.size() == 2) && p.size[0] > 0 && p.size.back() > 0,
              "size must be one or two positive numbers, got ", p.size);
}

Shape ResizedShape(const ResizeParams& p, const Shape& shape) {
  const Images x(shape);
  PLAIT_CHECK(x.height > 0 && x.width > 0, "an image with no pixels cannot be resized");
  if (p.size.size() == 2 || !p.keep_ratio) return x.Each(p.size.back(), p.size[0], x.channels);
  const auto scaled = [&](int64_t side) {
    return CountBytes({side, p.size[0]}, DType::kUint8) / std::min(x.height, x.width);
  };
  return x.Each(scaled(x.height), scaled(x.width), x.channels);
}

/// The weights with which the pixels along one axis make each of the new ones.
class Filter {
 public:
  Filter(Interpolation kind, int64_t from, int64_t to)
      : kind_(kind), step_(1 / (static_cast<double>(to) / static_cast<double>(from))) {
    const int64_t covered = from % to == 0 ? from / to : from / to + 2;
    const int64_t counts[] = {1, 2, 4, covered, 8};
    taps_ = counts[kind];
  }

  /// How many neighbours make a new pixel.
  PLAIT_HOST_DEVICE int64_t taps() const { return taps_; }

  /// The first of them, which may be outside the image.
  PLAIT_HOST_DEVICE int64_t First(int64_t target) const {
    if (kind_ == kNearest) return static_cast<int64_t>(target * step_);
    // A whole step may have been rounded down.
    if (kind_ == kArea) return static_cast<int64_t>(target * step_ + 1e-6);
    return static_cast<int64_t>(Floor(Centre(target))) + 1 - taps_ / 2;
  }

  /// Up to a factor that all the neighbours of `target` share.
  PLAIT_HOST_DEVICE double Weight(int64_t target, int64_t source) const {
    if (kind_ == kNearest) return 1;
    if (kind_ == kArea) {
      return Max(0.0,
                 Min(source + 1.0, (target + 1) * step_) - Max<double>(source, target * step_));
    }
    const double d = Abs(source - Centre(target));
    if (kind_ == kLinear) return 1 - d;
    if (kind_ == kCubic) {
      constexpr double kA = -0.75;
      return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : kA * (((d - 5) * d + 8) * d - 4);
    }
    return d < 1e-9 ? kPi * kPi / 4 : Sin(kPi * d) * Sin(kPi * d / 4) / (d * d);
  }

 private:
  PLAIT_HOST_DEVICE double Centre(int64_t target) const { return (target + 0.5) * step_ - 0.5; }

  Interpolation kind_;
  double step_;
  int64_t taps_;
};

template <typename Real>
struct Tap {
  /// In elements.
  int64_t offset;
  Real weight;
};

/// `count` taps for each new pixel along an axis. Beyond the image, its edge repeats.
template <typename Real>
struct Taps {
  const Tap<Real>* taps;
  int64_t count;
};

template <typename Real>
Taps<Real> MakeTaps(const KernelCall& k, int kind, int64_t from, int64_t to, int64_t stride) {
  const Filter filter(static_cast<Interpolation>(kind), from, to);
  auto* taps = k.Scratch<Tap<Real>>(to * filter.taps());
  const auto body = PLAIT_BODY(int64_t target) {
    const int64_t first = filter.First(target);
    double total = 0;
    for (int64_t i = 0; i < filter.taps(); ++i) total += filter.Weight(target, first + i);
    for (int64_t i = 0; i < filter.taps(); ++i) {
      taps[target * filter.taps() + i] = {Min(Max<int64_t>(first + i, 0), from - 1) * stride,
                                          Real(filter.Weight(target, first + i) / total)};
    }
  };
  ForEach(k, to, body, 16 * filter.taps());
  return {taps, filter.taps()};
}

/// `kTaps` is the count on both axes, which lets the compiler unroll, or else 0.
template <typename T, int kTaps>
void ApplyTaps(const KernelCall& k, Taps<Level<T>> down, Taps<Level<T>> across) {
  const Images from(k.in[0].shape);
  const Images to(k.out[0].shape);
  const int64_t image_size = from.pixels() * from.channels;
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t row, int64_t column) {
    const int64_t rows = kTaps > 0 ? kTaps : down.count;
    const int64_t columns = kTaps > 0 ? kTaps : across.count;
    const T* image = x + row / to.height * image_size;
    const Tap<Level<T>>* vertical = down.taps + row % to.height * rows;
    const Tap<Level<T>>* horizontal = across.taps + column * columns;
    for (int64_t c = 0; c < to.channels; ++c) {
      Level<T> sum = kRounding<T>;
      for (int64_t i = 0; i < rows; ++i) {
        const T* line = image + vertical[i].offset + c;
        Level<T> part = line[horizontal[0].offset] * horizontal[0].weight;
        for (int64_t j = 1; j < columns; ++j) {
          part += line[horizontal[j].offset] * horizontal[j].weight;
        }
        sum += part * vertical[i].weight;
      }
      y[(row * to.width + column) * to.channels + c] = static_cast<T>(Saturate<T>(sum));
    }
  };
  ForEach(k, {to.count * to.height, to.width}, body, to.channels * down.count * across.count);
}

template <typename T>
void Resize(const ResizeParams& p, const KernelCall& k) {
  const Images x(k.in[0].shape);
  const Images y(k.out[0].shape);
  const auto down = MakeTaps<Level<T>>(k, p.interp, x.height, y.height, x.width * x.channels);
  const auto across = MakeTaps<Level<T>>(k, p.interp, x.width, y.width, x.channels);
  down.count == 2 && across.count == 2 ? ApplyTaps<T, 2>(k, down, across)
                                       : ApplyTaps<T, 0>(k, down, across);
}

PLAIT_OP(_image_resize, ResizeParams)
    .Doc("Resizes each image. Only interp=3 smooths an image that shrinks.")
    .Input("data", kImagesDoc)
    .Check(CheckResize)
    .DTypes(kPixels)
    .OutputShape(ResizedShape)
    .Dual(PLAIT_BY_TYPE(kWidePixels, out[0], Resize));

}  // namespace
}  // namespace plait::op
