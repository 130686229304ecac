#pragma once

#include <cstdint>

namespace plait::op {

void* PushThreadScratch(int64_t bytes);
void PopThreadScratch();

/// Uninitialised, 64-byte aligned items for one scope inside `ParallelFor`. Each thread keeps and
/// reuses its own, so they stay in its cache: take cache-sized tiles, not whole arrays.
template <typename T>
class ThreadScratch {
 public:
  explicit ThreadScratch(int64_t count)
      : data_(static_cast<T*>(PushThreadScratch(count * static_cast<int64_t>(sizeof(T))))) {}
  ~ThreadScratch() { PopThreadScratch(); }
  ThreadScratch(const ThreadScratch&) = delete;
  ThreadScratch& operator=(const ThreadScratch&) = delete;

  T* data() const { return data_; }
  T& operator[](int64_t i) const { return data_[i]; }

 private:
  T* const data_;
};

}  // namespace plait::op
