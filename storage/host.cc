#include "storage/host.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"
#include "base/control_group.h"
#include "base/env.h"

namespace plait {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

// Linux promises memory that it does not have, and kills the process that then touches it. Refusing
// what cannot fit gives an error that the program can handle.
int64_t Capacity() {
  if (const auto chosen = GetEnvInt("PLAIT_HOST_MEMORY_LIMIT", 1)) return *chosen;
  struct sysinfo machine {};
  sysinfo(&machine);
  const auto memory = static_cast<int64_t>(machine.totalram * machine.mem_unit);
  const auto swap = static_cast<int64_t>(machine.totalswap * machine.mem_unit);
  return std::min(memory, MemoryQuota("/").value_or(memory)) + swap;
}

/// Maps segments directly, so that releasing one gives it back to the system for certain.
class MappedMemory final : public MemorySource {
 public:
  // A huge page needs an aligned address: map one too many, and trim both ends.
  std::byte* Acquire(int64_t bytes) override {
    if (!room_) room_ = Capacity();
    if (bytes > *room_) return nullptr;
    void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    const auto address = reinterpret_cast<intptr_t>(mapped);
    const int64_t head = RoundUp(address, kHugePage) - address;
    std::byte* segment = static_cast<std::byte*>(mapped) + head;
    if (head > 0) munmap(mapped, head);
    munmap(segment + bytes, kHugePage - head);
    madvise(segment, bytes, MADV_HUGEPAGE);
    *room_ -= bytes;
    return segment;
  }

  void Release(std::byte* segment, int64_t bytes) override {
    munmap(segment, bytes);
    *room_ += bytes;
  }

  int64_t granule() const override { return kHugePage; }

 private:
  std::optional<int64_t> room_;
};

// Fork handlers prepare in reverse order of registration. This one is registered on loading, before
// the engine's, so the pool is still open while the engine finishes its tasks.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { HostPool().mutex().lock(); }, [] { HostPool().mutex().unlock(); },
                   [] { HostPool().mutex().unlock(); });

}  // namespace

Pool& HostPool() {
  static auto* pool = new Pool(std::make_unique<MappedMemory>());  // Arrays may outlive statics.
  return *pool;
}

}  // namespace plait
