#pragma once

#include <pthread.h>

#include <utility>

namespace plait {

/// This thread's own `T`, made on first use. There is one for each type.
///
/// A `thread_local` object is destroyed before the program's globals, and before its older
/// thread-local objects, whose destructors may still call the library. This one outlasts them.
template <typename T>
T& PerThread() {
  static thread_local T* own = nullptr;
  if (own != nullptr) return *own;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(own, nullptr); });
    return made;
  }();
  own = new T();
  pthread_setspecific(key, own);
  return *own;
}

}  // namespace plait
