#include "operator/nn/normalization.h"

#include "operator/attr_checks.h"
#include "operator/layout.h"
#include "operator/nn/normalized.h"
#include "operator/registry.h"

namespace plait::op {
namespace {

using Fields = NormalizationFields;

/// Stands where a kind would, for the gradient of them all.
constexpr int kAnyKind = -1;

template <int kKind>
struct Params : dmlc::Parameter<Params<kKind>>, Fields {
  Params() { kind = kKind; }
  PLAIT_PARAMS(Params) {
    const auto is = [](int wanted) { return kKind == wanted || kKind == kAnyKind; };
    if (kKind == kAnyKind) {
      DMLC_DECLARE_FIELD(kind).set_range(kLayer, kL2).describe("Which of the four it is.");
    }
    if (is(kLayer)) DMLC_DECLARE_FIELD(axis).set_default(-1).describe("The axis to normalise.");
    if (is(kGroup)) {
      DMLC_DECLARE_FIELD(num_groups)
          .set_default(1)
          .set_lower_bound(1)
          .describe("How many runs of channels are normalised apart.");
    }
    DMLC_DECLARE_FIELD(eps)
        .set_default(kKind == kL2         ? 1e-10
                     : kKind == kInstance ? 1e-3
                                          : 1e-5)
        .describe("Added under the square root.");
    if (is(kLayer) || is(kGroup)) {
      DMLC_DECLARE_FIELD(output_mean_var).set_default(false).describe("Returns all three outputs.");
    }
    if (kKind == kInstance) {
      DMLC_DECLARE_FIELD(axis).set_default(1).describe("The axis of the channels: 1 or the last.");
    }
    if (is(kL2)) {
      DMLC_DECLARE_FIELD(mode)
          .add_enum("instance", kOverInstance)
          .add_enum("channel", kOverChannels)
          .add_enum("spatial", kOverSpace)
          .set_default(kOverInstance)
          .describe("What has length 1: all axes but the first, axis 1, or the axes after it.");
    }
  }
};

bool HasGamma(const Fields& p) { return p.kind != Fields::kL2; }

void CheckEps(const Fields& p) { CheckEpsAttr(p.eps); }

/// The shape of gamma and beta, for data of known rank.
Shape ParameterShape(const Fields& p, const Shape& x) {
  PLAIT_CHECK(p.kind == Fields::kLayer || x.rank() >= 2,
              "the data must have a batch axis and a channel axis, got rank ", x.rank());
  const int axis = NormalizeAxis(p.axis, x.rank());
  PLAIT_CHECK(p.kind != Fields::kInstance || axis == 1 || axis == x.rank() - 1,
              "axis must be 1 or the last, got ", p.axis);
  PLAIT_CHECK(p.kind != Fields::kGroup || x[1] == Shape::kUnknown || x[1] % p.num_groups == 0,
              "num_groups ", p.num_groups, " must divide the data's ", x[1], " channels");
  return {p.Parameters(x)};
}

void NormalizationShape(const Fields& p, Shapes& s) {
  s.Tie(0, 0);
  const Shape& x = s.in(0);
  if (!x.has_rank()) return;
  const Shape parameters = ParameterShape(p, x);
  for (int i = 1; i < s.num_inputs(); ++i) s.SetIn(i, parameters);
  for (int i = 1; i < s.num_outputs(); ++i) {
    s.SetOut(i, p.kind == Fields::kGroup ? Shape{x[0], p.num_groups}
                                         : Collapse(x, MarkAxes({p.axis}, x.rank())));
  }
}

Exprs NormalizationGrad(const Fields& p, Backward& b) {
  Attrs attrs = b.attrs();
  attrs["kind"] = FormatAttr(p.kind);
  attrs["axis"] = FormatAttr(p.axis);
  attrs["eps"] = FormatAttr(p.eps);
  Exprs inputs = {b.dy(), b.x(0)};
  if (HasGamma(p)) inputs.push_back(b.x(1));
  return b.Apply("_normalization_grad", inputs, attrs);
}

template <int kKind>
OpBuilder<Params<kKind>> Declare(const char* name, const char* data_doc) {
  return OpBuilder<Params<kKind>>(name)
      .Input("data", data_doc)
      .Check(CheckEps)
      .DTypes(kFloats)
      .InferShape(NormalizationShape)
      .InPlace(0)
      .Gradient(NormalizationGrad)
      .Cpu(NormalizeCpu);
}

template <int kKind>
OpBuilder<Params<kKind>> DeclareWithStatistics(const char* name, const char* data_doc) {
  return Declare<kKind>(name, data_doc)
      .Output("output", "The normalised data.")
      .Output("mean", "The means. No gradient flows through them.")
      .Output("std", "sqrt(variance + eps). No gradient flows through it.")
      .VisibleOutputs([](const Fields& p) { return p.output_mean_var ? 3 : 1; });
}

// Lines along any other axis would gain nothing, or be cut apart.
std::optional<Attrs> MoveChannelAxis(const Fields& p, int rank) {
  if (NormalizeAxis(p.axis, rank) != 1) return std::nullopt;
  return MoveAxisAttr("axis", p.axis, rank);
}

constexpr const char* kImages = "Of shape (batch, channels, ...).";

[[maybe_unused]] const auto layer_norm =
    DeclareWithStatistics<Fields::kLayer>("LayerNorm", "An array with at least one axis.")
        .Doc("gamma (data - mean) / sqrt(variance + eps) + beta, with statistics along one axis.")
        .Input("gamma", "A scale for each place along the axis.")
        .Input("beta", "A shift for each place along the axis.")
        .ChannelsLast(MoveChannelAxis);

[[maybe_unused]] const auto group_norm =
    DeclareWithStatistics<Fields::kGroup>("GroupNorm", kImages)
        .Doc(
            "gamma (data - mean) / sqrt(variance + eps) + beta, with the statistics of each group "
            "of channels in each sample.")
        .Input("gamma", "A scale for each group.")
        .Input("beta", "A shift for each group.");

[[maybe_unused]] const auto instance_norm =
    Declare<Fields::kInstance>("InstanceNorm", kImages)
        .Doc(
            "gamma (data - mean) / sqrt(variance + eps) + beta, with the statistics of each "
            "channel in each sample.")
        .Input("gamma", "A scale for each channel.")
        .Input("beta", "A shift for each channel.")
        .ChannelsLast(MoveChannelAxis);

[[maybe_unused]] const auto l2_normalization =
    Declare<Fields::kL2>("L2Normalization", kImages)
        .Doc("data / sqrt(sum(data ** 2) + eps), with sums over the axes that mode names.");

void NormalizationGradShape(const Fields& p, Shapes& s) {
  s.Tie(0, 0);
  s.Tie(1, 0);
  if (!s.in(1).has_rank()) return;
  const Shape parameters = ParameterShape(p, s.in(1));
  if (!HasGamma(p)) return;
  s.SetIn(2, parameters);
  for (const int i : {1, 2}) s.SetOut(i, parameters);
}

/// The attributes of a reduction over each line. GroupNorm's data must have an axis of groups.
Attrs OverLines(const Fields& p) {
  const auto over = [](const Ints& axes, bool exclude) {
    return Attrs{{"axis", FormatAttr(axes)}, {"exclude", FormatAttr(exclude)}, {"keepdims", "1"}};
  };
  if (p.kind == Fields::kLayer) return over({p.axis}, false);
  if (p.kind != Fields::kL2 || p.mode == Fields::kOverSpace) return over({0, p.axis}, true);
  return p.mode == Fields::kOverChannels ? over({1}, false) : over({0}, true);
}

Exprs NormalizationGradGrad(const Fields& p, Backward& b) {
  const bool is_grouped = p.kind == Fields::kGroup;
  const Attrs groups = {{"shape", FormatAttr(Ints{0, -4, p.num_groups, -1, -2})}};
  const auto split = [&](Expr a) { return is_grouped ? Call("Reshape", {a}, groups) : a; };
  const auto join = [&](Expr a) { return is_grouped ? Call("reshape_like", {a, b.x(1)}) : a; };
  const Expr x = split(b.x(1));
  const Expr dy = split(b.x(0));
  const Expr seed = split(b.dy(0));
  const Normalized n(x, OverLines(p), p.eps.As<double>(), HasGamma(p));
  const Expr passed = n.PassBack(seed);
  if (!HasGamma(p)) return {passed, n.DataGrad({dy, seed, {}, {}})};

  const auto spread = [&](Expr parameters) { return SpreadAlong(p.axis, parameters, x); };
  const Expr gamma = spread(b.x(2));
  const Expr gamma_seed = spread(b.dy(1));
  return {join(passed * gamma + gamma_seed * n.z + spread(b.dy(2))),
          join(n.DataGrad({dy, seed, gamma_seed, gamma})), SumAlong(p.axis, passed * dy)};
}

PLAIT_OP(_normalization_grad, Params<kAnyKind>)
    .Doc("The gradients of LayerNorm, GroupNorm, InstanceNorm or L2Normalization.")
    .Input("grad", "The gradient of the output.")
    .Input("data", "The data.")
    .OptionalInput("gamma", "The scales, if there are any.", HasGamma)
    .OutputList("The gradients of the data, and of any gamma and beta.",
                [](const Fields& p) { return HasGamma(p) ? 3 : 1; })
    .Check(CheckEps)
    .DTypes(kFloats)
    .InferShape(NormalizationGradShape)
    .Gradient(NormalizationGradGrad)
    .Cpu(NormalizeGradCpu);

}  // namespace
}  // namespace plait::op
