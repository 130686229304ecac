#include "operator/optimizer/update_form.h"

#include <utility>

#include "operator/part.h"
#include "operator/primitives.h"

namespace plait::op {
namespace {

constexpr int kFirstState = 2;

size_t LengthOf(const UpdateFields& p, const std::string& list) {
  if (list == "step_count") return p.step_count.size();
  return (list == "wds" ? p.wds : list == "etas" ? p.etas : p.lrs).size();
}

/// States that inputs `first` to `last - 1` agree.
template <typename Fact>
void TieInputs(Inference<Fact>& facts, int first, int last) {
  for (int i = first + 1; i < last; ++i) {
    facts.SetIn(i, facts.in(first));
    facts.SetIn(first, facts.in(i));
  }
  for (int i = first + 1; i < last; ++i) facts.SetIn(i, facts.in(first));
}

}  // namespace

UpdateForm::UpdateForm(StepRule rule, std::string doc, std::vector<Port> states)
    : rule_(rule),
      doc_(std::move(doc)),
      group_{{"weight", "The weight; pass it as `out` too, to update it in place."},
             {"grad", "Its gradient."}} {
  for (Port& state : states) state.use = Port::kState;
  group_.insert(group_.end(), states.begin(), states.end());
  if (rule == StepRule::kLambDirection) group_[0].doc = "The weight.";
}

UpdateForm UpdateForm::Mixed() const {
  UpdateForm form = *this;
  form.is_mixed_ = true;
  form.doc_ += " The step is worked out on weight32, and any state is float32 too.";
  form.group_.push_back(
      {"weight32", "The weight in float32.", GivesDirection() ? Port::kValue : Port::kState});
  return form;
}

UpdateForm UpdateForm::Many(std::vector<std::string> lists) const {
  UpdateForm form = *this;
  form.is_many_ = true;
  form.lists_ = std::move(lists);
  form.doc_ += " One call serves several weights; pass them as `out` too, to update them in place.";
  return form;
}

UpdateForm UpdateForm::Preloaded() const {
  UpdateForm form = Many({});
  form.is_preloaded_ = true;
  form.numbers_ = {{"lrs", "A vector of each weight's learning rate."},
                   {"wds", "A vector of each weight's decay."}};
  return form;
}

UpdateForm UpdateForm::Rescaled() const {
  UpdateForm form = *this;
  form.numbers_ = {{"rescale_grad",
                    "One number that multiplies the gradient first. If it is 0, infinite or NaN, "
                    "nothing changes."}};
  return form;
}

UpdateForm UpdateForm::Lazy() const {
  UpdateForm form = *this;
  form.is_lazy_ = true;
  form.doc_ += " Only the rows that grad has are touched.";
  form.numbers_ = {{"rows", "Which rows those are: a vector, with no row twice."}};
  return form;
}

std::string UpdateForm::ListDoc() const {
  std::vector<std::string> names;
  names.reserve(group_.size());
  for (const Port& member : group_) names.push_back(member.name);
  return StrCat("For each weight in turn: ", StrJoin(names), ".");
}

void UpdateForm::Check(const UpdateFields& p) const {
  for (const std::string& list : lists_) {
    PLAIT_CHECK(LengthOf(p, list) == static_cast<size_t>(p.num_weights), list,
                " must have a value for each of the ", p.num_weights, " weight(s), got ",
                LengthOf(p, list));
  }
}

void UpdateForm::InferShape(const UpdateFields& p, Shapes& s) const {
  if (is_lazy_) return InferLazyShape(s);
  for (int i = 0; i < p.num_weights; ++i) {
    const int weight = i * group_size();
    s.Tie(weight, i);
    TieInputs(s, weight, weight + group_size());
    s.Tie(weight, i);
  }
  for (int i = p.num_weights * group_size(); i < s.num_inputs(); ++i) {
    is_preloaded_ ? s.SetIn(i, {p.num_weights}) : InferNumber(s, i);
  }
}

void UpdateForm::InferLazyShape(Shapes& s) const {
  s.Tie(0, 0);
  for (int state = kFirstState; state < group_size(); ++state) s.Tie(state, 0);
  s.SetIn(group_size(), {Shape::kUnknown});
  if (!s.in(0).has_rank()) return;
  PLAIT_CHECK(s.in(0).rank() > 0, "the weight must have at least one axis");
  s.SetIn(1, WithExtent(s.in(0), 0, s.in(group_size())[0]));
}

void UpdateForm::InferType(const UpdateFields& p, Types& t) const {
  for (int i = 0; i < p.num_weights; ++i) {
    const int weight = i * group_size();
    const int end = weight + group_size();
    if (is_mixed_) {
      TieInputs(t, weight + kFirstState, end);
      InferFloats(t, end - 1, DType::kFloat32);
      PLAIT_CHECK(Contains(kReals, t.in(end - 1)), "weight32 must be float32 or float64, got ",
                  t.in(end - 1));
      TieInputs(t, weight + kFirstState, end);
    }
    const int end_of_alike = is_mixed_ ? weight + kFirstState : end;
    const int like_output = is_mixed_ && GivesDirection() ? end - 1 : weight;
    t.Tie(like_output, i);
    TieInputs(t, weight, end_of_alike);
    InferFloats(t, weight, t.in(0));
    TieInputs(t, weight, end_of_alike);
    t.Tie(like_output, i);
  }
  for (int i = p.num_weights * group_size(); i < t.num_inputs() && !is_lazy_; ++i)
    InferFloats(t, i, DType::kFloat32);
}

Step UpdateForm::StepOf(const UpdateFields& p, const KernelCall& k, int index) const {
  const Tensor* group = &k.in[index * group_.size()];
  const size_t num_states = group_.size() - kFirstState - (is_mixed_ ? 1 : 0);
  Step step{rule_, p, &group[0], &group[1], {group + kFirstState, num_states}, &k.out[index]};
  if (is_mixed_) step.weight = &group[group_.size() - 1];
  if (is_mixed_ && !GivesDirection()) step.copy = std::exchange(step.result, step.weight);

  if (!p.lrs.empty()) step.fields.lr = p.lrs[index];
  if (!p.wds.empty()) step.fields.wd = p.wds[index];
  if (!p.etas.empty()) step.fields.eta = p.etas[index];
  if (!p.step_count.empty()) step.fields.t = p.step_count[index];
  const Tensor* numbers = k.in.end() - numbers_.size();
  if (is_lazy_) {
    Store(k, group[0], k.out[index]);  // In place, that is no work.
    step.rows = Converted(k, numbers[0], DType::kInt64).data<int64_t>();
  } else if (is_preloaded_) {
    step.lr = NumberFor(k, step, numbers[0], index);
    step.wd = NumberFor(k, step, numbers[1], index);
  } else if (!numbers_.empty()) {
    step.rescale_grad = NumberFor(k, step, numbers[0]);
  }
  return step;
}

void InferFloats(Types& t, int input, DType usual) {
  if (t.in(input) == DType::kUnknown) t.SetIn(input, usual);
  PLAIT_CHECK(t.in(input) == DType::kUnknown || Contains(kFloats, t.in(input)),
              "the dtype must be ", kFloats, ", got ", t.in(input));
}

void InferNumber(Shapes& s, int input) {
  if (!s.in(input).known() || s.in(input).size() != 1) s.SetIn(input, {1});
}

const void* NumberFor(const KernelCall& k, const Step& step, const Tensor& numbers, int index) {
  return Converted(k, PartOf(numbers, index, {}), step.dtype()).address;
}

}  // namespace plait::op
