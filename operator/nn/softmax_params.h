#pragma once

#include "operator/nn/softmax_loops.h"
#include "operator/params.h"
#include "operator/primitives.h"

namespace plait::op {

enum class SoftmaxKind { kMax, kLog, kMin };

struct SoftmaxParams : dmlc::Parameter<SoftmaxParams> {
  int64_t axis;
  std::optional<double> temperature;
  std::optional<DType> dtype;
  std::optional<bool> use_length;
  PLAIT_PARAMS(SoftmaxParams) {
    DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis of the classes.");
    DMLC_DECLARE_FIELD(temperature).set_default({}).describe("Divides the input first.");
    DMLC_DECLARE_FIELD(dtype).set_default({}).describe("The result's dtype, if not the input's.");
    DMLC_DECLARE_FIELD(use_length)
        .set_default(false)
        .describe("Whether softmax takes length. The other forms ignore it.");
  }

  double scale() const { return 1 / temperature.value_or(1); }
  bool has_length() const { return use_length.value_or(false); }

  Softmax Over(const Shape& shape, SoftmaxKind kind) const {
    return {SplitAt(shape, axis), kind == SoftmaxKind::kLog,
            kind == SoftmaxKind::kMin ? -scale() : scale()};
  }

  /// The same for a forward call, with the lengths if it has any.
  Softmax ForCall(const KernelCall& k, SoftmaxKind kind) const {
    Softmax how = Over(k.out[0].shape, kind);
    if (k.in.size() == 1) return how;
    how.lengths = Converted(k, k.in[1], DType::kInt64).data<int64_t>();
    return how;
  }
};

}  // namespace plait::op
