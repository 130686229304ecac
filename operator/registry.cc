#include "operator/registry.h"

#include <dmlc/registry.h>

#include <set>

#include "operator/gpu_kernel.h"
#include "operator/primitives.h"

namespace dmlc {

// Never destroyed: tasks may still be running when the process exits.
template <>
Registry<plait::Op>* Registry<plait::Op>::Get() {
  static auto* registry = new Registry();
  return registry;
}

}  // namespace dmlc

namespace plait {

using Registry = dmlc::Registry<Op>;

Op& RegisterOp(const std::string& name) {
  PLAIT_CHECK(Op::Find(name) == nullptr, "the operator '", name, "' is registered twice");
  return Registry::Get()->__REGISTER__(name);
}

void RegisterAlias(const Op& op, const std::string& alias) {
  PLAIT_CHECK(Op::Find(alias) == nullptr, "the operator '", alias, "' is registered twice");
  Registry::Get()->AddAlias(op.name, alias);
}

void MakeView(Op& op) {
  op.is_view = true;
  op.in_place.emplace_back(0, 0);
  op.cpu_kernel = op.gpu_kernel = [](const void*, const KernelCall& k) {
    op::Store(k, k.in[0], k.out[0], k.req[0]);
  };
  op.cpu_traits = op.gpu_traits = kAccumulates | kTakesHalves;
}

void SetGpuKernel(const Op& op, Rule<void, const KernelCall&> kernel, KernelTraits traits) {
  PLAIT_CHECK(!op.gpu_kernel, "[", op.name, "] has two GPU kernels");
  Op& entry = Registry::Get()->__REGISTER_OR_GET__(op.name);
  entry.gpu_kernel = std::move(kernel);
  entry.gpu_traits = traits;
}

const Op* Op::Find(std::string_view name) { return Registry::Find(std::string(name)); }

const Op& Op::Get(std::string_view name) {
  const Op* op = Find(name);
  PLAIT_CHECK(op != nullptr, "there is no operator '", name, "'");
  return *op;
}

std::vector<std::string> Op::Names() { return Registry::ListAllNames(); }

std::vector<AttrInfo> Op::DescribeAttrs() const {
  std::vector<AttrInfo> attrs;
  for (const dmlc::ParamFieldInfo& field : fields->GetFieldInfo()) {
    attrs.push_back({field.name, field.type_info_str, field.description});
  }
  return attrs;
}

void Op::Validate() const {
  PLAIT_CHECK(!doc.empty(), "[", name, "] has no documentation");
  PLAIT_CHECK(cpu_kernel || specialize != nullptr, "[", name, "] has no CPU kernel");
  const auto claim = [&](auto& taken, const std::string& part, const std::string& part_doc) {
    PLAIT_CHECK(taken.insert(part).second, "[", name, "] uses '", part, "' twice");
    PLAIT_CHECK(!part_doc.empty(), "[", name, "] does not document '", part, "'");
  };
  std::set<std::string> arguments, results;
  for (const Port& input : inputs) claim(arguments, input.name, input.doc);
  for (const AttrInfo& attr : DescribeAttrs()) claim(arguments, attr.name, attr.doc);
  for (const Port& output : outputs) {
    // Beside other outputs, those of a list are numbered.
    claim(results, output.is_list ? output.name + "0" : output.name, output.doc);
  }
}

}  // namespace plait
