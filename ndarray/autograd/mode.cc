#include "ndarray/autograd/mode.h"

namespace plait::autograd {

Mode& Mode::Current() {
  static thread_local Mode mode;
  return mode;
}

}  // namespace plait::autograd
