#include "symbolic/light_pass.h"

#include <utility>

#include "ndarray/kernel_memory.h"

namespace plait {

LightPass::LightPass(std::vector<PlannedKernel> kernels)
    : kernels_(std::make_shared<const std::vector<PlannedKernel>>(std::move(kernels))) {
  std::vector<TaskUses> uses;
  for (const PlannedKernel& kernel : *kernels_) uses.push_back(kernel.Uses());
  uses_ = JoinUses(uses);
}

void LightPass::Push() const {
  TaskOptions options;
  options.states = uses_.states;
  options.cheap = true;
  options.name = "pass";
  auto run = [kernels = kernels_] {
    for (const PlannedKernel& kernel : *kernels) {
      HostKernelMemory memory(/*outputs=*/{});
      kernel.task.Run(memory, /*stream=*/nullptr);
    }
  };
  Engine::Default().Push(std::move(run), uses_.reads, uses_.writes, options);
}

}  // namespace plait
