// Random changes of brightness, contrast, saturation and hue.
//
// Each image draws a recipe: up to four changes, in some order. The kernels follow it pixel by
// pixel, and a hidden output keeps it for the gradient.

#include <cmath>

#include "operator/for_each.h"
#include "operator/image/colors.h"
#include "operator/primitives.h"
#include "operator/random/sources.h"

namespace plait::op {
namespace {

enum Change { kBrightness, kContrast, kSaturation, kHue, kNone };
constexpr int kSteps = kNone;

/// A recipe is `kSteps` of these, as float64.
struct Step {
  double change;
  /// A factor, or for the hue a part of a turn.
  double amount;
};

/// What a call's recipes are drawn from.
struct Ranges {
  struct Range {
    bool is_used = false;
    double low = 0;
    double high = 0;
  };

  Range of[kSteps];
};

/// Fills the second output.
void DrawRecipes(const KernelCall& k, const Ranges& ranges) {
  auto* recipes = k.out[1].data<Step>();
  const CallKey key(k);
  const auto body = PLAIT_BODY(int64_t image) {
    RandomStream stream(*key, image);
    Step* steps = recipes + image * kSteps;
    int count = 0;
    for (int change = 0; change < kSteps; ++change) {
      steps[change] = {kNone, 0};
      const Ranges::Range range = ranges.of[change];
      if (!range.is_used) continue;
      const double amount = range.low + (range.high - range.low) * stream.Uniform();
      // Taking a random place, and moving what was there to the end, makes every order as likely.
      const int place = static_cast<int>((1 - stream.Uniform()) * (count + 1));
      steps[count++] = steps[place];
      steps[place] = {static_cast<double>(change),
                      change == kHue ? amount - Floor(amount) : amount};
    }
  };
  ForEach(k, k.out[1].shape[0], body, 128);
}

/// Images, and the recipes that they follow.
template <typename T>
struct Jitter {
  using Real = Level<T>;

  Jitter(const Tensor& images, const Tensor& recipes)
      : shape(images.shape), x(images.data<T>()), recipes(recipes.data<Step>()) {}

  PLAIT_HOST_DEVICE int64_t At(int64_t image, int64_t pixel) const {
    return (image * pixels + pixel) * shape.channels;
  }

  PLAIT_HOST_DEVICE Rgb<Real> Load(int64_t image, int64_t pixel) const {
    const T* from = x + At(image, pixel);
    const int64_t step = shape.channels / 3;
    return {{Real(from[0]), Real(from[step]), Real(from[2 * step])}};
  }

  /// The pixel as it is just before the change `until`. `mean` is the grey that contrast keeps.
  PLAIT_HOST_DEVICE Rgb<Real> Forward(int64_t image, int64_t pixel, Change until, Real mean) const {
    Rgb<Real> y = Load(image, pixel);
    const Step* steps = recipes + image * kSteps;
    for (int i = 0; i < kSteps && steps[i].change != kNone && steps[i].change != until; ++i) {
      const auto amount = static_cast<Real>(steps[i].amount);
      if (steps[i].change == kBrightness) {
        for (Real& level : y.levels) level *= amount;
      } else if (steps[i].change == kHue) {
        y = HueTurn<Real>(y, amount).Result();
        for (Real& level : y.levels) level += kRounding<T>;
      } else {
        y = Stretch(y, amount, steps[i].change == kContrast ? mean : y.Gray());
      }
      for (Real& level : y.levels) level = Saturate<T>(level);
    }
    return y;
  }

  /// Takes the pixel's gradient back to just after the change `until`. `mean` is the mean over the
  /// image of the sum of the gradients just after the change of contrast.
  PLAIT_HOST_DEVICE Rgb<Real> Backward(const T* grad, int64_t image, int64_t pixel, Change until,
                                       Real mean) const {
    Rgb<Real> dy{};
    for (int c = 0; c < shape.channels; ++c) dy[c] = grad[At(image, pixel) + c];
    const Step* steps = recipes + image * kSteps;
    for (int i = kSteps - 1; i >= 0; --i) {
      if (steps[i].change == kNone) continue;
      if (steps[i].change == until) break;
      const auto amount = static_cast<Real>(steps[i].amount);
      if (steps[i].change == kBrightness) {
        dy = StretchGrad(dy, amount, Real(0));
      } else if (steps[i].change == kHue) {
        // Only the differences between channels matter here, so any mean grey will do.
        dy = HueTurn<Real>(Forward(image, pixel, kHue, 0), amount).Grad(dy);
      } else {
        dy = StretchGrad(dy, amount, steps[i].change == kContrast ? mean : dy.Sum());
      }
    }
    return dy;
  }

