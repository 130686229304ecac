#pragma once

// How an operator is registered. An operator's source file needs this header alone.

#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "base/parallel.h"
#include "operator/op.h"
#include "operator/params.h"

#ifdef PLAIT_GPU_SIDE
#include "operator/cuda/op_builder.h"
#define PLAIT_OP_BUILDER ::plait::GpuOpBuilder
#else
#define PLAIT_OP_BUILDER ::plait::OpBuilder
#endif

/// Starts the registration of operator `name`, whose parameters are the struct `Params`.
#define PLAIT_OP(name, Params) \
  [[maybe_unused]] static const auto registered_##name = PLAIT_OP_BUILDER<Params>(#name)

namespace plait {

/// Adds an operator to the registry. A name that is taken is an error.
Op& RegisterOp(const std::string& name);
void RegisterAlias(const Op& op, const std::string& alias);
void MakeView(Op& op);

/// Fills in an `Op`. Each function that it takes has `const Params&` as its first argument.
///
/// Unless told otherwise, an operator has one output, takes any dtype, and gives all its inputs
/// and outputs one shape and one dtype.
template <typename Params>
class OpBuilder {
 public:
  explicit OpBuilder(const std::string& name) : op_(&RegisterOp(name)) {
    op_->fields = Params::__MANAGER__();
    op_->make_params = []() -> std::shared_ptr<void> { return std::make_shared<Params>(); };
    // NOLINTNEXTLINE(misc-throw-by-value-catch-by-reference)
    op_->throw_params = [](const void* params) { throw static_cast<const Params*>(params); };
  }

  // Description.

  OpBuilder& Doc(const char* doc) { return Set(op_->doc, doc); }
  OpBuilder& Alias(const char* alias) {
    RegisterAlias(*op_, alias);
    return *this;
  }

  OpBuilder& Input(const char* name, const char* doc, Port::Use use = Port::kValue) {
    op_->inputs.push_back({name, doc, use});
    return *this;
  }
  /// An input that exists only when `present(params)`.
  template <typename F>
  OpBuilder& OptionalInput(const char* name, const char* doc, F present) {
    op_->inputs.push_back({name, doc, Port::kValue, Erase(present)});
    return *this;
  }
  /// `params.num_args` inputs.
  OpBuilder& InputList(const char* name, const char* doc, Port::Use use = Port::kValue) {
    const auto count = [](const auto& params) { return params.num_args; };
    op_->inputs.push_back({name, doc, use, Erase(count), /*is_list=*/true});
    return Set(op_->list_length_attr, "num_args");
  }
  /// `count(params)` groups of inputs, each of `members` in turn. `{"mom", doc, Port::kState}` is
  /// one.
  template <typename F>
  OpBuilder& InputGroups(const char* name, const char* doc, std::vector<Port> members, F count) {
    op_->inputs.push_back({name, doc, Port::kValue, Erase(count), true, {}, std::move(members)});
    return *this;
  }
  /// How a variable made for the last input starts out, as in `["one", {}]`.
  OpBuilder& StartsAs(const char* initializer) {
    return Set(op_->inputs.back().initializer, initializer);
  }

  /// Declares the outputs, one call each, of an operator that has several.
  OpBuilder& Output(const char* name, const char* doc) {
    op_->outputs.push_back({name, doc});
    return *this;
  }
  /// `count(params)` outputs.
  template <typename F>
  OpBuilder& OutputList(const char* doc, F count) {
    op_->outputs.push_back({"output", doc, Port::kValue, Erase(count), /*is_list=*/true});
    return *this;
  }
  /// Users see the first `count(params)` outputs. The others serve the gradient.
  template <typename F>
  OpBuilder& VisibleOutputs(F count) {
    return Set(op_->num_visible_outputs, Erase(count));
  }

  /// `check(params)` fails on attributes that are wrong in a way that no field's bounds express.
  template <typename F>
  OpBuilder& Check(F check) {
    return Set(op_->check, Erase(check));
  }

  /// The attributes decide everything else: `specialize(attrs)` makes an operator for one node.
  OpBuilder& Specialize(decltype(Op::specialize) specialize, const char* inputs_doc) {
    op_->inputs.push_back({"data", inputs_doc, Port::kValue, {}, /*is_list=*/true});
    return Set(op_->specialize, specialize);
  }

  // Inference.

