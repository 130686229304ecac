#include "operator/cpu/thread_scratch.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/per_thread.h"

namespace plait::op {
namespace {

constexpr int64_t kLine = 64;
constexpr int64_t kHugePage = int64_t{2} << 20;
// More than this is no tile, and is not worth keeping for the life of the thread.
constexpr int64_t kStackBytes = 3 * kHugePage;

using Memory = std::unique_ptr<char, void (*)(void*)>;

Memory Allocate(int64_t bytes, int64_t alignment) {
  Memory memory(static_cast<char*>(std::aligned_alloc(alignment, bytes)), std::free);
  PLAIT_CHECK(memory, "out of memory: cannot allocate ", bytes, " bytes of scratch");
  return memory;
}

/// One scope's share of the stack, or else memory of its own.
struct Frame {
  int64_t bytes;
  Memory overflow{nullptr, std::free};
};

struct Scratch {
  Memory stack{nullptr, std::free};
  int64_t used = 0;
  std::vector<Frame> frames;
};

}  // namespace

void* PushThreadScratch(int64_t bytes) {
  auto& [stack, used, frames] = PerThread<Scratch>();
  bytes = RoundUp(bytes, kLine);
  if (used + bytes > kStackBytes) {
    return frames.emplace_back(Frame{0, Allocate(bytes, kLine)}).overflow.get();
  }
  if (!stack) {
    stack = Allocate(kStackBytes, kHugePage);
    // Small pages fall unevenly on the cache's sets, so tiles that should fit would not.
    madvise(stack.get(), kStackBytes, MADV_HUGEPAGE);
  }
  frames.push_back({bytes});
  return stack.get() + std::exchange(used, used + bytes);
}

void PopThreadScratch() {
  auto& [stack, used, frames] = PerThread<Scratch>();
  used -= frames.back().bytes;
  frames.pop_back();
}

}  // namespace plait::op
