#include "storage/mapped_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/control_group.h"
#include "base/env.h"

namespace plait {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
// The processor can keep track of this much in small pages, and one touch commits a whole huge one.
constexpr int64_t kMostInSmallPages = int64_t{8} << 20;
constexpr int64_t kWorthTrimming = int64_t{256} << 20;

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

}  // namespace

// A huge page needs an aligned address: map one too many, and trim both ends.
std::byte* MappedMemory::Acquire(int64_t bytes) {
  if (!capacity_) capacity_ = Capacity();
  if (bytes > *capacity_ - mapped_) return nullptr;
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapped);
  const int64_t head = RoundUp(address, kHugePage) - address;
  std::byte* segment = static_cast<std::byte*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(segment + bytes, kHugePage - head);
  mapped_ += bytes;
  if (mapped_ > kMostInSmallPages) madvise(segment, bytes, MADV_HUGEPAGE);
  return segment;
}

void MappedMemory::Release(std::byte* segment, int64_t bytes) {
  munmap(segment, bytes);
  mapped_ -= bytes;
}

int64_t MappedMemory::granule() const { return kHugePage; }

void MakeRoomFor([[maybe_unused]] int64_t bytes) {
#ifdef __GLIBC__
  if (bytes >= kWorthTrimming) malloc_trim(0);
#endif
}

}  // namespace plait
