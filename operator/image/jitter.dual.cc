// Random changes of brightness, contrast, saturation and hue.
//
// Each image draws a recipe: up to four changes, in some order. A hidden output keeps it for the
// gradient.

#include <cmath>

#include "operator/for_each.h"
#include "operator/image/colors.h"
#include "operator/primitives.h"
#include "operator/random/sources.h"

namespace plait::op {
namespace {

enum Kind { kBrightness, kContrast, kSaturation, kHue, kNone };
constexpr int kSteps = kNone;

/// A recipe is `kSteps` of these, as float64.
struct Step {
  double kind;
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

  bool IsBrightnessAlone() const {
    return of[kBrightness].is_used && !of[kContrast].is_used && !of[kSaturation].is_used &&
           !of[kHue].is_used;
  }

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
    for (int kind = 0; kind < kSteps; ++kind) {
      steps[kind] = {kNone, 0};
      const Ranges::Range range = ranges.of[kind];
      if (!range.is_used) continue;
      const double amount = range.low + (range.high - range.low) * stream.Uniform();
      // Taking a random place, and moving what was there to the end, makes every order as likely.
      const int place = static_cast<int>((1 - stream.Uniform()) * (count + 1));
      steps[count++] = steps[place];
      steps[place] = {static_cast<double>(kind), kind == kHue ? amount - Floor(amount) : amount};
    }
  };
  ForEach(k, k.out[1].shape[0], body, 128);
}

/// A recipe is followed a step at a time over this many pixels, whose work then overlaps.
constexpr int64_t kRun = 16;
/// A run costs about as much as this many elements of light work.
constexpr int64_t kWork = 16 * kRun;

/// Neighbouring pixels of one image, or their gradients.
template <typename T>
struct Run {
  using Real = Level<T>;

  PLAIT_HOST_DEVICE void Load(const T* images) {
    const T* from = images + start;
    const int step = channels == 3 ? 1 : 0;
    for (int i = 0; i < count; ++i, from += channels) {
      pixels[i] = {{Real(from[0]), Real(from[step]), Real(from[2 * step])}};
    }
  }

  PLAIT_HOST_DEVICE void Store(T* images) const {
    T* to = images + start;
    const bool has_color = channels == 3;
    for (int i = 0, last = count; i < last; ++i) {
      *to++ = T(pixels[i][0]);
      if (!has_color) continue;
      *to++ = T(pixels[i][1]);
      *to++ = T(pixels[i][2]);
    }
  }

  template <typename F>
  PLAIT_HOST_DEVICE void Change(F change) {
    for (int i = 0; i < count; ++i) {
      pixels[i] = change(pixels[i]).Map([](Real level) { return Saturate<T>(level); });
    }
  }

  /// The first element.
  int64_t start;
  int count;
  int channels;
  Rgb<Real> pixels[kRun];
};

/// Images, and the recipes that they follow. `until` is the change to stop at, or `kNone`.
template <typename T>
struct Jitter {
  using Real = Level<T>;

  Jitter(const Tensor& images, const Tensor& recipes)
      : shape(images.shape), x(images.data<T>()), recipes(recipes.data<Step>()) {}

  LoopBounds runs() const { return {shape.count, CeilDiv(pixels, kRun)}; }

  PLAIT_HOST_DEVICE Run<T> Load(const T* images, int64_t image, int64_t index) const {
    Run<T> run;
    run.start = (image * pixels + index * kRun) * shape.channels;
    run.count = static_cast<int>(Min(pixels - index * kRun, int64_t{kRun}));
    run.channels = static_cast<int>(shape.channels);
    run.Load(images);
    return run;
  }

  /// `mean` is the grey that the change of contrast keeps.
  PLAIT_HOST_DEVICE Run<T> Forward(int64_t image, int64_t index, Kind until, Real mean) const {
    Run<T> y = Load(x, image, index);
    const Step* steps = recipes + image * kSteps;
    for (int i = 0; i < kSteps && steps[i].kind != kNone && steps[i].kind != until; ++i) {
      const auto amount = static_cast<Real>(steps[i].amount);
      if (steps[i].kind == kBrightness) {
        y.Change([=](Rgb<Real> p) { return p.Map([=](Real level) { return level * amount; }); });
      } else if (steps[i].kind == kContrast) {
        y.Change([=](Rgb<Real> p) { return Stretch(p, amount, mean); });
      } else if (steps[i].kind == kSaturation) {
        y.Change([=](Rgb<Real> p) { return Stretch(p, amount, p.Gray()); });
      } else {
        y.Change([=](Rgb<Real> p) { return HueTurn<Real>(p, amount).Result(kRounding<T>); });
      }
    }
    return y;
  }

