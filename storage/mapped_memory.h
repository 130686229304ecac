#pragma once

#include <optional>

#include "storage/memory_source.h"

namespace plait {

/// Host memory. Segments are mapped directly, so that releasing one gives it back to the system for
/// certain.
class MappedMemory : public MemorySource {
 public:
  std::byte* Acquire(int64_t bytes) override;
  void Release(std::byte* segment, int64_t bytes) override;
  int64_t granule() const override;

 private:
  std::optional<int64_t> capacity_;
  int64_t mapped_ = 0;
};

/// Call before touching `bytes` of mapped memory for the first time. If that is much, `malloc`
/// gives the system what it holds free, such as the arrays that weights were loaded through: no
/// pool can reuse that, and beside so many page faults it takes no time.
void MakeRoomFor(int64_t bytes);

}  // namespace plait
