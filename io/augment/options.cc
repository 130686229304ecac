#include "io/augment/options.h"

#include <dmlc/parameter.h>

#include "base/error.h"
#include "io/image/taps.h"

namespace plait::io {
namespace {

// Beyond these no image is left, and coordinates could overflow.
constexpr int kMostPixels = 1 << 20;
constexpr double kMostFactor = 1000;
constexpr double kLeastFactor = 1 / kMostFactor;

struct Fields : AugmentOptions, dmlc::Parameter<Fields> {
  DMLC_DECLARE_PARAMETER(Fields) {
    DMLC_DECLARE_FIELD(resize).set_default(-1).set_range(-1, kMostPixels);
    DMLC_DECLARE_FIELD(rotate).set_default(-1);
    DMLC_DECLARE_FIELD(max_rotate_angle).set_default(0).set_lower_bound(0);
    DMLC_DECLARE_FIELD(max_shear_ratio).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(min_random_scale).set_default(1).set_range(kLeastFactor, kMostFactor);
    DMLC_DECLARE_FIELD(max_random_scale).set_default(1).set_range(kLeastFactor, kMostFactor);
    DMLC_DECLARE_FIELD(min_aspect_ratio).set_default(1).set_range(kLeastFactor, kMostFactor);
    DMLC_DECLARE_FIELD(max_aspect_ratio).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(min_img_size).set_default(0).set_range(0, kMostPixels);
    DMLC_DECLARE_FIELD(max_img_size).set_default(1e10).set_lower_bound(1);
    DMLC_DECLARE_FIELD(pad).set_default(0).set_range(0, kMostPixels);
    DMLC_DECLARE_FIELD(fill_value).set_default(255).set_range(0, 255);
    DMLC_DECLARE_FIELD(rand_crop).set_default(false);
    DMLC_DECLARE_FIELD(random_resized_crop).set_default(false);
    DMLC_DECLARE_FIELD(min_random_area).set_default(1).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(max_random_area).set_default(1).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(min_crop_size).set_default(-1);
    DMLC_DECLARE_FIELD(max_crop_size).set_default(-1);
    DMLC_DECLARE_FIELD(mirror).set_default(false);
    DMLC_DECLARE_FIELD(rand_mirror).set_default(false);
    DMLC_DECLARE_FIELD(inter_method).set_default(1);

    DMLC_DECLARE_FIELD(brightness).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(contrast).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(saturation).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(pca_noise).set_default(0).set_range(0, kMostFactor);
    DMLC_DECLARE_FIELD(random_h).set_default(0).set_lower_bound(0);
    DMLC_DECLARE_FIELD(random_s).set_default(0).set_lower_bound(0);
    DMLC_DECLARE_FIELD(random_l).set_default(0).set_lower_bound(0);

    for (int c = 0; c < 3; ++c) {
      DECLARE(manager, StrCat("mean_", "rgb"[c]), mean[c]).set_default(0);
      DECLARE(manager, StrCat("std_", "rgb"[c]), deviation[c]).set_default(1);
    }
    DMLC_DECLARE_FIELD(scale).set_default(1);
    DMLC_DECLARE_FIELD(max_random_contrast).set_default(0).set_lower_bound(0);
    DMLC_DECLARE_FIELD(max_random_illumination).set_default(0).set_lower_bound(0);
  }
};

DMLC_REGISTER_PARAMETER(Fields);

void RequireOrder(const char* name, double least, double most) {
  PLAIT_CHECK(least <= most, "min_", name, " must not exceed max_", name, ", got ", least, " and ",
              most);
}

void RequireSense(const AugmentOptions& o) {
  RequireOrder("random_scale", o.min_random_scale, o.max_random_scale);
  RequireOrder("aspect_ratio", o.min_aspect_ratio, o.max_aspect_ratio);
  RequireOrder("img_size", o.min_img_size, o.max_img_size);
  RequireOrder("random_area", o.min_random_area, o.max_random_area);
  RequireOrder("crop_size", o.min_crop_size, o.max_crop_size);
  PLAIT_CHECK(o.min_crop_size > 0 || (o.min_crop_size == -1 && o.max_crop_size == -1),
              "min_crop_size and max_crop_size must both be positive, got ", o.min_crop_size,
              " and ", o.max_crop_size);
  const bool scales = o.min_random_scale != 1 || o.max_random_scale != 1;
  PLAIT_CHECK(!o.random_resized_crop || !(o.rand_crop || scales || o.max_crop_size > 0),
              "random_resized_crop chooses the place and the size of the crop, so it cannot go "
              "with rand_crop, min_crop_size, max_crop_size, min_random_scale or max_random_scale");
  const int method = o.inter_method;
  PLAIT_CHECK((method >= 0 && method <= static_cast<int>(Filter::kLanczos)) ||
                  method == AugmentOptions::kAutomaticFilter ||
                  method == AugmentOptions::kRandomFilter,
              "inter_method must be 0, 1, 2, 3, 4, 9 or 10, got ", method);
  for (int c = 0; c < 3; ++c) PLAIT_CHECK(o.deviation[c] != 0, "std_", "rgb"[c], " must not be 0");
}

}  // namespace

AugmentOptions AugmentOptions::Parse(const std::map<std::string, std::string>& texts) {
  Fields o{};
  try {
    const auto unknown = o.InitAllowUnknown(texts);
    PLAIT_CHECK(unknown.empty(), "there is no argument '", unknown[0].first, "'");
  } catch (const dmlc::Error& error) {
    const std::string message = error.what();
    Fail(message.substr(0, message.find('\n')));
  }
  if (texts.count("min_aspect_ratio") == 0) {
    PLAIT_CHECK(o.max_aspect_ratio < 1, "without min_aspect_ratio, max_aspect_ratio is a change ",
                "from 1 and must be below 1, got ", o.max_aspect_ratio);
    o.min_aspect_ratio = 1 - o.max_aspect_ratio;
    o.max_aspect_ratio += 1;
  }
  RequireSense(o);
  return o;
}

}  // namespace plait::io
