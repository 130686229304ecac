#pragma once

#include "base/arithmetic.h"
#include "operator/cpu/pooling.h"
#include "operator/params.h"

namespace plait::op {

enum PoolType { kMax, kAvg, kSum, kLp };

/// A `pooling_convention` besides those of `WindowCount`: `kFull`, but no more than `kSame`.
constexpr int kLegacyCount = -1;

struct PoolingParams : dmlc::Parameter<PoolingParams> {
  Ints kernel;
  int pool_type;
  bool global_pool;
  bool cudnn_off;
  int pooling_convention;
  Ints stride;
  Ints pad;
  std::optional<int64_t> p_value;
  std::optional<bool> count_include_pad;
  std::optional<std::string> layout;
  PLAIT_PARAMS(PoolingParams) {
    DMLC_DECLARE_FIELD(kernel).set_default({}).describe(
        "The window's size: (w,), (h, w) or (d, h, w).");
    DMLC_DECLARE_FIELD(pool_type)
        .add_enum("max", kMax)
        .add_enum("avg", kAvg)
        .add_enum("sum", kSum)
        .add_enum("lp", kLp)
        .set_default(kMax)
        .describe("What a window becomes. lp is the p-th root of the sum of p-th powers.");
    DMLC_DECLARE_FIELD(global_pool)
        .set_default(false)
        .describe("Pools each whole channel, ignoring kernel, stride and pad.");
    DMLC_DECLARE_FIELD(cudnn_off).set_default(false).describe("On a GPU, does without cuDNN.");
    DMLC_DECLARE_FIELD(pooling_convention)
        .add_enum("valid", static_cast<int>(WindowCount::kValid))
        .add_enum("full", static_cast<int>(WindowCount::kFull))
        .add_enum("same", static_cast<int>(WindowCount::kSame))
        .add_enum("legacy", kLegacyCount)
        .set_default(static_cast<int>(WindowCount::kValid))
        .describe(
            "An axis has (input + 2 pad - kernel) / stride + 1 outputs, rounded down by valid and "
            "up by full. With same it has input / stride, rounded up, and takes no padding. "
            "legacy, the rule before July 2016, is full without a window that starts past the "
            "padding.");
    DMLC_DECLARE_FIELD(stride).set_default({}).describe("The step between windows; 1 if empty.");
    DMLC_DECLARE_FIELD(pad).set_default({}).describe("Padding at both ends; none if empty.");
    DMLC_DECLARE_FIELD(p_value).set_default(std::nullopt).describe("The p of lp: 1, 2 or 3.");
    DMLC_DECLARE_FIELD(count_include_pad)
        .set_default(std::nullopt)
        .describe("Whether avg counts the padding in its divisor. It does unless this is false.");
    DMLC_DECLARE_FIELD(layout)
        .set_default(std::nullopt)
        .describe("NCW, NCHW or NCDHW; or, with the channels last, NWC, NHWC or NDHWC.");
  }

  bool channels_last() const { return IsChannelsLast(layout); }

  bool is_legacy() const { return pooling_convention == kLegacyCount && !global_pool; }

  Pool pool() const {
    if (pool_type == kMax) return Pool::kMax;
    if (pool_type == kAvg)
      return count_include_pad.value_or(true) ? Pool::kPaddedMean : Pool::kMean;
    if (pool_type == kSum || p_value == 1) return Pool::kSum;
    return p_value == 2 ? Pool::kNorm2 : Pool::kNorm3;
  }

  /// `data` is given as (batch, channels, ...), whatever the layout.
  WindowAttrs window(const Shape& data) const {
    if (global_pool)
      return {Ints(data.begin() + 2, data.end()), {}, {}, {}, WindowCount::kValid, channels_last()};
    const auto count =
        is_legacy() ? WindowCount::kFull : static_cast<WindowCount>(pooling_convention);
    // MXNet's files give same three zeros for padding, whatever the rank.
    return {kernel, stride, {}, count == WindowCount::kSame ? Ints() : pad, count, channels_last()};
  }

  PoolShape ShapeOver(const Shape& given) const {
    const Shape data = channels_last() ? ChannelsFirstShape(given) : given;
    Window over = window(data).Over(data);
    for (WindowAxis* axis : {&over.depth, &over.height, &over.width}) {
      if (is_legacy()) axis->output = std::min(axis->output, CeilDiv(axis->padded(), axis->stride));
    }
    return {data[0], data[1], over, channels_last()};
  }

  Shape ResultShape(const Shape& data) const {
    PLAIT_CHECK(data.rank() >= 3 && data.rank() <= 5,
                "the data must have 3 to 5 axes (batch, channels and 1 to 3 more), got ",
                data.rank());
    CheckLayout(layout, data.rank() - 2);
    if (is_legacy()) return LegacyShape(data);
    if (!global_pool) return window(data).OutputShape(data);
    Shape result = data;
    for (int i = 0; i < data.rank() - 2; ++i) result[i + (channels_last() ? 1 : 2)] = 1;
    return result;
  }

  Shape LegacyShape(const Shape& data) const {
    WindowAttrs attrs = window(data);
    Shape result = attrs.OutputShape(data);
    attrs.count = WindowCount::kSame;
    const Shape most = attrs.OutputShape(data);
    for (int axis = 0; axis < data.rank(); ++axis)
      result[axis] = std::min(result[axis], most[axis]);
    return result;
  }
};

inline void CheckPooling(const PoolingParams& p) {
  PLAIT_CHECK(p.pool_type != kLp || (p.p_value >= 1 && p.p_value <= 3),
              "pool_type lp needs a p_value of 1, 2 or 3, got ", FormatAttr(p.p_value));
  if (p.global_pool) return;
  const WindowAttrs window = p.window({});
  window.Check();
  PLAIT_CHECK(window.count != WindowCount::kSame || p.pad == Ints(p.pad.size(), 0),
              "pooling_convention same takes no padding, got pad ", p.pad);
}

}  // namespace plait::op
