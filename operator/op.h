#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "operator/attr.h"
#include "operator/gradient.h"
#include "operator/inference.h"
#include "operator/kernel.h"

namespace dmlc::parameter {
class ParamManager;
}

namespace plait {

class ArrayKernel;

/// A function of an operator's parsed parameters, whose type only the registration knows.
template <typename Result, typename... Args>
using Rule = std::function<Result(const void* params, Args...)>;

/// One input or output in an operator's description.
struct Port {
  enum Use {
    kValue,
    kShapeOnly,      ///< Only the shape and dtype matter: the kernel gets no elements.
    kState,          ///< The kernel updates it in place.
    kTrainingState,  ///< The kernel updates it in place in training mode, and else only reads it.
  };

  std::string name;
  std::string doc;
  Use use = kValue;
  /// How many arrays stand here; one if empty.
  Rule<int> count{};
  /// Whether the port is a list, whose members are numbered.
  bool is_list = false;
  /// The `__init__` attribute of a variable that is made for this input.
  std::string initializer{};
  /// In a list of groups, the arrays of each group. They are numbered by group.
  std::vector<Port> members{};

  bool is_state() const { return use == kState || use == kTrainingState; }
};

/// An attribute in an operator's description.
struct AttrInfo {
  std::string name;
  /// The type, then "required" or the default.
  std::string summary;
  std::string doc;
};

/// All that is known of an operator. `OpBuilder`, which fills it in, describes the fields.
struct Op : std::enable_shared_from_this<Op> {
  /// The operator with this name or alias, or null.
  static const Op* Find(std::string_view name);
  /// The same, but an unknown name is an error.
  static const Op& Get(std::string_view name);
  /// Every name and alias.
  static std::vector<std::string> Names();

  std::vector<AttrInfo> DescribeAttrs() const;
  /// Fails if the registration is incomplete, or uses a name twice.
  void Validate() const;
  /// Whether a call on a GPU blocks its thread, and so cannot be captured.
  bool waits_for_gpu() const { return has_dynamic_shape || runs_on_host || reads_on_host; }

  std::string name;
  std::string doc;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Rule<int> num_visible_outputs;
  /// The attribute that holds the length of the input list; callers fill it in.
  std::string list_length_attr;

  const dmlc::parameter::ParamManager* fields = nullptr;
  std::shared_ptr<void> (*make_params)() = nullptr;
  /// Throws its argument as a `const Params*`, so that a handler can ask what type that is.
  void (*throw_params)(const void*) = nullptr;
  Rule<void> check;

  DTypeSet dtypes = kAllTypes;
  Rule<void, Shapes&> infer_shape;
  Rule<void, Types&> infer_type;
  Rule<void, Span<const Shape>, Span<const DType>> check_inputs;
  bool has_dynamic_shape = false;

  Rule<Exprs, Backward&> gradient;

  bool is_elementwise = false;
  Rule<std::optional<Attrs>, int> channels_last;
  bool prefers_channels_last = false;

  /// Pairs of (input, output) that may be the same memory.
  std::vector<std::pair<int, int>> in_place;
  bool is_view = false;
  bool is_update = false;
  Rule<bool, bool> draws_random;

  Rule<void, const KernelCall&> cpu_kernel;
  KernelTraits cpu_traits = kPlainKernel;
  Rule<void, const KernelCall&> gpu_kernel;
  KernelTraits gpu_traits = kPlainKernel;
  bool runs_on_host = false;
  bool reads_on_host = false;
  /// In place of the others: a kernel that takes arrays, which the layer above defines and runs.
  std::shared_ptr<const ArrayKernel> array_kernel;

  std::shared_ptr<const Op> (*specialize)(const Attrs&) = nullptr;
};

}  // namespace plait
