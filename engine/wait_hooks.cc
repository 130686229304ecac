#include "engine/wait_hooks.h"

#include <atomic>

namespace plait {
namespace {

std::atomic<const WaitHooks*> installed{nullptr};

}  // namespace

void SetWaitHooks(const WaitHooks* hooks) { installed = hooks; }

HostWait::HostWait() : hooks_(installed), token_(hooks_ != nullptr ? hooks_->enter() : nullptr) {}

HostWait::~HostWait() {
  if (hooks_ != nullptr) hooks_->leave(token_);
}

void HostWait::Poll() const {
  if (hooks_ != nullptr) hooks_->poll(token_);
}

}  // namespace plait
