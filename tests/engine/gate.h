#pragma once

#include <future>
#include <utility>

#include "engine/engine.h"

namespace plait {

/// Holds a variable, with no thread, until it is opened.
class Gate {
 public:
  Gate(Engine& engine, Var var) {
    engine.PushAsync([this](Completion done) { handed_.set_value(std::move(done)); }, {}, {var});
    open_ = handed_.get_future().get();
  }
  void Open() { open_(); }

 private:
  std::promise<Completion> handed_;
  Completion open_;
};

}  // namespace plait
