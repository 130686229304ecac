#pragma once

#include <exception>

#include "engine/engine.h"

namespace plait::detail {

/// An engine's side of a `Completion`.
class Completable {
 public:
  virtual void Complete(std::exception_ptr error) noexcept = 0;

  Completion MakeCompletion() { return Completion(this); }

 protected:
  ~Completable() = default;
};

}  // namespace plait::detail
