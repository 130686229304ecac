#include "symbolic/arena.h"

#include <algorithm>
#include <utility>

#include "engine/stream_task.h"

namespace plait {

Arena::Turn::Turn(std::shared_ptr<Arena>& arena)
    : arena_([&]() -> Arena& {
        while (arena->is_taken_.exchange(true)) arena = std::make_shared<Arena>(arena->device_);
        return *arena;
      }()) {}

const NDArray& Arena::Reserve(int64_t bytes) {
  if (memory_ && memory_.nbytes() >= bytes) return memory_;
  memory_ = NDArray::Empty({bytes}, DType::kUint8, device_);
  holder_ = nullptr;
  for (const auto& weak : std::exchange(leases_, {})) {
    if (const auto lease = weak.lock()) std::atomic_store(lease.get(), Lease());
  }
  return memory_;
}

std::shared_ptr<Arena::Lease> Arena::Let(std::shared_ptr<void> contents) {
  const auto has_ended = [](const auto& lease) { return lease.expired(); };
  leases_.erase(std::remove_if(leases_.begin(), leases_.end(), has_ended), leases_.end());
  auto lease = std::make_shared<Lease>(std::move(contents));
  leases_.push_back(lease);
  return lease;
}

void Arena::Hand(const Blocks& blocks) {
  std::vector<Var> vars{memory_.var()};  // It links the fences, through holders with no blocks.
  for (const NDArray& block : *blocks) vars.push_back(block.var());
  if (holder_ && holder_ != blocks) {
    for (const NDArray& block : *holder_) vars.push_back(block.var());
  }
  Fence(vars);
  holder_ = blocks;
}

void Arena::Fence(Vars vars) const {
  if (vars.size() < 2) return;
  TaskOptions options;
  options.name = "arena";
  options.device = device_;
  options.cheap = true;
  if (device_.is_host()) return Engine::Default().Push([] {}, {}, vars, options);
  const auto nothing = [](Timeline&) {};
  PushToStream(Engine::Default(), StreamWork::kKernel, nothing, {}, vars, options);
}

}  // namespace plait
