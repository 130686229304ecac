#pragma once

#include "operator/cpu/convolution/algorithm.h"
#include "operator/nn/ending_params.h"
#include "operator/nn/filter_params.h"

namespace plait::op {

/// The settings of Convolution, of its gradients and of the forms that passes give them.
struct ConvolutionFields : FilterFields, Ending {
  bool is_packed = false;
  bool is_scaled = false;
  int tile_side = 0;

  ConvolutionShape ShapeOver(const Shape& given) const {
    const Shape x = channels_last() ? ChannelsFirstShape(given) : given;
    return {x[0], num_group, x[1] / num_group, num_filter / num_group, window().Over(x)};
  }

  Shape WeightShape(int64_t channels) const {
    const bool known = channels != Shape::kUnknown;
    PLAIT_CHECK(!known || channels % num_group == 0, "num_group ", num_group,
                " must divide the data's ", channels, " channels");
    Shape weight{num_filter, known ? channels / num_group : Shape::kUnknown};
    for (const int64_t extent : kernel) weight.push_back(extent);
    return channels_last() ? ChannelsLastShape(weight) : weight;
  }

  Shape ResultShape(const Shape& data, Shape weight) const {
    Shape result = window().OutputShape(data);
    const Shape expected = WeightShape(data[channel_axis()]);
    PLAIT_CHECK(Merge(weight, expected), "the weight must have shape ", expected, ", got ", weight);
    if (data.known()) {
      // Kernels compute offsets into the padded data, which must not overflow.
      Shape padded = channels_last() ? ChannelsFirstShape(data) : data;
      for (int i = 0; i < static_cast<int>(pad.size()); ++i) padded[i + 2] += 2 * pad[i];
      CountBytes(padded, DType::kFloat64);
    }
    result[channel_axis()] = num_filter;
    return result;
  }
};

enum class ConvolutionForm { kPlain, kFused, kPacking };

template <ConvolutionForm kForm>
struct ConvolutionParams : ParamsWithEnding<ConvolutionParams<kForm>, ConvolutionFields> {
  using Fields = ConvolutionFields;
  using Fields::is_packed, Fields::is_scaled, Fields::tile_side;

  PLAIT_PARAMS(ConvolutionParams) {
    const auto field = [&](const char* name, auto& member) -> auto& {
      return this->DECLARE(manager, name, member);
    };
    DeclareWindow(*this, field, "Zeros added at both ends; none if empty.");
    DeclareFilters(*this, field, /*workspace=*/1024, /*no_bias=*/false);
    if (kForm != ConvolutionForm::kPlain) {
      this->DeclareEnding(manager);
      DMLC_DECLARE_FIELD(is_packed).set_default(false).describe(
          "The weight is in the CPU kernel's own form.");
    }
    if (kForm == ConvolutionForm::kPacking) {
      DMLC_DECLARE_FIELD(is_scaled).set_default(false).describe(
          "Multiplies the weight by a scale.");
      DMLC_DECLARE_FIELD(tile_side).set_default(0).describe(
          "With is_packed, the side of Winograd's tiles: 2 to 4, or 0 for none.");
    }
  }
};

}  // namespace plait::op
