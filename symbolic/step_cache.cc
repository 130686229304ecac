#include "symbolic/step_cache.h"

#include <utility>

#include "engine/var_hash.h"

namespace plait {

void StepCache::Key::Add(const Shape& shape, DType dtype) {
  arrays_.insert(arrays_.end(), {static_cast<int64_t>(dtype), shape.rank()});
  arrays_.insert(arrays_.end(), shape.begin(), shape.end());
}

void StepCache::Key::AddElements(const NDArray& array) {
  arrays_.push_back(reinterpret_cast<intptr_t>(array.tensor().address));
  arrays_.push_back(static_cast<int64_t>(VarHash()(array.var())));
}

// Allocating may wait for the engine, so it is done with the lock released.
std::shared_ptr<StepCache::Result> StepCache::Find(Key key,
                                                   FunctionRef<std::shared_ptr<Result>()> make) {
  const auto found = Exchange(key, nullptr);
  return found ? found : Exchange(key, make());
}

/// Returns the key's result. If it has none, `offered` becomes that.
std::shared_ptr<StepCache::Result> StepCache::Exchange(Key& key,
                                                       const std::shared_ptr<Result>& offered) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = results_.find(key); entry != results_.end()) {
    if (auto held = entry->second.lock()) return held;
  }
  if (offered) results_.insert_or_assign(std::move(key), offered);
  if (results_.size() > 2 * live_count_) ForgetDropped();
  return offered;
}

void StepCache::ForgetDropped() {
  for (auto entry = results_.begin(); entry != results_.end();) {
    entry = entry->second.expired() ? results_.erase(entry) : std::next(entry);
  }
  live_count_ = results_.size();
}

}  // namespace plait
