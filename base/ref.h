#pragma once

#include <atomic>
#include <utility>

namespace plait {

/// Shared ownership in one pointer, half the size of a `std::shared_ptr`.
template <typename T>
class Ref {
 public:
  template <typename... Args>
  static Ref Make(Args&&... args) {
    Ref ref;
    ref.box_ = new Box(std::forward<Args>(args)...);
    return ref;
  }

  Ref() = default;
  Ref(const Ref& other) : box_(other.box_) {
    if (box_ != nullptr) box_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Ref(Ref&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Ref() {
    if (box_ != nullptr && box_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1) delete box_;
  }

  explicit operator bool() const { return box_ != nullptr; }
  T& operator*() const { return box_->value; }
  T* operator->() const { return &box_->value; }

 private:
  struct Box {
    template <typename... Args>
    explicit Box(Args&&... args) : value(std::forward<Args>(args)...) {}

    std::atomic<long> owners{1};
    T value;
  };

  Box* box_ = nullptr;
};

}  // namespace plait
