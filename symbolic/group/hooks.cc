#include "symbolic/group/hooks.h"

#include <map>
#include <mutex>

#include "base/error.h"

namespace plait::group {
namespace {

struct Directory {
  static Directory& Get() {
    static auto* const directory = new Directory();
    return *directory;
  }

  std::mutex mutex;
  std::map<std::string, std::weak_ptr<const Hooks>> by_name;
  uint64_t count = 0;
};

}  // namespace

std::string NameHooks(const std::shared_ptr<const Hooks>& hooks) {
  auto& [mutex, by_name, count] = Directory::Get();
  const std::lock_guard lock(mutex);
  for (auto entry = by_name.begin(); entry != by_name.end();) {
    entry = entry->second.expired() ? by_name.erase(entry) : std::next(entry);
  }
  return by_name.emplace(std::to_string(count++), hooks).first->first;
}

std::shared_ptr<const Hooks> FindHooks(const std::string& name) {
  auto& [mutex, by_name, count] = Directory::Get();
  const std::lock_guard lock(mutex);
  const auto found = by_name.find(name);
  auto hooks = found == by_name.end() ? nullptr : found->second.lock();
  PLAIT_CHECK(hooks != nullptr, "its hooks are not in this process");
  return hooks;
}

}  // namespace plait::group