  Images shape;
  int64_t pixels = shape.pixels();
  const T* x;
  const Step* recipes;
};

/// One pixel costs about as much as this many elements of light work.
constexpr int64_t kWork = 16;

/// The mean over each image of `value(image, pixel)`.
template <typename Real, typename Value>
const Real* ImageMeans(const KernelCall& k, const Images& images, const Value& value) {
  const DType dtype = std::is_same_v<Real, double> ? DType::kFloat64 : DType::kFloat32;
  const int64_t pixels = images.pixels();
  const Tensor all = k.Scratch({images.count, pixels}, dtype);
  const Tensor means = k.Scratch({images.count, 1}, dtype);
  Real* values = all.data<Real>();
  const auto body = PLAIT_BODY(int64_t image, int64_t pixel) {
    values[image * pixels + pixel] = value(image, pixel);
  };
  ForEach(k, {images.count, pixels}, body, kWork);
  Reduce(k, Reduction::kMean, all, means);
  return means.data<Real>();
}

template <typename T>
struct GrayAtContrast {
  PLAIT_HOST_DEVICE Level<T> operator()(int64_t image, int64_t pixel) const {
    return jitter.Forward(image, pixel, kContrast, 0).Gray();
  }

  Jitter<T> jitter;
};

template <typename T>
void JitterKernel(const Ranges& ranges, const KernelCall& k) {
  DrawRecipes(k, ranges);
  if (k.out[0].size() == 0) return;
  const Jitter<T> jitter(k.in[0], k.out[1]);
  const Level<T>* means = nullptr;
  if (ranges.of[kContrast].is_used) {
    means = ImageMeans<Level<T>>(k, jitter.shape, GrayAtContrast<T>{jitter});
  }
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t pixel) {
    const auto levels = jitter.Forward(image, pixel, kNone, means != nullptr ? means[image] : 0);
    T* to = y + jitter.At(image, pixel);
    to[0] = static_cast<T>(levels[0]);
    if (jitter.shape.channels == 1) return;
    to[1] = static_cast<T>(levels[1]);
    to[2] = static_cast<T>(levels[2]);
  };
  ForEach(k, {jitter.shape.count, jitter.pixels}, body, kWork);
}

template <typename T>
struct GradientAtContrast {
  PLAIT_HOST_DEVICE T operator()(int64_t image, int64_t pixel) const {
    return jitter.Backward(dy, image, pixel, kContrast, 0).Sum();
  }

  Jitter<T> jitter;
  const T* dy;
};

template <typename T>
void JitterGrad(const NoParams&, const KernelCall& k) {
  const Jitter<T> jitter(k.in[1], k.in[2]);
  const T* dy = k.in[0].data<T>();
  const T* means = ImageMeans<T>(k, jitter.shape, GradientAtContrast<T>{jitter, dy});
  T* dx = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t pixel) {
    const Rgb<T> slopes = jitter.Backward(dy, image, pixel, kNone, means[image]);
    const bool is_gray = jitter.shape.channels == 1;
    T* to = dx + jitter.At(image, pixel);
    for (int c = 0; c < jitter.shape.channels; ++c) to[c] = is_gray ? slopes.Sum() : slopes[c];
  };
  ForEach(k, {jitter.shape.count, jitter.pixels}, body, kWork);
}

/// Ties the images to the first output, and gives the shape of their recipes.
Shape InferRecipes(Shapes& s) {
  s.Tie(0, 0);
  if (!s.in(0).known()) return Shape::Unknown();
  const Images images(s.in(0));
  images.CheckColors();
  return {images.count, kSteps, 2};
}

