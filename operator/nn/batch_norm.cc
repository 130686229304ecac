#include "operator/attr_checks.h"
#include "operator/layout.h"
#include "operator/nn/batch_norm_cpu.h"
#include "operator/nn/ending_params.h"
#include "operator/nn/normalized.h"
#include "operator/registry.h"
#include "operator/wide_type.h"

namespace plait::op {
namespace {

enum class Form { kPlain, kWithRelu, kSynchronized, kFused, kFusedGrad };

template <Form kForm>
struct Params : ParamsWithEnding<Params<kForm>, BatchNormFields> {
  int ndev = 1;
  std::string key;

  Params() {
    if (kForm == Form::kWithRelu) this->act_type = Ending::kRelu;
  }

  PLAIT_PARAMS(Params) {
    const auto field = [&](const char* name, auto& value, auto usual, const char* doc) {
      this->DECLARE(manager, name, value).set_default(usual).describe(doc);
    };
    BatchNormFields& p = *this;
    field("eps", p.eps, 1e-3, "Added to the variance.");
    field("momentum", p.momentum, 0.9,
          "The share of a moving statistic that a training pass keeps.");
    field("fix_gamma", p.fix_gamma, true, "Uses 1 for gamma, whatever it holds.");
    field("use_global_stats", p.use_global_stats, false,
          "Uses the moving statistics in training too, and leaves them as they are.");
    field("output_mean_var", p.output_mean_var, false, "Returns all three outputs.");
    if (kForm == Form::kSynchronized) {
      field("ndev", ndev, 1, "The number of devices; ignored.");
      field("key", key, "", "Names the layer among the devices; ignored.");
    }
    field("axis", p.axis, 1, "The axis of the channels.");
    if (kForm == Form::kSynchronized) return;
    field("cudnn_off", p.cudnn_off, false, "On a GPU, does without cuDNN.");
    field("min_calib_range", p.min_calib_range, std::nullopt, "For int8; ignored.");
    field("max_calib_range", p.max_calib_range, std::nullopt, "For int8; ignored.");
    field("batch_stats_at_test", p.batch_stats_at_test, false,
          "Uses the batch's own statistics in inference too.");
    if (kForm == Form::kFused || kForm == Form::kFusedGrad) this->DeclareEnding(manager);
    if (kForm == Form::kFusedGrad) {
      field("adds_grads", p.adds_grads, false, "The output's gradient comes in two parts.");
    }
  }
};

void CheckBatchNorm(const BatchNormFields& p) {
  CheckEpsAttr(p.eps);
  PLAIT_CHECK(!(p.use_global_stats && p.batch_stats_at_test),
              "use_global_stats and batch_stats_at_test cannot both be true");
  PLAIT_CHECK(!(p.adds_residual && p.act_type == Ending::kClip),
              "clip cannot follow a residual: its output does not tell where its gradient passes");
  PLAIT_CHECK(p.adds_residual || !p.adds_grads, "adds_grads needs adds_residual");
}

// The first `kLikeData` inputs and the first output are like the data, and so are the arrays that a
// residual brings. All the others have an item for each channel.

template <int kLikeData>
bool IsInputLikeData(const BatchNormFields& p, int input) {
  return input < kLikeData || (input >= 5 && p.adds_residual);
}

template <int kLikeData, typename Fact>
void TieData(const BatchNormFields& p, Inference<Fact>& facts) {
  for (int i = 0; i < facts.num_inputs(); ++i) {
    if (IsInputLikeData<kLikeData>(p, i)) facts.SetOut(0, facts.in(i));
  }
  for (int i = 0; i < facts.num_inputs(); ++i) {
    if (IsInputLikeData<kLikeData>(p, i)) facts.SetIn(i, facts.out(0));
  }
  if (facts.num_outputs() > 3) facts.Tie(0, 3);
}

template <int kLikeData, typename Fact>
void SetPerChannel(const BatchNormFields& p, Inference<Fact>& facts, const Fact& fact) {
  for (int i = 0; i < facts.num_inputs(); ++i) {
    if (!IsInputLikeData<kLikeData>(p, i)) facts.SetIn(i, fact);
  }
  for (const int i : {1, 2}) facts.SetOut(i, fact);
}

template <int kLikeData>
void BatchNormShape(const BatchNormFields& p, Shapes& s) {
  TieData<kLikeData>(p, s);
  const Shape& data = s.in(0);
  if (!data.has_rank()) return;
  SetPerChannel<kLikeData>(p, s, Shape{data[NormalizeAxis(p.axis, data.rank())]});
}

template <int kLikeData>
void BatchNormType(const BatchNormFields& p, Types& t) {
  TieData<kLikeData>(p, t);
  if (!Contains(kFloats, t.in(0))) return;
  SetPerChannel<kLikeData>(p, t, WideType(t.in(0)));
}

Exprs BatchNormGrad(const BatchNormFields& p, Backward& b) {
  Exprs inputs = {b.dy(), b.x(0), b.x(1), b.y(1), b.y(2)};
  Attrs attrs = b.attrs();
  Exprs gradients;
  if (p.act_type == Ending::kNone) {
    for (const char* key : {"adds_residual", "act_type", "a_min", "a_max", "ndev", "key"}) {
      attrs.erase(key);
    }
    gradients = b.Apply("_batch_norm_grad", inputs, attrs);
    gradients.push_back(b.dy());
  } else {
    attrs.emplace("act_type", "relu");  // BatchNormWithReLU has no such attribute.
    inputs.push_back(p.adds_residual ? b.y(0) : b.x(2));
    gradients = b.Apply("_fused_batch_norm_grad", inputs, attrs);
  }
  // The moving statistics, which get none, come before the residual.
  gradients.insert(gradients.begin() + 3, 2, Expr());
  return gradients;
}

// Only the run decides whether the statistics are the batch's, so this has both answers and picks
// one. With a gamma of 1, a gradient of ones passes back as 0 if they are, and else as `inverse`.
Exprs BatchNormGradGrad(const BatchNormFields& p, Backward& b) {
  const Expr dy = b.x(0), x = b.x(1), seed = b.dy(0);
  const auto spread = [&](Expr vector) {
    return SpreadAlong(p.axis, Call("_cast_like", {vector, SumAlong(p.axis, x)}), x);
  };
  Attrs unscaled = b.attrs();
  unscaled["fix_gamma"] = FormatAttr(true);
  const Expr probe =
      Call("_batch_norm_grad", {Call("ones_like", {x}), x, b.x(2), b.x(3), b.x(4)}, unscaled);
  const Expr inverse = spread(b.x(4));
  const Expr is_moving = Call("broadcast_greater", {probe, inverse * 0.5});
  const auto pick = [&](Expr by_moving, Expr by_batch) {
    return Call("where", {is_moving, by_moving, by_batch});
  };

  const Attrs over = {{"axis", FormatAttr(p.axis)}, {"exclude", "True"}, {"keepdims", "True"}};
  const Normalized batch(x, over, p.eps.As<double>());
  const Expr passed = pick(seed * inverse, batch.PassBack(seed));
  if (p.fix_gamma) {
    return {passed + spread(b.dy(2)),
            pick(Call("zeros_like", {x}), batch.DataGrad({dy, seed, {}, {}}))};
  }
  const Expr gamma = spread(b.x(2));
  const Expr gamma_seed = spread(b.dy(1));
  const Expr z = pick((x - spread(b.x(3))) * inverse, batch.z);
  return {passed * gamma + gamma_seed * z + spread(b.dy(2)),
          pick(gamma_seed * dy * inverse, batch.DataGrad({dy, seed, gamma_seed, gamma})),
          Call("_cast_like", {SumAlong(p.axis, passed * dy), b.x(2)})};
}

Attrs MoveChannels(const BatchNormFields& p, int rank) {
  return MoveAxisAttr("axis", p.axis, rank);
}

template <Form kForm>
OpBuilder<Params<kForm>> DeclareForward(const char* name) {
  return OpBuilder<Params<kForm>>(name)
      .Input("data", "An array with an axis of channels.")
      .Input("gamma",
             "The scale of each channel; float32 for half-precision data, as are the rest.")
      .Input("beta", "The shift of each channel.")
      .Input("moving_mean", "The moving average of the mean.", Port::kTrainingState)
      .StartsAs(R"(["zero", {}])")
      .Input("moving_var", "The moving average of the variance.", Port::kTrainingState)
      .StartsAs(R"(["one", {}])")
      .Output("output", "The normalised data.")
      .Output("mean", "The mean that was used. No gradient flows through it.")
      .Output("var", "1 / sqrt(variance + eps), as in MXNet. No gradient flows through it.")
      .VisibleOutputs([](const BatchNormFields& p) { return p.output_mean_var ? 3 : 1; })
      .Check(CheckBatchNorm)
      .DTypes(kFloats)
      .InferShape(BatchNormShape<1>)
      .InferType(BatchNormType<1>)
      .InPlace(0)
      .Gradient(BatchNormGrad)
      .Cpu(BatchNormCpu);
}

template <Form kForm>
OpBuilder<Params<kForm>> DeclareGrad(const char* name) {
  return OpBuilder<Params<kForm>>(name)
      .Input("grad", "The gradient of the output.")
      .Input("data", "The data.")
      .Input("gamma", "The scale of each channel.")
      .Input("mean", "BatchNorm's second output.")
      .Input("var", "BatchNorm's third output.")
      .Output("data_grad", "The gradient of the data.")
      .Output("gamma_grad", "The gradient of gamma.")
      .Output("beta_grad", "The gradient of beta.")
      .Check(CheckBatchNorm)
      .DTypes(kFloats)
      .InferShape(BatchNormShape<2>)
      .InferType(BatchNormType<2>)
      .InPlace(0)
      .Cpu(BatchNormGradCpu);
}

bool AddsResidual(const BatchNormFields& p) { return p.adds_residual; }

[[maybe_unused]] const auto batch_norm =
    DeclareForward<Form::kPlain>("BatchNorm")
        .Alias("BatchNorm_v1")
        .Alias("CuDNNBatchNorm")
        .Doc(
            "Normalises each channel: gamma (data - mean) / sqrt(variance + eps) + beta. Training "
            "uses the batch's mean and biased variance, and each forward pass moves the moving "
            "statistics towards them. Inference uses the moving statistics.")
        .ChannelsLast(MoveChannels);

[[maybe_unused]] const auto batch_norm_with_relu =
    DeclareForward<Form::kWithRelu>("_contrib_BatchNormWithReLU")
        .Doc("BatchNorm, and then relu.")
        .ChannelsLast(MoveChannels);

[[maybe_unused]] const auto sync_batch_norm =
    DeclareForward<Form::kSynchronized>("_contrib_SyncBatchNorm")
        .Doc("BatchNorm. The statistics are those of this device's part of the batch alone.")
        .ChannelsLast(MoveChannels);

[[maybe_unused]] const auto batch_norm_grad =
    DeclareGrad<Form::kPlain>("_batch_norm_grad")
        .Doc("The gradients of BatchNorm. It must run in the same mode as the forward pass.")
        .Gradient(BatchNormGradGrad);

[[maybe_unused]] const auto fused_batch_norm =
    DeclareForward<Form::kFused>("_fused_batch_norm")
        .Doc("BatchNorm, plus a residual, and then relu or clip.")
        .OptionalInput("residual", "Of the data's shape.", AddsResidual)
        .InPlace(5);

[[maybe_unused]] const auto fused_batch_norm_grad =
    DeclareGrad<Form::kFusedGrad>("_fused_batch_norm_grad")
        .Doc("The gradients of a fused BatchNorm that ends in relu or clip.")
        .OptionalInput("beta", "The shift of each channel.",
                       [](const BatchNormFields& p) { return p.ClampsByData(); })
        .OptionalInput("result", "The fused BatchNorm's first output.", AddsResidual)
        .OptionalInput("other_grad", "Is added to grad.",
                       [](const BatchNormFields& p) { return p.adds_grads; })
        .OutputList("The gradient of the residual.", AddsResidual)
        .InPlace(6, 3);

}  // namespace
}  // namespace plait::op
