// Updates that move a weight by a share of its own length: LAMB along Adam's direction, and LARS
// along the gradient.

#include <algorithm>

#include "operator/elementwise/formula.h"
#include "operator/optimizer/update_form.h"
#include "operator/part.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

template <typename Params>
struct LambParams : UpdateParams<Params> {
  using Base = UpdateParams<Params>;
  using Base::bias_correction, Base::lower_bound, Base::upper_bound;
  using typename Base::Manager;

  void DeclareLambMoments(Manager* manager) {
    this->DeclareMoments(manager, /*usual_epsilon=*/1e-6);
  }

  void DeclareCorrection(Manager* manager) {
    DMLC_DECLARE_FIELD(bias_correction)
        .set_default(true)
        .describe("Whether to allow for the running means' start at 0.");
  }

  void DeclareBounds(Manager* manager) {
    DMLC_DECLARE_FIELD(lower_bound)
        .set_default(-1)
        .describe("The least that the weight's norm counts as; none if < 0.");
    DMLC_DECLARE_FIELD(upper_bound)
        .set_default(-1)
        .describe("The most that it counts as; none if < 0.");
  }
};

const std::vector<Port> kStates = {{"mean", "The running mean of g."},
                                   {"var", "The running mean of g * g."}};

struct DirectionParams : LambParams<DirectionParams> {
  PLAIT_PARAMS(DirectionParams) {
    DeclareLambMoments(manager);
    DeclareStepNumber(manager);
    DeclareCorrection(manager);
    DMLC_DECLARE_FIELD(wd).describe("The weight decay.");
    DeclareRescaleAndClip(manager);
  }
};

const UpdateForm kDirection(
    StepRule::kLambDirection,
    "The direction of a step of LAMB. With g = clip(grad), it moves mean towards g and var towards "
    "g * g, and gives mean / (sqrt(var) + epsilon) + wd * weight.",
    kStates);

PLAIT_UPDATE_OP(lamb_update_phase1, DirectionParams, kDirection);
PLAIT_UPDATE_OP(mp_lamb_update_phase1, DirectionParams, kDirection.Mixed());

struct MoveParams : LambParams<MoveParams> {
  PLAIT_PARAMS(MoveParams) {
    DeclareRate(manager);
    DeclareBounds(manager);
  }
};

enum MoveInput { kWeight, kDirectionInput, kWeightNorm, kDirectionNorm, kWeight32 };

void MoveShape(const MoveParams&, Shapes& s) {
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < s.num_inputs(); ++i) {
      i == kWeightNorm || i == kDirectionNorm ? InferNumber(s, i) : s.Tie(i, 0);
    }
  }
}

void MoveType(const MoveParams&, Types& t) {
  t.Tie(kWeight, 0);
  const DType usual = t.num_inputs() > kWeight32 ? DType::kFloat32 : t.in(kWeight);
  for (int i = kDirectionInput; i < t.num_inputs(); ++i) InferFloats(t, i, usual);
}

void MoveKernel(const MoveParams& p, const KernelCall& k) {
  Step step{StepRule::kLambMove, p, &k.in[kWeight], &k.in[kDirectionInput], {}, &k.out[0]};
  if (k.in.size() > kWeight32) {
    step.weight = step.result = &k.in[kWeight32];
    step.copy = &k.out[0];
  }
  step.weight_norm = NumberFor(k, step, k.in[kWeightNorm]);
  step.direction_norm = NumberFor(k, step, k.in[kDirectionNorm]);
  TakeStep(k, step);
}

OpBuilder<MoveParams> DeclareMove(const char* name) {
  return OpBuilder<MoveParams>(name)
      .Doc(
          "The move of a step of LAMB: weight - lr * r1 / r2 * g. The ratio is 1 if either norm is "
          "0.")
      .Input("weight", "The weight; pass it as `out` too, to update it in place.")
      .Input("g", "The direction, from the first phase.")
      .Input("r1", "The weight's norm.")
      .Input("r2", "The direction's norm.")
      .DTypes(kFloats)
      .InferShape(MoveShape)
      .InferType(MoveType)
      .Update()
      .Portable(MoveKernel, kTakesHalves);
}

[[maybe_unused]] const auto kMove = DeclareMove("lamb_update_phase2");
[[maybe_unused]] const auto kMixedMove =
    DeclareMove("mp_lamb_update_phase2")
        .Input("weight32", "The weight in float32, which makes the move.", Port::kState);

struct WholeParams : LambParams<WholeParams> {
  PLAIT_PARAMS(WholeParams) {
    DeclareRates(manager, "learning_rates");
    DeclareLambMoments(manager);
    DeclareDecays(manager);
    DeclareRescale(manager);
    DeclareBounds(manager);
    DeclareClip(manager);
    DeclareCorrection(manager);
    DMLC_DECLARE_FIELD(step_count).describe("The number of each weight's step, counting from 1.");
    DeclareCount(manager, "num_tensors");
  }
};

const Formula& kSquareRoot = Formula::Named("SquareRoot");

