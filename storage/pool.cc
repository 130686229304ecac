#include "storage/pool.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace plait {
namespace {

constexpr int64_t kLargestSmall = int64_t{128} << 10;
// Segments are whole huge pages.
constexpr int64_t kSegmentStep = int64_t{2} << 20;
constexpr int64_t kMostBytesInClass = int64_t{512} << 10;
constexpr int64_t kLargestAlwaysCut = int64_t{32} << 20;
constexpr int64_t kLeastSpare = int64_t{32} << 20;
// More than any address space, and far from overflow.
constexpr int64_t kLargestRequest = int64_t{1} << 60;

// Classes step by 64 bytes up to eight steps; after that there are four to each doubling.
int StepShift(int64_t size) { return std::max(6, 61 - __builtin_clzll((size - 1) | 1)); }

int64_t BlockSize(int64_t bytes, int64_t alignment) {
  bytes = (std::max<int64_t>(bytes, 1) + alignment - 1) & -alignment;
  if (bytes > kLargestSmall) return bytes;
  return (((bytes - 1) >> StepShift(bytes)) + 1) << StepShift(bytes);
}

size_t ClassOf(int64_t size) { return (StepShift(size) - 6) * 4 + ((size - 1) >> StepShift(size)); }

}  // namespace

Buffer Pool::TryAllocate(int64_t bytes, Reuse reuse) {
  if (bytes > kLargestRequest) return {};
  const int64_t size = BlockSize(bytes, alignment_);
  const std::lock_guard lock(mutex_);
  Block* block = reuse == Reuse::kPreferablyQuiet ? TakeQuiet(size) : nullptr;
  if (block == nullptr) block = Take(size);
  if (block == nullptr) return {};
  live_ += size;
  peak_ = std::max(peak_, live_);
  return {this, block};
}

Block* Pool::Take(int64_t size) {
  if (size > kLargestSmall) return TakeFrom(large_, size);
  SizeClass& kept = classes_[ClassOf(size)];
  if (kept.head == nullptr) return TakeFrom(small_, size);
  kept.bytes -= size;
  return std::exchange(kept.head, kept.head->next);
}

Block* Pool::TakeQuiet(int64_t size) {
  if (size <= kLargestSmall) {
    SizeClass& kept = classes_[ClassOf(size)];
    for (Block** link = &kept.head; *link != nullptr; link = &(*link)->next) {
      if (!(*link)->earlier_work.HasPassed()) continue;
      kept.bytes -= size;
      return std::exchange(*link, (*link)->next);
    }
  }
  Heap& heap = size > kLargestSmall ? large_ : small_;
  const auto take = [&] { return heap.Take(size, LargestToCut(size), /*quiet=*/true); };
  if (Block* block = take()) return block;
  return MayGrowBy(size) && heap.AddSegment(RoundUp(size, kSegmentStep)) ? take() : nullptr;
}

Block* Pool::TakeFrom(Heap& heap, int64_t size) {
  if (Block* block = heap.Take(size, LargestToCut(size))) return block;
  // Segments too small for the sizes now in use would otherwise pile up. On the host, a block that
  // rivals the whole cache replaces it: it can serve the same requests later. It must raise the
  // peak markedly, or a loop that keeps its results would map its scratch anew at each turn.
  const int64_t cached = small_.reserved() + large_.reserved() - live_;
  const bool replaces_cache =
      source_->granule() != 0 && 2 * size >= cached && live_ + size - peak_ >= size / 8;
  if (replaces_cache || !MayGrowBy(size)) large_.ReleaseFreeMemory();
  if (!MayGrowBy(size)) ReleaseCacheLocked();
  const int64_t segment = RoundUp(size, kSegmentStep);
  if (!heap.AddSegment(segment)) {
    ReleaseCacheLocked();
    if (Block* block = heap.Take(size)) return block;
    heap.AddSegment(segment);
  }
  return heap.Take(size);
}

// If only whole segments can go back, one small block must not keep a huge segment from it.
int64_t Pool::LargestToCut(int64_t size) const {
  return source_->granule() != 0 ? INT64_MAX : std::max(kLargestAlwaysCut, size * 4);
}

// The host takes memory back cheaply and in part, while a GPU stops its work to do so.
bool Pool::MayGrowBy(int64_t size) const {
  const int64_t needed = std::max(peak_, live_ + size);
  const int64_t spare =
      source_->granule() != 0 ? std::min(needed, kLeastSpare + needed / 64) : needed;
  return small_.reserved() + large_.reserved() + size <= needed + spare;
}

void Pool::Free(Block* block) {
  const std::lock_guard lock(mutex_);
  live_ -= block->size;
  if (!block->own_work.empty()) block->earlier_work.Add(std::exchange(block->own_work, {}));
  if (block->size > kLargestSmall) return large_.Give(block);
  SizeClass& kept = classes_[ClassOf(block->size)];
  if (kept.bytes >= kMostBytesInClass) return small_.Give(block);
  kept.bytes += block->size;
  block->next = std::exchange(kept.head, block);
}

// The earlier work changes only while the block is free.
void Pool::UseOn(Block& block, Timeline& timeline) {
  timeline.Await(block.earlier_work);
  const std::lock_guard lock(mutex_);
  block.own_work.Add(timeline.next());
}

void Pool::ReleaseCache() {
  const std::lock_guard lock(mutex_);
  ReleaseCacheLocked();
}

void Pool::AwaitStreamsAndReleaseCache() {
  std::unique_lock lock(mutex_);
  ReleaseCacheLocked();
  Fence work = small_.WorkOnFreeMemory();
  work.Add(large_.WorkOnFreeMemory());
  lock.unlock();
  work.Wait();
  ReleaseCache();
}

void Pool::ReleaseCacheLocked() {
  for (SizeClass& kept : classes_) {
    while (kept.head != nullptr) small_.Give(std::exchange(kept.head, kept.head->next));
    kept.bytes = 0;
  }
  small_.ReleaseFreeMemory();
  large_.ReleaseFreeMemory();
}

MemoryStats Pool::stats() const {
  const std::lock_guard lock(mutex_);
  return {live_, small_.reserved() + large_.reserved() - live_, peak_};
}

void Pool::ResetPeak() {
  const std::lock_guard lock(mutex_);
  peak_ = live_;
}

}  // namespace plait