  /// `mean` is the mean over the image of a pixel's total gradient just after that change.
  PLAIT_HOST_DEVICE Run<T> Backward(const T* grad, int64_t image, int64_t index, Kind until,
                                    Real mean) const {
    Run<T> dy = Load(grad, image, index);
    // A grey pixel is read three times, but written once.
    if (shape.channels == 1) dy.Change([](Rgb<Real> g) { return Rgb<Real>{{g[0], 0, 0}}; });
    const Step* steps = recipes + image * kSteps;
    for (int i = kSteps - 1; i >= 0; --i) {
      if (steps[i].kind == kNone) continue;
      if (steps[i].kind == until) break;
      const auto amount = static_cast<Real>(steps[i].amount);
      if (steps[i].kind == kBrightness) {
        dy.Change([=](Rgb<Real> g) { return StretchGrad(g, amount, Real(0)); });
      } else if (steps[i].kind == kContrast) {
        dy.Change([=](Rgb<Real> g) { return StretchGrad(g, amount, mean); });
      } else if (steps[i].kind == kSaturation) {
        dy.Change([=](Rgb<Real> g) { return StretchGrad(g, amount, g.Sum()); });
      } else {
        // Only the differences between channels matter here, so any mean grey will do.
        const Run<T> before = Forward(image, index, kHue, 0);
        for (int j = 0; j < dy.count; ++j) {
          dy.pixels[j] = HueTurn<Real>(before.pixels[j], amount).Grad(dy.pixels[j]);
        }
      }
    }
    if (shape.channels == 1) dy.Change([](Rgb<Real> g) { return Rgb<Real>{{g.Sum(), 0, 0}}; });
    return dy;
  }

  Images shape;
  int64_t pixels = shape.pixels();
  const T* x;
  const Step* recipes;
};

/// For each image, the `mean` that `Forward` needs, or with a `grad` the one that `Backward` does.
template <typename T>
const Level<T>* ContrastMeans(const KernelCall& k, const Jitter<T>& jitter, const T* grad) {
  using Real = Level<T>;
  const DType dtype = std::is_same_v<Real, double> ? DType::kFloat64 : DType::kFloat32;
  const LoopBounds runs = jitter.runs();
  const Tensor all_shares = k.Scratch({runs.rows, runs.columns}, dtype);
  const Tensor means = k.Scratch({runs.rows, 1}, dtype);
  Real* shares = all_shares.data<Real>();
  const auto body = PLAIT_BODY(int64_t image, int64_t index) {
    const Run<T> run = grad != nullptr ? jitter.Backward(grad, image, index, kContrast, 0)
                                       : jitter.Forward(image, index, kContrast, 0);
    Real sum = 0;
    for (int i = 0; i < run.count; ++i) {
      sum += grad != nullptr ? run.pixels[i].Sum() : run.pixels[i].Gray();
    }
    shares[image * runs.columns + index] = sum / static_cast<Real>(jitter.pixels);
  };
  ForEach(k, runs, body, kWork);
  Reduce(k, Reduction::kSum, all_shares, means);
  return means.data<Real>();
}

template <typename Real>
PLAIT_HOST_DEVICE void Scale(const Real* x, Real factor, int64_t count, Real* y) {
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] * factor;
}

/// Bounding the factor changes no result, and spares the branches of `Saturate`.
PLAIT_HOST_DEVICE inline void Scale(const uint8_t* x, float factor, int64_t count, uint8_t* y) {
  const float bounded = factor > 0 ? Min(factor, 255.0F) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int level = static_cast<int>(x[i] * bounded);
    y[i] = static_cast<uint8_t>(level < 255 ? level : 255);
  }
}

/// Brightness alone treats all channels alike, in a loop that the compiler can vectorise.
template <typename T>
void Brighten(const KernelCall& k, const Jitter<T>& jitter) {
  using Real = Level<T>;
  constexpr int64_t kElements = 8 * kRun;
  const int64_t size = jitter.pixels * jitter.shape.channels;
  T* images = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t index) {
    const auto factor = static_cast<Real>(jitter.recipes[image * kSteps].amount);
    const int64_t count = Min(size - index * kElements, int64_t{kElements});
    Scale(jitter.x + image * size + index * kElements, factor, count,
          images + image * size + index * kElements);
  };
  ForEach(k, {jitter.shape.count, CeilDiv(size, kElements)}, body, kElements);
}

template <typename T>
void JitterKernel(const Ranges& ranges, const KernelCall& k) {
  DrawRecipes(k, ranges);
  if (k.out[0].size() == 0) return;
  const Jitter<T> jitter(k.in[0], k.out[1]);
  if (ranges.IsBrightnessAlone()) return Brighten(k, jitter);
  const auto* means = ranges.of[kContrast].is_used ? ContrastMeans<T>(k, jitter, nullptr) : nullptr;
  T* y = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t index) {
    jitter.Forward(image, index, kNone, means != nullptr ? means[image] : 0).Store(y);
  };
  ForEach(k, jitter.runs(), body, kWork);
}

template <typename T>
void JitterGrad(const NoParams&, const KernelCall& k) {
  const Jitter<T> jitter(k.in[1], k.in[2]);
  const T* dy = k.in[0].data<T>();
  const T* means = ContrastMeans(k, jitter, dy);
  T* dx = k.out[0].data<T>();
  const auto body = PLAIT_BODY(int64_t image, int64_t index) {
    jitter.Backward(dy, image, index, kNone, means[image]).Store(dx);
  };
  ForEach(k, jitter.runs(), body, kWork);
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

bool RegisterOne(const char* name, Kind kind, const char* doc) {
  return Register<FactorParams>(name, doc, [kind](const FactorParams& p) {
    Ranges ranges;
    ranges.of[kind] = {true, p.min_factor.As<double>(), p.max_factor.As<double>()};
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
