#pragma once

// The attributes that Convolution and Deconvolution share.

#include <array>

#include "operator/params.h"
#include "operator/window.h"

namespace plait::op {

enum CudnnTune { kTuneByDefault, kTuneOff, kTuneLimited, kTuneFastest };
constexpr std::array kCudnnTuneNames{"None", "off", "limited_workspace", "fastest"};

struct FilterFields {
  Ints kernel;
  Ints stride;
  Ints dilate;
  Ints pad;
  int64_t num_filter;
  int64_t num_group;
  int64_t workspace;
  bool no_bias;
  int cudnn_tune;
  bool cudnn_off;
  std::optional<std::string> layout;

  int rank() const { return static_cast<int>(kernel.size()); }
  bool channels_last() const { return IsChannelsLast(layout); }
  int channel_axis() const { return channels_last() ? rank() + 1 : 1; }

  WindowAttrs window() const {
    return {kernel, stride, dilate, pad, WindowCount::kValid, channels_last()};
  }

  void Check() const {
    window().Check();
    CheckLayout(layout, rank());
    PLAIT_CHECK(num_filter % num_group == 0, "num_group ", num_group, " must divide num_filter ",
                num_filter);
  }
};

// Deconvolution has attributes of its own between these two lists. `field(name, member)` declares
// one.

template <typename Declare>
void DeclareWindow(FilterFields& p, Declare field, const char* pad_doc) {
  field("kernel", p.kernel).describe("The window's size: (w,), (h, w) or (d, h, w).");
  field("stride", p.stride).set_default({}).describe("The step between windows; 1 if empty.");
  field("dilate", p.dilate).set_default({}).describe("The step within a window; 1 if empty.");
  field("pad", p.pad).set_default({}).describe(pad_doc);
}

template <typename Declare>
void DeclareFilters(FilterFields& p, Declare field, int64_t workspace, bool no_bias) {
  field("num_filter", p.num_filter).set_lower_bound(1).describe("The number of output channels.");
  field("num_group", p.num_group)
      .set_default(1)
      .set_lower_bound(1)
      .describe("Splits the channels and the filters into this many independent groups.");
  field("workspace", p.workspace)
      .set_default(workspace)
      .describe("The most MiB that cuDNN may use.");
  field("no_bias", p.no_bias).set_default(no_bias).describe("Leaves out the bias.");
  auto& tune = field("cudnn_tune", p.cudnn_tune);
  for (int i = kTuneByDefault; i <= kTuneFastest; ++i) tune.add_enum(kCudnnTuneNames[i], i);
  tune.set_default(kTuneByDefault)
      .describe(
          "On a GPU, limited_workspace and fastest both time cuDNN's likeliest engines on the "
          "first call of a shape. None follows MXNET_CUDNN_AUTOTUNE_DEFAULT, which is off.");
  field("cudnn_off", p.cudnn_off).set_default(false).describe("On a GPU, does without cuDNN.");
  field("layout", p.layout)
      .set_default(std::nullopt)
      .describe("NCW, NCHW or NCDHW; or, with the channels last, NWC, NHWC or NDHWC.");
}

}  // namespace plait::op
