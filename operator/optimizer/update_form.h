#pragma once

#include <string>
#include <vector>

#include "operator/optimizer/update_params.h"
#include "operator/registry.h"

namespace plait::op {

/// How an update operator's inputs are laid out around its rule: for each weight a group of
/// (weight, grad, states..., weight32), and then the arrays that stand in for attributes.
class UpdateForm {
 public:
  /// Each of `states` is a name and a description.
  UpdateForm(StepRule rule, std::string doc, std::vector<Port> states = {});

  // Each gives a variant of the form.

  /// The step is taken on a float32 copy of the weight, with states of that dtype.
  UpdateForm Mixed() const;
  /// There are `num_weights` groups, and the attributes named in `lists` have a value for each.
  UpdateForm Many(std::vector<std::string> lists) const;
  /// There are many groups, and their rates and decays come in two arrays.
  UpdateForm Preloaded() const;
  /// `rescale_grad` is an array.
  UpdateForm Rescaled() const;
  /// The gradient has only some rows, whose numbers are an array. The others do not change.
  UpdateForm Lazy() const;

  /// Starts the registration, which `TakeSteps` or another kernel of the form's own completes.
  template <typename Params>
  OpBuilder<Params> Describe(const char* name) const {
    const auto count = [](const UpdateFields& p) { return p.num_weights; };
    const auto* form = new UpdateForm(*this);  // It lasts as long as the registry.
    OpBuilder<Params> op(name);
    const auto add_inputs = [&](const std::vector<Port>& ports) {
      for (const Port& port : ports) op.Input(port.name.c_str(), port.doc.c_str(), port.use);
    };
    if (is_many_) {
      op.InputGroups("data", ListDoc().c_str(), group_, count)
          .OutputList("The new weights.", count);
    } else {
      add_inputs(group_);
    }
    add_inputs(numbers_);
    if (!GivesDirection()) op.Update();
    return op.Doc(doc_.c_str())
        .Check([form](const UpdateFields& p) { form->Check(p); })
        .InferShape([form](const UpdateFields& p, Shapes& s) { form->InferShape(p, s); })
        .InferType([form](const UpdateFields& p, Types& t) { form->InferType(p, t); });
  }

  /// Registers an operator that takes one step for each weight.
  template <typename Params>
  bool Register(const char* name) const {
    const auto kernel = [form = *this](const UpdateFields& p, const KernelCall& k) {
      for (int i = 0; i < p.num_weights; ++i) TakeStep(k, form.StepOf(p, k, i));
    };
    Describe<Params>(name).Portable(kernel, kTakesHalves);
    return true;
  }

  /// The step for weight number `index`.
  Step StepOf(const UpdateFields& p, const KernelCall& k, int index) const;

 private:
  int group_size() const { return static_cast<int>(group_.size()); }
  bool GivesDirection() const { return rule_ == StepRule::kLambDirection && !is_many_; }
  std::string ListDoc() const;
  void Check(const UpdateFields& p) const;
  void InferShape(const UpdateFields& p, Shapes& s) const;
  void InferLazyShape(Shapes& s) const;
  void InferType(const UpdateFields& p, Types& t) const;

  StepRule rule_;
  std::string doc_;
  std::vector<Port> group_;
  /// The arrays after the groups.
  std::vector<Port> numbers_;
  std::vector<std::string> lists_;
  bool is_mixed_ = false;
  bool is_many_ = false;
  bool is_preloaded_ = false;
  bool is_lazy_ = false;
};

/// Input `input` is floats, of `usual` dtype if nothing else decides.
void InferFloats(Types& t, int input, DType usual);
/// Input `input` is a single number.
void InferNumber(Shapes& s, int input);
/// Where a step finds element `index` of `numbers`.
const void* NumberFor(const KernelCall& k, const Step& step, const Tensor& numbers, int index = 0);

}  // namespace plait::op

/// `PLAIT_UPDATE_OP(mp_sgd_update, SgdParams, kSgd.Mixed());`
#define PLAIT_UPDATE_OP(name, Params, form) \
  [[maybe_unused]] static const bool registered_##name = (form).Register<Params>(#name)
