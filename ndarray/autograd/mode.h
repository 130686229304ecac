#pragma once

#include <utility>

namespace plait::autograd {

struct Mode {
  /// The calling thread's. Each starts with both off.
  static Mode& Current();

  bool is_recording = false;
  bool is_training = false;
};

/// Sets this thread's mode while it lives.
class ModeScope {
 public:
  explicit ModeScope(Mode mode) : outer_(std::exchange(Mode::Current(), mode)) {}
  ~ModeScope() { Mode::Current() = outer_; }
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;

 private:
  const Mode outer_;
};

}  // namespace plait::autograd
