#pragma once

#include "base/error.h"

namespace plait {

/// Runs `body` on input that may be bad, for which an `Error` is a right answer.
template <typename Body>
void MayRefuse(Body body) {
  try {
    body();
  } catch (const Error&) {
  }
}

}  // namespace plait
