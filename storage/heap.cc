#include "storage/heap.h"

namespace plait {

Block* Heap::Take(int64_t size) {
  Block wanted{nullptr, size};
  const auto best = free_.lower_bound(&wanted);
  if (best == free_.end()) return nullptr;
  Block* block = *best;
  auto entry = free_.extract(best);
  if (block->size > size) {
    auto* rest = new Block{block->data + size, block->size - size, true, block, block->above};
    if (rest->above != nullptr) rest->above->below = rest;
    block->above = entry.value() = rest;
    block->size = size;
    free_.insert(std::move(entry));
  }
  block->is_free = false;
  return block;
}

void Heap::Give(Block* block) {
  block->is_free = true;
  if (block->above != nullptr && block->above->is_free) {
    free_.erase(block->above);
    AbsorbAbove(block);
  }
  if (block->below != nullptr && block->below->is_free) {
    block = block->below;
    free_.erase(block);
    AbsorbAbove(block);
  }
  free_.insert(block);
}

void Heap::AbsorbAbove(Block* block) {
  const Block* absorbed = block->above;
  block->size += absorbed->size;
  block->above = absorbed->above;
  if (block->above != nullptr) block->above->below = block;
  delete absorbed;
}

bool Heap::AddSegment(int64_t size) {
  std::byte* data = source_.Acquire(size);
  if (data == nullptr) return false;
  free_.insert(new Block{data, size});
  reserved_ += size;
  return true;
}

void Heap::ReleaseFreeSegments() {
  for (auto at = free_.begin(); at != free_.end();) {
    const Block* block = *at;
    if (block->below != nullptr || block->above != nullptr) {
      ++at;
      continue;
    }
    at = free_.erase(at);
    source_.Release(block->data, block->size);
    reserved_ -= block->size;
    delete block;
  }
}

}  // namespace plait
