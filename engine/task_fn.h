#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace plait {

class Completion;

/// A task's body. A closure of up to `kInlineBytes` that moves without throwing is held in place,
/// with no allocation.
class TaskFn {
 public:
  static constexpr size_t kInlineBytes = 120;

  TaskFn() {}  // NOLINT(modernize-use-equals-default): `{}` must not zero the buffer.

  /// Takes a `void()` or a `void(Completion)`, which may be move-only.
  template <typename Given, typename F = std::decay_t<Given>,
            typename = std::enable_if_t<!std::is_same_v<F, TaskFn>>>
  TaskFn(Given&& function) {
    // The engine moves closures under its lock, where a copy that throws would be fatal.
    if constexpr (sizeof(F) <= kInlineBytes && alignof(F) <= alignof(void*) &&
                  std::is_nothrow_move_constructible_v<F>) {
      new (buffer_) F(std::forward<Given>(function));
      methods_ = &kMethods<F>;
    } else {
      new (buffer_) Boxed<F>{std::make_unique<F>(std::forward<Given>(function))};
      methods_ = &kMethods<Boxed<F>>;
    }
  }

  TaskFn(TaskFn&& other) noexcept { *this = std::move(other); }
  TaskFn& operator=(TaskFn&& other) noexcept {
    Reset();
    methods_ = std::exchange(other.methods_, nullptr);
    if (methods_ != nullptr) methods_->relocate(other.buffer_, buffer_);
    return *this;
  }
  ~TaskFn() { Reset(); }

  explicit operator bool() const { return methods_ != nullptr; }
  void operator()(Completion& done) { methods_->call(buffer_, done); }

  void Reset() {
    if (methods_ != nullptr) std::exchange(methods_, nullptr)->destroy(buffer_);
  }

 private:
  struct Methods {
    void (*call)(void* self, Completion& done);
    void (*relocate)(void* from, void* to);
    void (*destroy)(void* self);
  };

  template <typename F>
  struct Boxed {
    std::unique_ptr<F> function;
  };

  template <typename F>
  static void Call(F& function, [[maybe_unused]] Completion& done) {
    if constexpr (std::is_invocable_v<F&>) {
      function();
    } else {
      function(std::move(done));
    }
  }
  template <typename F>
  static void Call(Boxed<F>& boxed, Completion& done) {
    Call(*boxed.function, done);
  }

  template <typename F>
  static constexpr Methods kMethods = {
      [](void* self, Completion& done) { Call(*static_cast<F*>(self), done); },
      [](void* from, void* to) {
        new (to) F(std::move(*static_cast<F*>(from)));
        static_cast<F*>(from)->~F();
      },
      [](void* self) { static_cast<F*>(self)->~F(); },
  };

  const Methods* methods_ = nullptr;
  alignas(void*) std::byte buffer_[kInlineBytes];
};

}  // namespace plait