/// The CPU's sums take no 16-bit floats, so those are widened a piece at a time.
void SumWidenedSquares(const KernelCall& k, const Tensor& x, const Tensor& sum) {
  constexpr int64_t kPiece = 2048;
  const Tensor buffer = k.Scratch({kPiece}, sum.dtype);
  const Tensor sums = k.Scratch({CeilDiv(x.size(), kPiece)}, sum.dtype);
  for (int64_t i = 0; i < sums.size(); ++i) {
    const Tensor wide = PartOf(buffer, 0, {std::min(kPiece, x.size() - i * kPiece)});
    Store(k, PartOf(x, i * kPiece, wide.shape), wide);
    Reduce(k, Reduction::kSumOfSquares, wide, PartOf(sums, i, {}));
  }
  Reduce(k, Reduction::kSum, sums, sum);
}

const void* NormOf(const KernelCall& k, const Tensor& x, DType dtype) {
  const Tensor norm = k.Scratch({}, dtype);
  if (x.dtype == dtype || k.stream != nullptr) {
    Reduce(k, Reduction::kSumOfSquares, x, norm);
  } else {
    SumWidenedSquares(k, x, norm);
  }
  kSquareRoot.Map(k, norm, norm);
  return norm.address;
}

void TakeBothPhases(const KernelCall& k, const Step& whole, const Tensor& direction) {
  Step move = whole;
  move.rule = StepRule::kLambMove;
  move.grad = &direction;
  move.states = {};
  // The direction's memory is still free to hold a widened weight.
  const bool widens = whole.weight->dtype != direction.dtype;
  if (widens) Store(k, *whole.weight, direction);
  move.weight_norm = NormOf(k, widens ? direction : *whole.weight, direction.dtype);

  Step aim = whole;
  aim.result = &direction;
  aim.copy = nullptr;
  TakeStep(k, aim);
  move.direction_norm = NormOf(k, direction, direction.dtype);
  TakeStep(k, move);
}

// The weights take turns with one buffer for their directions.
void WholeKernel(const UpdateForm& form, const WholeParams& p, const KernelCall& k) {
  std::vector<Step> steps(p.num_weights);
  int64_t most_bytes = 0;
  for (int i = 0; i < p.num_weights; ++i) {
    steps[i] = form.StepOf(p, k, i);
    most_bytes = std::max(most_bytes, steps[i].weight->size() * SizeOf(steps[i].dtype()));
  }
  void* buffer = k.memory->Scratch(most_bytes);
  for (const Step& step : steps)
    TakeBothPhases(k, step, {buffer, step.weight->shape, step.dtype()});
}

OpBuilder<WholeParams> DeclareWhole(const char* name, const UpdateForm& form) {
  const auto kernel = [form](const WholeParams& p, const KernelCall& k) {
    WholeKernel(form, p, k);
  };
  return form.Describe<WholeParams>(name).Portable(kernel, kTakesHalves);
}

const UpdateForm kWhole =
    UpdateForm(StepRule::kLambDirection,
               "A whole step of LAMB: both its phases, and the norms between them.", kStates)
        .Many({"learning_rates", "wds", "step_count"});

[[maybe_unused]] const auto kMany = DeclareWhole("_multi_lamb_update", kWhole);
[[maybe_unused]] const auto kManyMixed = DeclareWhole("_multi_mp_lamb_update", kWhole.Mixed());

struct LarsStepParams : UpdateParams<LarsStepParams> {
  PLAIT_PARAMS(LarsStepParams) {
    DeclareRate(manager);
    DeclareMomentum(manager);
    DMLC_DECLARE_FIELD(eta).describe("The share of its length that a weight is trusted to move.");
    DeclareEpsilon(manager, /*usual=*/0);
    DeclareDecay(manager);
    DeclareRescaleAndClip(manager);
    DeclareLazy(manager);
  }
};

bool DeclareLars(const char* name, const UpdateForm& form) {
  const auto kernel = [form](const LarsStepParams& p, const KernelCall& k) {
    Step step = form.StepOf(p, k, 0);
    step.weight_norm = NormOf(k, *step.weight, step.dtype());
    step.direction_norm = NormOf(k, *step.grad, step.dtype());
    TakeStep(k, step);
  };
  form.Describe<LarsStepParams>(name).Portable(kernel, kTakesHalves);
  return true;
}

const UpdateForm kLars(
    StepRule::kLars,
    "A step of gradient descent at the rate lr * eta * w / (g + wd * w + epsilon), where w and g "
    "are the norms of the weight and of the rescaled gradient. If either is 0, the rate is lr.");
const UpdateForm kLarsMomentum(StepRule::kLarsMomentum,
                               "A step of gradient descent with momentum, at the rate of LARS.",
                               {{"mom", "The last step."}});

[[maybe_unused]] const bool kLarsForms[] = {
    DeclareLars("_lars_update", kLars),
    DeclareLars("_mp_lars_update", kLars.Mixed()),
    DeclareLars("_lazy_lars_update", kLars.Lazy()),
    DeclareLars("_lazy_mp_lars_update", kLars.Mixed().Lazy()),
    DeclareLars("_lars_mom_update", kLarsMomentum),
    DeclareLars("_mp_lars_mom_update", kLarsMomentum.Mixed()),
    DeclareLars("_lazy_lars_mom_update", kLarsMomentum.Lazy()),
    DeclareLars("_lazy_mp_lars_mom_update", kLarsMomentum.Mixed().Lazy()),
};

}  // namespace
}  // namespace plait::op
