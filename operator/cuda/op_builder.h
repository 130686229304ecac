#pragma once

// What `PLAIT_OP` makes on the GPU's side of a dual source. The core library has registered the
// operator already, from the same lines, so all that is left is to attach the kernel.

#include "operator/gpu_kernel.h"

namespace plait {

template <typename Params>
class GpuOpBuilder {
 public:
  explicit GpuOpBuilder(const char* name) : op_(&Op::Get(name)) {}

  template <typename F>
  GpuOpBuilder& Dual(F kernel, KernelTraits traits = kPlainKernel) {
    const auto run = [kernel](const void* params, const KernelCall& k) {
      kernel(*static_cast<const Params*>(params), k);
    };
    SetGpuKernel(*op_, run, traits);
    return *this;
  }

  template <typename F>
  GpuOpBuilder& InputGroups(const char*, const char*, const std::vector<Port>&, F) {
    return *this;
  }

#define PLAIT_IGNORE(Part)             \
  template <typename... Args>          \
  GpuOpBuilder& Part(const Args&...) { \
    return *this;                      \
  }
  // clang-format off
  PLAIT_IGNORE(Doc) PLAIT_IGNORE(Alias) PLAIT_IGNORE(Input) PLAIT_IGNORE(OptionalInput)
  PLAIT_IGNORE(InputList) PLAIT_IGNORE(StartsAs) PLAIT_IGNORE(Output) PLAIT_IGNORE(OutputList)
  PLAIT_IGNORE(VisibleOutputs) PLAIT_IGNORE(Check) PLAIT_IGNORE(DTypes) PLAIT_IGNORE(InferType)
  PLAIT_IGNORE(InferShape) PLAIT_IGNORE(OutputShape) PLAIT_IGNORE(CheckInputs)
  PLAIT_IGNORE(DynamicShape) PLAIT_IGNORE(Gradient) PLAIT_IGNORE(ZeroGradient)
  PLAIT_IGNORE(Elementwise) PLAIT_IGNORE(ChannelsLast) PLAIT_IGNORE(PrefersChannelsLast)
  PLAIT_IGNORE(InPlace) PLAIT_IGNORE(View) PLAIT_IGNORE(Update) PLAIT_IGNORE(Random)
  PLAIT_IGNORE(Cpu) PLAIT_IGNORE(Portable) PLAIT_IGNORE(OnHost) PLAIT_IGNORE(ReadsOnHost)
#undef PLAIT_IGNORE

 private:
  const Op* op_;
  // clang-format on
};

}  // namespace plait