PLAIT_OP(_jitter_grad, NoParams)
    .Doc("The gradient of the random changes of colour.")
    .Input("grad", "The gradient of the result.")
    .Input("data", "The images as they were.")
    .Input("recipes", "The changes that each went through.")
    .DTypes(kFloats)
    .InferShape([](const NoParams&, Shapes& s) {
      s.SetIn(2, InferRecipes(s));
      s.Tie(1, 0);
    })
    .InferType([](const NoParams&, Types& t) {
      t.Tie(0, 0);
      t.Tie(1, 0);
      t.SetIn(2, DType::kFloat64);
    })
    .Dual(PLAIT_BY_TYPE(kReals, out[0], JitterGrad));

/// `ranges_of(params)` gives what the recipes are drawn from.
template <typename Params, typename F>
bool Register(const char* name, const char* doc, F ranges_of) {
  PLAIT_OP_BUILDER<Params>(name)
      .Doc(doc)
      .Input("data", kImagesDoc)
      .Output("output", "The images. Those of uint8 stay within 0 to 255 after each change.")
      .Output("recipes", "The changes that each went through.")
      .VisibleOutputs([](const Params&) { return 1; })
      .DTypes(kPixels)
      .InferShape([](const Params&, Shapes& s) { s.SetOut(1, InferRecipes(s)); })
      .InferType([](const Params&, Types& t) {
        t.Tie(0, 0);
        t.SetOut(1, DType::kFloat64);
      })
      .Gradient([](const Params&, Backward& b) -> Exprs {
        return {Call("_jitter_grad", {b.dy(), b.x(), b.y(1)})};
      })
      .Random()
      .Dual([ranges_of](const Params& p, const KernelCall& k) {
        PLAIT_BY_TYPE(kWidePixels, out[0], JitterKernel)(ranges_of(p), k);
      });
  return true;
}

struct FactorParams : dmlc::Parameter<FactorParams> {
  Scalar min_factor;
  Scalar max_factor;
  PLAIT_PARAMS(FactorParams) {
    DMLC_DECLARE_FIELD(min_factor).describe("The least factor that an image may draw.");
    DMLC_DECLARE_FIELD(max_factor).describe("The greatest.");
  }
};

bool RegisterOne(const char* name, Change change, const char* doc) {
  return Register<FactorParams>(name, doc, [change](const FactorParams& p) {
    Ranges ranges;
    ranges.of[change] = {true, p.min_factor.As<double>(), p.max_factor.As<double>()};
    return ranges;
  });
}

struct JitterParams : dmlc::Parameter<JitterParams> {
  Scalar brightness;
  Scalar contrast;
  Scalar saturation;
  Scalar hue;
  PLAIT_PARAMS(JitterParams) {
    DMLC_DECLARE_FIELD(brightness).describe("How far its factor may be from 1.");
    DMLC_DECLARE_FIELD(contrast).describe("How far its factor may be from 1.");
    DMLC_DECLARE_FIELD(saturation).describe("How far its factor may be from 1.");
    DMLC_DECLARE_FIELD(hue).describe("The largest part of a turn, either way.");
  }
};

Ranges JitterRanges(const JitterParams& p) {
  const auto around = [](double middle, Scalar reach) -> Ranges::Range {
    return {reach.As<double>() > 0, middle - reach.As<double>(), middle + reach.As<double>()};
  };
  return {
      {around(1, p.brightness), around(1, p.contrast), around(1, p.saturation), around(0, p.hue)}};
}

const bool registered =
    RegisterOne("_image_random_brightness", kBrightness,
                "Multiplies each image by a random factor.") &&
    RegisterOne("_image_random_contrast", kContrast,
                "Multiplies the distances from each image's mean grey by a random factor.") &&
    RegisterOne("_image_random_saturation", kSaturation,
                "Multiplies each pixel's distance from its grey by its image's random factor.") &&
    RegisterOne("_image_random_hue", kHue,
                "Turns the hues of each RGB image by a random factor of a whole turn.") &&
    Register<JitterParams>(
        "_image_random_color_jitter",
        "Changes each image's brightness, contrast, saturation and hue, in a random order.",
        JitterRanges);

}  // namespace
}  // namespace plait::op
