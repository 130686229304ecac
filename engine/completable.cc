#include "engine/completable.h"

namespace plait {

void Completion::operator()(std::exception_ptr error) {
  PLAIT_CHECK(task_ != nullptr, "this completion callback was already called, or moved from");
  std::exchange(task_, nullptr)->Complete(std::move(error));
}

void Completion::Drop() noexcept {
  task_->Complete(
      std::make_exception_ptr(Error("a task's completion callback was dropped without a call")));
}

}  // namespace plait
