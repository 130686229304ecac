#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <utility>

namespace plait::group {

/// The latest few results of slow work, for any thread.
template <typename Key, typename Value>
class Memo {
 public:
  using Result = std::shared_ptr<const Value>;

  /// Null if there is none.
  Result Find(const Key& key) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [known, result] : entries_) {
      if (known == key) return result;
    }
    return nullptr;
  }

  void Add(Key key, Result result) {
    Result oldest;  // It may hold Python objects, so it goes after the lock does.
    const std::lock_guard lock(mutex_);
    entries_.emplace_front(std::move(key), std::move(result));
    if (entries_.size() <= kMostEntries) return;
    oldest = std::move(entries_.back().second);
    entries_.pop_back();
  }

  /// `make()` runs outside the lock, as it may call Python.
  template <typename Make>
  Result FindOrMake(const Key& key, Make make) {
    Result result = Find(key);
    if (!result) Add(key, result = std::make_shared<const Value>(make()));
    return result;
  }

 private:
  static constexpr size_t kMostEntries = 64;

  mutable std::mutex mutex_;
  std::deque<std::pair<Key, Result>> entries_;
};

}  // namespace plait::group
