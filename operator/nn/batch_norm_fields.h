#pragma once

#include <optional>

#include "operator/nn/ending.h"

namespace plait::op {

/// The settings of BatchNorm, of its fused form and of their gradients.
struct BatchNormFields : Ending {
  Scalar eps;
  Scalar momentum;
  bool fix_gamma;
  bool use_global_stats;
  bool output_mean_var;
  int axis;
  bool cudnn_off = false;
  std::optional<double> min_calib_range;
  std::optional<double> max_calib_range;
  bool batch_stats_at_test = false;
  bool adds_grads = false;

  bool UsesBatchStats(bool is_train) const {
    return !use_global_stats && (is_train || batch_stats_at_test);
  }
  bool Moves(bool is_train) const { return is_train && !use_global_stats; }
  /// Whether the gradient finds what was clamped by normalising the data again, and so takes beta.
  bool ClampsByData() const { return act_type != kNone && !adds_residual; }
};

}  // namespace plait::op
