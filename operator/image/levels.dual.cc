// Operators that scale and shift the channels of images.

#include "operator/for_each.h"
#include "operator/image/images.h"
#include "operator/primitives.h"
#include "operator/random/sources.h"
#include "operator/reals.h"

namespace plait::op {
namespace {

constexpr DTypeSet kWideNumbers = kReals | kIntegers;

template <typename T>
void ToTensor(const NoParams&, const KernelCall& k) {
  const Images images(k.in[0].shape);
  const int64_t pixels = images.pixels();
  const int64_t channels = images.channels;
  const T* x = k.in[0].data<T>();
  auto* y = k.out[0].data<float>();
  const auto body = PLAIT_BODY(int64_t plane, int64_t pixel) {
    const T level = x[(plane / channels * pixels + pixel) * channels + plane % channels];
    y[plane * pixels + pixel] = static_cast<float>(level) / 255;
  };
  ForEach(k, {images.count * channels, pixels}, body);
}

PLAIT_OP(_image_to_tensor, NoParams)
    .Doc("Puts the channels of each image first, and divides by 255. The result is float32.")
    .Input("data", kImagesDoc)
    .DTypes(kNumbers)
    .OutputShape([](const NoParams&, const Shape& shape) {
      const Images x(shape);
      return x.Each(x.channels, x.height, x.width);
    })
    .InferType([](const NoParams&, Types& t) { t.SetOut(0, DType::kFloat32); })
    .Gradient([](const NoParams&, Backward& b) -> Exprs {
      const Expr rows_first = Call("SwapAxis", {b.dy()}, {{"dim1", "-3"}, {"dim2", "-2"}});
      const Expr image = Call("SwapAxis", {rows_first}, {{"dim1", "-2"}, {"dim2", "-1"}});
      return {Call("_cast_like", {image * (1.0 / 255), b.x()})};
    })
    .Dual(PLAIT_BY_TYPE(kWideNumbers, in[0], ToTensor));

struct NormalizeParams : dmlc::Parameter<NormalizeParams> {
  Reals mean;
  Reals std;
  PLAIT_PARAMS(NormalizeParams) {
    DMLC_DECLARE_FIELD(mean).set_default({0}).describe("One for each channel, or one for all.");
    DMLC_DECLARE_FIELD(std).set_default({1}).describe("One for each channel, or one for all.");
  }
};

void NormalizeShape(const NormalizeParams& p, Shapes& s) {
  s.TieAll();
  const Shape& x = s.in(0);
  if (!x.known()) return;
  PLAIT_CHECK(x.rank() == 3 || x.rank() == 4,
              "the shape must be (channels, height, width), or that after a batch axis, got ", x);
  const auto channels = static_cast<size_t>(x[x.rank() - 3]);
  const auto fits = [&](const Reals& list) { return list.size() == 1 || list.size() == channels; };
  PLAIT_CHECK(fits(p.mean) && fits(p.std), "mean and std must each have 1 or ", channels,
              " numbers, got ", p.mean.size(), " and ", p.std.size());
}

template <typename T>
void Normalize(const NormalizeParams& p, const KernelCall& k) {
  const AxisSplit split = SplitAt(k.in[0].shape, -3);
  // The channels that have their own numbers take turns. If none does, all go at once.
  const auto turns = static_cast<int64_t>(std::max(p.mean.size(), p.std.size()));
  const int64_t run = split.length / turns * split.inner;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const auto mean = static_cast<Level<T>>(p.mean[turn % p.mean.size()]);
    const auto deviation = static_cast<Level<T>>(p.std[turn % p.std.size()]);
    const T* x = k.in[0].data<T>() + turn * run;
    T* y = k.out[0].data<T>() + turn * run;
    const auto body = PLAIT_BODY(int64_t image, int64_t i) {
      const int64_t at = image * turns * run + i;
      y[at] = Convert<T>((x[at] - mean) / deviation);
    };
    ForEach(k, {split.outer, run}, body);
  }
}

PLAIT_OP(_image_normalize, NormalizeParams)
    .Doc("Subtracts each channel's mean, and divides by its standard deviation.")
    .Input("data", "An array of shape (channels, height, width), or a batch of them.")
    .DTypes(kPixels)
    .InferShape(NormalizeShape)
    .InPlace(0)
    .Gradient([](const NormalizeParams& p, Backward& b) -> Exprs {
      return {Call("_image_normalize", {b.dy()}, {{"std", FormatAttr(p.std)}})};
    })
    .Dual(PLAIT_BY_TYPE(kWidePixels, out[0], Normalize));

/// An amount of each principal component of the colours of ImageNet, as AlexNet was trained with.
struct Lighting {
  /// What that adds to one channel, out of 255.
  PLAIT_HOST_DEVICE double Shift(int channel) const {
    const double sizes[3] = {55.46, 4.794, 1.148};
    const double directions[3][3] = {
        {-0.5675, -0.5808, -0.5836}, {0.7192, -0.0045, -0.6948}, {0.4009, -0.8140, 0.4203}};
    double shift = 0;
    for (int i = 0; i < 3; ++i) shift += amounts[i] * sizes[i] * directions[i][channel];
    return shift;
  }

