#include "ndarray/autograd/recipe.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace plait::autograd {
namespace {

// A scalar that changes at every step makes new operations for ever.
constexpr size_t kMostCachedOperations = 4096;

class RecipeWriter final : public Backward {
 public:
  RecipeWriter(const Operation& operation, Recipe& recipe)
      : operation_(operation), recipe_(recipe) {}

  void Run() {
    recipe_.values.resize(num_inputs() + 2 * operation_.num_outputs());
    recipe_.gradients.resize(num_inputs(), Recipe::kNone);
    try {
      const Exprs gradients = operation_.Gradient(*this);
      for (int i = 0; i < num_inputs(); ++i) {
        if (gradients[i] && recipe_.wanted[i]) recipe_.gradients[i] = gradients[i].id;
      }
    } catch (const Error& error) {
      recipe_.fault = operation_.Blame() + error.what();
    }
    KeepWhatIsUsed();
    FindDestinations();
  }

  Expr x(int index) override { return {this, index}; }
  Expr y(int index) override { return {this, num_inputs() + index}; }
  Expr dy(int index) override {
    return has_dy(index) ? y(operation_.num_outputs() + index) : Call("zeros_like", {y(index)});
  }
  bool has_dy(int index) const override { return recipe_.reached[index]; }
  int num_inputs() const override { return operation_.num_inputs(); }
  const Attrs& attrs() const override { return operation_.attrs(); }

  Exprs Apply(const Op& op, Span<const Expr> inputs, const Attrs& attrs) override {
    const auto first = static_cast<int>(recipe_.values.size());
    Recipe::Step step{
        Operation::Make(op, attrs, inputs.size()), {}, first, op.is_view || op.name == "_sum_like"};
    step.operation->CheckInputCount(inputs.size());
    for (const Expr input : inputs) step.inputs.push_back(input.id);
    Exprs outputs(step.operation->num_outputs(), {this});
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].id = first + static_cast<int>(i);
    recipe_.values.resize(first + outputs.size());
    recipe_.steps.push_back(std::move(step));
    return outputs;
  }

 private:
  void Use(int id, bool reads) {
    ++recipe_.values[id].uses;
    recipe_.values[id].is_read |= reads;
  }

  void KeepWhatIsUsed() {
    for (const int id : recipe_.gradients) {
      if (id != Recipe::kNone) Use(id, true);
    }
    std::vector<Recipe::Step> kept;
    for (auto step = recipe_.steps.rbegin(); step != recipe_.steps.rend(); ++step) {
      const Operation& operation = *step->operation;
      const auto outputs = recipe_.values.begin() + step->first_output;
      const auto is_used = [](const Recipe::Value& value) { return value.uses > 0; };
      if (std::none_of(outputs, outputs + operation.num_outputs(), is_used)) continue;
      for (int i = 0; i < operation.num_inputs(); ++i) {
        Use(step->inputs[i], operation.input(i).use != Port::kShapeOnly);
      }
      kept.push_back(std::move(*step));
    }
    recipe_.steps.assign(kept.rbegin(), kept.rend());

    for (size_t i = 0; i < recipe_.steps.size(); ++i) {
      for (const int id : recipe_.steps[i].inputs) {
        recipe_.values[id].last_step = static_cast<int>(i);
      }
    }
    for (const int id : recipe_.gradients) {
      if (id != Recipe::kNone) recipe_.values[id].last_step = Recipe::kNone;
    }
  }

  void FindDestinations() {
    const auto send = [&](int id, int destination) {
      if (recipe_.values[id].uses == 1) recipe_.values[id].destination = destination;
    };
    for (int i = 0; i < num_inputs(); ++i) {
      if (recipe_.gradients[i] != Recipe::kNone) send(recipe_.gradients[i], i);
    }
    for (auto step = recipe_.steps.rbegin(); step != recipe_.steps.rend(); ++step) {
      if (!step->may_pass_through) continue;
      send(step->inputs[0], recipe_.values[step->first_output].destination);
    }
  }

  const Operation& operation_;
  Recipe& recipe_;
};

std::shared_ptr<const Recipe> Write(const Operation& operation, const Flags& wanted,
                                    const Flags& reached) {
  auto recipe = std::make_shared<Recipe>();
  recipe->wanted = wanted;
  recipe->reached = reached;
  RecipeWriter(operation, *recipe).Run();
  return recipe;
}

}  // namespace

std::shared_ptr<const Recipe> Recipe::For(const OperationPtr& operation, const Flags& wanted,
                                          const Flags& reached) {
  // Such an operation serves one call, and may hold its state.
  const Op& op = operation->op();
  if (op.array_kernel || op.specialize != nullptr) return Write(*operation, wanted, reached);

  using Recipes = std::vector<std::shared_ptr<const Recipe>>;
  static thread_local std::unordered_map<OperationPtr, Recipes> cache;
  if (cache.size() > kMostCachedOperations) cache.clear();
  Recipes& recipes = cache[operation];
  for (const auto& recipe : recipes) {
    if (recipe->wanted == wanted && recipe->reached == reached) return recipe;
  }
  return recipes.emplace_back(Write(*operation, wanted, reached));
}

}  // namespace plait::autograd