  /// The dtypes that the first input may have, or the first output if there is no input.
  OpBuilder& DTypes(DTypeSet dtypes) { return Set(op_->dtypes, dtypes); }
  /// `rule(params, Types&)`.
  template <typename F>
  OpBuilder& InferType(F rule) {
    return Set(op_->infer_type, Erase(rule));
  }
  /// `rule(params, Shapes&)`, for operators that deduce inputs or work on partial shapes.
  template <typename F>
  OpBuilder& InferShape(F rule) {
    return Set(op_->infer_shape, Erase(rule));
  }
  /// `rule(params, x)` or `rule(params, a, b)` gives the output's shape once those are known.
  template <typename F>
  OpBuilder& OutputShape(F rule) {
    return InferShape([rule](const Params& params, Shapes& s) {
      if constexpr (std::is_invocable_v<F, const Params&, const Shape&>) {
        if (s.in(0).known()) s.SetOut(0, rule(params, s.in(0)));
      } else {
        if (s.in(0).known() && s.in(1).known()) s.SetOut(0, rule(params, s.in(0), s.in(1)));
      }
    });
  }
  /// `check(params, shapes, dtypes)` fails on inputs whose fault lies in the two together.
  template <typename F>
  OpBuilder& CheckInputs(F check) {
    return Set(op_->check_inputs, Erase(check));
  }
  /// The outputs' shapes depend on values: the kernel calls `KernelMemory::AllocateOutput`.
  OpBuilder& DynamicShape() { return Set(op_->has_dynamic_shape, true); }

  // Gradient.

  /// `rule(params, Backward&)` returns the inputs' gradients. Without a rule, asking for a
  /// gradient through the operator is an error.
  template <typename F>
  OpBuilder& Gradient(F rule) {
    return Set(op_->gradient, Erase(rule));
  }
  OpBuilder& ZeroGradient() {
    return Gradient([](const Params&, Backward&) { return Exprs{}; });
  }

  // Layout. An operator that declares none of these gets its arrays as the user laid them out.

  /// Each output element depends only on the inputs' elements at its place, after broadcasting.
  OpBuilder& Elementwise() { return Set(op_->is_elementwise, true); }
  /// `rule(params, rank)` gives the attributes to change when axis 1 has moved to the end in every
  /// input and output of the first output's `rank`, or nothing if the operator cannot run so.
  template <typename F>
  OpBuilder& ChannelsLast(F rule) {
    return Set(op_->channels_last, Erase(rule));
  }
  /// The same, for an operator that gains enough to be worth converting its inputs.
  template <typename F>
  OpBuilder& PrefersChannelsLast(F rule) {
    return ChannelsLast(rule).Set(op_->prefers_channels_last, true);
  }

  // Effects.

  /// The kernel is right when this input and this output are the very same memory.
  OpBuilder& InPlace(int input, int output = 0) {
    op_->in_place.emplace_back(input, output);
    return *this;
  }
  /// The output is the first input's bytes. Supplies the kernel, which executors mostly skip.
  OpBuilder& View() {
    MakeView(*op_);
    return *this;
  }
  /// An optimizer step: written over its first input, it leaves that valid if it cannot run.
  OpBuilder& Update() { return InPlace(0).Set(op_->is_update, true); }
  /// The kernel uses `KernelCall::random` when `draws(params, is_train)`.
  template <typename F>
  OpBuilder& Random(F draws) {
    return Set(op_->draws_random, Erase(draws));
  }
  OpBuilder& Random() {
    return Random([](const Params&, bool) { return true; });
  }
  /// The kernel plans its work by some inputs' values, with `operator/host_values.h`. That waits
  /// for a GPU, and ends a captured segment.
  OpBuilder& ReadsOnHost() { return Set(op_->reads_on_host, true); }

  // Kernels.

  /// `kernel(params, const KernelCall&)`. It is not called if every output is empty or unwanted
  /// and there is no state to update. `operator/gpu_kernel.h` attaches its GPU counterpart.
  template <typename F>
  OpBuilder& Cpu(F kernel, KernelTraits traits = kPlainKernel) {
    return Set(op_->cpu_kernel, Erase(kernel)).Set(op_->cpu_traits, traits);
  }
  /// One kernel for every device. It reaches elements through `operator/primitives.h` alone.
  template <typename F>
  OpBuilder& Portable(F kernel, KernelTraits traits = kPlainKernel) {
    return Cpu(kernel, traits).Set(op_->gpu_kernel, op_->cpu_kernel).Set(op_->gpu_traits, traits);
  }

  /// One kernel, compiled for each device, in a dual source: see `operator/for_each.h`.
  template <typename F>
  OpBuilder& Dual(F kernel, KernelTraits traits = kPlainKernel) {
    return Cpu(kernel, traits);
  }
  /// A plain CPU kernel that serves a GPU too, on copies. That waits for the GPU and ends a
  /// captured segment, so it is for work that is serial by nature.
  template <typename F>
  OpBuilder& OnHost(F kernel) {
    return Cpu(kernel).Set(op_->runs_on_host, true);
  }

 private:
  template <typename Field, typename Value>
  OpBuilder& Set(Field& field, Value value) {
    field = std::move(value);
    return *this;
  }

  template <typename F>
  static auto Erase(F f) {
    return [f](const void* params, auto&&... args) {
      return f(*static_cast<const Params*>(params), args...);
    };
  }

  Op* op_;
};

}  // namespace plait