  double amounts[3];
};

/// Each image gets `mean`, plus normal amounts of deviation `deviation`.
template <typename T>
void Light(const KernelCall& k, Lighting mean, double deviation) {
  const Images images(k.in[0].shape);
  if (images.channels == 1) return Store(k, k.in[0], k.out[0]);

  auto* shifts = k.Scratch<Level<T>>(3 * images.count);
  const CallKey key(k);
  const auto choose = PLAIT_BODY(int64_t image) {
    RandomStream stream(*key, image);
    Lighting own = mean;
    for (double& amount : own.amounts) amount += deviation * stream.Normal();
    for (int c = 0; c < 3; ++c) shifts[3 * image + c] = static_cast<Level<T>>(own.Shift(c));
  };
  ForEach(k, images.count, choose, 128);

  const int64_t pixels = images.pixels();
  const T* x = k.in[0].data<T>();
  T* y = k.out[0].data<T>();
  const auto apply = PLAIT_BODY(int64_t image, int64_t pixel) {
    const int64_t at = 3 * (image * pixels + pixel);
    for (int c = 0; c < 3; ++c) {
      y[at + c] = static_cast<T>(Saturate<T>(x[at + c] + shifts[3 * image + c]));
    }
  };
  ForEach(k, {images.count, pixels}, apply, 3);
}

template <typename Params>
void LightingShape(const Params&, Shapes& s) {
  s.TieAll();
  if (s.in(0).known()) Images(s.in(0)).CheckColors();
}

template <typename Params>
Exprs PassGradient(const Params&, Backward& b) {
  return {b.dy()};
}

struct AdjustLightingParams : dmlc::Parameter<AdjustLightingParams> {
  Reals alpha;
  PLAIT_PARAMS(AdjustLightingParams) {
    DMLC_DECLARE_FIELD(alpha).describe("The amount of each of the three components.");
  }
};

template <typename T>
void AdjustLighting(const AdjustLightingParams& p, const KernelCall& k) {
  Light<T>(k, {{p.alpha[0], p.alpha[1], p.alpha[2]}}, 0);
}

PLAIT_OP(_image_adjust_lighting, AdjustLightingParams)
    .Doc(
        "Adds the principal components of ImageNet's RGB colours, on a scale of 0 to 255. A grey "
        "image stays as it is.")
    .Input("data", kImagesDoc)
    .Check([](const AdjustLightingParams& p) {
      PLAIT_CHECK(p.alpha.size() == 3, "alpha must have 3 numbers, got ", FormatAttr(p.alpha));
    })
    .DTypes(kPixels)
    .InferShape(LightingShape<AdjustLightingParams>)
    .InPlace(0)
    .Gradient(PassGradient<AdjustLightingParams>)
    .Dual(PLAIT_BY_TYPE(kWidePixels, out[0], AdjustLighting));

struct RandomLightingParams : dmlc::Parameter<RandomLightingParams> {
  Scalar alpha_std;
  PLAIT_PARAMS(RandomLightingParams) {
    DMLC_DECLARE_FIELD(alpha_std).set_default(0.05).describe("The amounts' standard deviation.");
  }
};

template <typename T>
void RandomLighting(const RandomLightingParams& p, const KernelCall& k) {
  Light<T>(k, {}, p.alpha_std.As<double>());
}

PLAIT_OP(_image_random_lighting, RandomLightingParams)
    .Doc("adjust_lighting, by amounts that each image draws from a normal distribution.")
    .Input("data", kImagesDoc)
    .DTypes(kPixels)
    .InferShape(LightingShape<RandomLightingParams>)
    .InPlace(0)
    .Gradient(PassGradient<RandomLightingParams>)
    .Random()
    .Dual(PLAIT_BY_TYPE(kWidePixels, out[0], RandomLighting));

}  // namespace
}  // namespace plait::op
