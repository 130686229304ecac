#pragma once

#include <type_traits>
#include <utility>

namespace plait {

template <typename Signature>
class FunctionRef;

/// A borrowed callable: two pointers, no allocation. For arguments, not for keeping.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename F, typename = std::enable_if_t<std::is_invocable_v<const F&, Args...>>>
  FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace plait
