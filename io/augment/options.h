#pragma once

#include <array>
#include <map>
#include <string>

namespace plait::io {

/// What is done to each image, under the names of `ImageRecordIter`, which docs/images.md lists.
struct AugmentOptions {
  static constexpr int kAutomaticFilter = 9;
  static constexpr int kRandomFilter = 10;

  /// Fails on an unknown name, a bad value, or options that contradict each other.
  static AugmentOptions Parse(const std::map<std::string, std::string>& texts);

  int resize;
  int rotate, max_rotate_angle;
  double max_shear_ratio;
  double min_random_scale, max_random_scale;
  double min_aspect_ratio, max_aspect_ratio;
  double min_img_size, max_img_size;
  int pad, fill_value;
  bool rand_crop, random_resized_crop;
  double min_random_area, max_random_area;
  int min_crop_size, max_crop_size;
  bool mirror, rand_mirror;
  int inter_method;

  double brightness, contrast, saturation, pca_noise;
  int random_h, random_s, random_l;

  std::array<double, 3> mean, deviation;
  double scale, max_random_contrast, max_random_illumination;
};

}  // namespace plait::io
