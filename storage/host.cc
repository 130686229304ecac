#include "storage/host.h"

#include <pthread.h>
#include <sys/mman.h>

#include "base/arithmetic.h"

namespace plait {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

/// Maps segments directly, so that releasing one gives it back to the system for certain.
class MappedMemory final : public MemorySource {
 public:
  // A huge page needs an aligned address: map one too many, and trim both ends.
  std::byte* Acquire(int64_t bytes) override {
    void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    const auto address = reinterpret_cast<intptr_t>(mapped);
    const int64_t head = RoundUp(address, kHugePage) - address;
    std::byte* segment = static_cast<std::byte*>(mapped) + head;
    if (head > 0) munmap(mapped, head);
    munmap(segment + bytes, kHugePage - head);
    madvise(segment, bytes, MADV_HUGEPAGE);
    return segment;
  }

  void Release(std::byte* segment, int64_t bytes) override { munmap(segment, bytes); }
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
